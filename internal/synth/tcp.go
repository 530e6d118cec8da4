package synth

import (
	"encoding/binary"
	"slices"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/mpa"
)

// MSS is what a connection announces and keeps to, unless it is told otherwise.
const MSS = 1460

// TCP is one connection. Each packet acknowledges all that the other side has sent.
type TCP struct {
	Stream
	Encoders [2]mpa.Encoder
	// Ports, Seq and PacketSize may be changed at any time.
	Ports      [2]uint16
	Seq        [2]uint32
	PacketSize int

	capture *Capture
}

// TCP makes a connection of which nothing has been sent. Its sequence numbers soon wrap.
func (c *Capture) TCP() *TCP {
	t := &TCP{capture: c, Ports: c.nextPorts(), Seq: [2]uint32{1<<32 - 100, 1<<31 - 100}, PacketSize: MSS}
	t.Stream = Stream{MaxPayload: 1400, Segment: func(from follow.Side, segment []byte) {
		t.Write(from, t.Encoders[from].Append(nil, segment))
	}}
	return t
}

// Connect makes a connection and starts MPA on it: revision 2, client-server, Read depth 4.
func (c *Capture) Connect(format mpa.Format) *TCP {
	t := c.TCP()
	t.Handshake()
	t.Start(Frames(format))
	return t
}

// Frames gives the start-up frames of [Capture.Connect].
func Frames(format mpa.Format) (request, reply mpa.Frame) {
	frame := func(kind mpa.Kind) mpa.Frame {
		return mpa.Frame{Kind: kind, Revision: 2, CRC: format.CRC, Markers: format.Markers, Terms: &llp.Terms{IRD: 4, ORD: 4}}
	}
	return frame(mpa.Request), frame(mpa.Reply)
}

// Encode gives the bytes of a frame that is within the limits.
func Encode(frame mpa.Frame) []byte {
	b, err := frame.Append(nil)
	if err != nil {
		panic(err)
	}
	return b
}

// Start sends the start-up frames, and takes the formats from them.
func (t *TCP) Start(request, reply mpa.Frame) {
	t.Write(follow.Initiator, Encode(request))
	t.Write(follow.Responder, Encode(reply))
	crc := request.CRC || reply.CRC
	t.Encoders = [2]mpa.Encoder{{Format: mpa.Format{CRC: crc, Markers: reply.Markers}}, {Format: mpa.Format{CRC: crc, Markers: request.Markers}}}
}

// Packet sends one packet with the flags that header has.
func (t *TCP) Packet(from follow.Side, header layers.TCP, data []byte) {
	header.SrcPort, header.DstPort = layers.TCPPort(t.Ports[from]), layers.TCPPort(t.Ports[from.Peer()])
	header.Seq, header.Window = t.Seq[from], 65535
	if header.ACK {
		header.Ack = t.Seq[from.Peer()]
	}
	t.capture.add(from, layers.IPProtocolTCP, &header, gopacket.Payload(data))
	if t.Seq[from] += uint32(len(data)); header.SYN || header.FIN {
		t.Seq[from]++
	}
}

// Handshake sends the two SYNs.
func (t *TCP) Handshake() {
	mss := []layers.TCPOption{{OptionType: layers.TCPOptionKindMSS, OptionData: binary.BigEndian.AppendUint16(nil, MSS)}}
	t.Packet(follow.Initiator, layers.TCP{SYN: true, Options: mss}, nil)
	t.Packet(follow.Responder, layers.TCP{SYN: true, ACK: true, Options: mss}, nil)
}

// Write sends bytes as they are.
func (t *TCP) Write(from follow.Side, data []byte) {
	for packet := range slices.Chunk(data, t.PacketSize) {
		t.Packet(from, layers.TCP{ACK: true}, packet)
	}
}

// Close sends both FINs.
func (t *TCP) Close(first follow.Side) {
	t.Packet(first, layers.TCP{FIN: true, ACK: true}, nil)
	t.Packet(first.Peer(), layers.TCP{FIN: true, ACK: true}, nil)
}
