// Package synth makes up captures, right or wrong to order, for tests and benchmarks. The same
// calls always give the same bytes.
package synth

import (
	"bufio"
	"bytes"
	"io"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/iwarp/iwarp/internal/follow"
)

// Frame is a frame as it was recorded: Data, of Length bytes on the wire.
type Frame struct {
	Data   []byte
	Length int
}

// Capture is a list of Ethernet frames between two hosts.
type Capture struct {
	Frames      []Frame
	connections uint16
}

func (c *Capture) add(from follow.Side, protocol layers.IPProtocol, rest ...gopacket.SerializableLayer) {
	own, peer := 1+byte(from), 2-byte(from)
	ip := &layers.IPv4{Version: 4, TTL: 64, Protocol: protocol, SrcIP: []byte{192, 0, 2, own}, DstIP: []byte{192, 0, 2, peer}}
	if tcp, ok := rest[0].(*layers.TCP); ok {
		_ = tcp.SetNetworkLayerForChecksum(ip) // fails only for a layer that is not IP
	}
	ethernet := &layers.Ethernet{SrcMAC: []byte{2, 0, 0, 0, 0, own}, DstMAC: []byte{2, 0, 0, 0, 0, peer}, EthernetType: layers.EthernetTypeIPv4}
	data := Serialize(append([]gopacket.SerializableLayer{ethernet, ip}, rest...)...)
	c.Frames = append(c.Frames, Frame{data, len(data)})
}

// Serialize joins layers, and fills in their lengths and checksums.
func Serialize(all ...gopacket.SerializableLayer) []byte {
	buffer := gopacket.NewSerializeBuffer()
	if err := gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}, all...); err != nil {
		panic(err)
	}
	return buffer.Bytes()
}

func (c *Capture) nextPorts() [2]uint16 {
	c.connections++
	return [2]uint16{40000 + c.connections, 7174}
}

// Bytes gives the capture as a pcap file.
func (c *Capture) Bytes() []byte { return File(layers.LinkTypeEthernet, c.Frames) }

// File gives frames as a pcap file, ten microseconds apart.
func File(link layers.LinkType, frames []Frame) []byte {
	var b bytes.Buffer
	w := newWriter(&b, link)
	w.write(frames)
	_ = w.out.Flush() // a buffer takes everything
	return b.Bytes()
}

// writer leaves errors to the Flush of out, which keeps the first.
type writer struct {
	out     *bufio.Writer
	file    *pcapgo.Writer
	now     time.Time
	written int64
}

func newWriter(out io.Writer, link layers.LinkType) *writer {
	w := &writer{out: bufio.NewWriterSize(out, 1<<16), now: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)}
	w.file = pcapgo.NewWriter(w.out)
	_ = w.file.WriteFileHeader(1<<18, link)
	return w
}

func (w *writer) write(frames []Frame) {
	const recordHeaderSize = 16
	for _, f := range frames {
		_ = w.file.WritePacket(gopacket.CaptureInfo{Timestamp: w.now, CaptureLength: len(f.Data), Length: f.Length}, f.Data)
		w.now, w.written = w.now.Add(10*time.Microsecond), w.written+recordHeaderSize+int64(len(f.Data))
	}
}
