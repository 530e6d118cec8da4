package pcaptests

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"github.com/iwarp/iwarp/internal/capture"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/judge"
	"github.com/iwarp/iwarp/internal/synth"
	"github.com/iwarp/iwarp/rdmap"
)

// The offsets of IP and of what it carries in a generated frame.
const atIP, atTransport = 14, 34

func overIPv4(protocol layers.IPProtocol, header string, inner []byte) []byte {
	ip := &layers.IPv4{Version: 4, Protocol: protocol, SrcIP: []byte{10, 0, 0, 1}, DstIP: []byte{10, 0, 0, 2}}
	return synth.Serialize(ip, gopacket.Payload(slices.Concat([]byte(header), inner)))
}

func asIPv6(frame []byte, next layers.IPProtocol, payload []byte) []byte {
	address := func(at int) []byte { return append(make([]byte, 12), frame[at:at+4]...) }
	return synth.Serialize(&layers.IPv6{Version: 6, NextHeader: next, SrcIP: address(26), DstIP: address(30)}, gopacket.Payload(payload))
}

func transportOf(frame []byte) []byte {
	return frame[atTransport : atIP+binary.BigEndian.Uint16(frame[atIP+2:])]
}

// fragmented sends the last fragment first.
func fragmented(wrap func(frame []byte, id, offset uint16, more bool, part []byte) []byte) func([]byte) [][]byte {
	id := uint16(0)
	return func(frame []byte) (all [][]byte) {
		id++
		for whole, at := transportOf(frame), 0; at < len(whole); at += 512 {
			all = append(all, wrap(frame, id, uint16(at), at+512 < len(whole), whole[at:min(at+512, len(whole))]))
		}
		slices.Reverse(all)
		return all
	}
}

func one(wrap func([]byte) []byte) func([]byte) [][]byte {
	return func(frame []byte) [][]byte { return [][]byte{wrap(frame)} }
}

func prefixed(header string) func([]byte) [][]byte {
	return one(func(frame []byte) []byte { return append([]byte(header), frame[atIP:]...) })
}

func tunnelled(protocol layers.IPProtocol, header string) func([]byte) [][]byte {
	return one(func(frame []byte) []byte { return overIPv4(protocol, header, frame) })
}

func TestEveryWrappingGivesTheSameVerdict(t *testing.T) {
	zeros := func(n int) string { return strings.Repeat("\x00", n) }
	wrappings := map[string]struct {
		link layers.LinkType
		wrap func([]byte) [][]byte
	}{
		"stacked VLANs": {layers.LinkTypeEthernet, prefixed(zeros(12) + "\x88\xa8\x00\x05\x81\x00\x00\x06\x08\x00")},
		"cooked":        {layers.LinkTypeLinuxSLL, prefixed(zeros(14) + "\x08\x00")},
		"cooked 2":      {layers.LinkTypeLinuxSLL2, prefixed("\x08\x00" + zeros(18))},
		"BSD loopback":  {layers.LinkTypeNull, prefixed("\x02" + zeros(3))},
		"IPv4":          {layers.LinkTypeIPv4, prefixed("")},
		"VXLAN":         {layers.LinkTypeRaw, tunnelled(layers.IPProtocolUDP, "\x99\x99\x12\xb5"+zeros(4)+"\x08"+zeros(7))},
		"ERSPAN I":      {layers.LinkTypeRaw, tunnelled(layers.IPProtocolGRE, "\x00\x00\x88\xbe")},
		"ERSPAN II":     {layers.LinkTypeRaw, tunnelled(layers.IPProtocolGRE, "\x10\x00\x88\xbe"+zeros(4)+"\x10"+zeros(7))},
		"ERSPAN III":    {layers.LinkTypeRaw, tunnelled(layers.IPProtocolGRE, "\x10\x00\x22\xeb"+zeros(4)+"\x20"+zeros(10)+"\x01"+zeros(8))},
		"SCTP in UDP": {layers.LinkTypeRaw, one(func(frame []byte) []byte {
			if layers.IPProtocol(frame[atIP+9]) != layers.IPProtocolSCTP {
				return frame[atIP:]
			}
			return asIPv6(frame, layers.IPProtocolUDP, slices.Concat(transportOf(frame)[:4], make([]byte, 4), transportOf(frame)))
		})},
		"offloaded IPv6": {layers.LinkTypeIPv6, one(func(frame []byte) []byte {
			return patched(asIPv6(frame, layers.IPProtocol(frame[atIP+9]), transportOf(frame)), 4, 0, 0)
		})},
		"IPv4 fragments": {layers.LinkTypeRaw, fragmented(func(frame []byte, id, offset uint16, more bool, part []byte) []byte {
			ip := &layers.IPv4{Version: 4, Id: id, FragOffset: offset / 8, Protocol: layers.IPProtocol(frame[atIP+9]), SrcIP: frame[26:30], DstIP: frame[30:34]}
			if more {
				ip.Flags = layers.IPv4MoreFragments
			}
			return synth.Serialize(ip, gopacket.Payload(part))
		})},
		"IPv6 fragments": {layers.LinkTypeRaw, fragmented(func(frame []byte, id, offset uint16, more bool, part []byte) []byte {
			header := &layers.IPv6Fragment{NextHeader: layers.IPProtocol(frame[atIP+9]), FragmentOffset: offset / 8, MoreFragments: more, Identification: uint32(id)}
			return asIPv6(frame, layers.IPProtocolIPv6Fragment, synth.Serialize(header, gopacket.Payload(part)))
		})},
	}
	var c synth.Capture
	other := c.TCP()
	other.Write(ini, []byte("The key is MPA ID Req Frame, as the RFC has it.\n"))
	for range 2 { // the same ports, with plain traffic first
		conn := c.TCP()
		conn.Ports[ini], conn.Seq[ini] = 5, uint32(len(c.Frames))<<12
		conn.Handshake()
		conn.Write(res, []byte("220 ready\r\n"))
		conn.Write(ini, []byte("SWITCH\r\n"))
		conn.Start(synth.Frames(withCRC))
		conn.Read(ini, synth.Pattern(3000))
		conn.Seq[ini]-- // a keep-alive
		conn.Write(ini, []byte{0xff})
	}
	generators["rfc5043/10/unordered"].make(&c)
	const want = "3 map[read-request:2 read-response:2 send:1] [rfc5043/10/unordered]"
	for name, w := range wrappings {
		var frames []synth.Frame
		for _, f := range c.Frames {
			for _, data := range w.wrap(f.Data) {
				frames = append(frames, synth.Frame{Data: data, Length: len(data)})
			}
		}
		if v := check(t, synth.File(w.link, frames)); gist(v) != want || len(v.Findings) != 1 {
			t.Errorf("%s", report(t, name, synth.File(w.link, frames)))
		}
	}
}

func gzipped(b []byte) []byte {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = w.Write(b)
	w.Close()
	return out.Bytes()
}

func TestACutFileYieldsAllBeforeTheCut(t *testing.T) {
	file := load(t, "siw/rping.pcap")
	for _, cut := range [][]byte{file[:len(file)-1], file[:len(file)-66], file[:len(file)-70], gzipped(file)[:len(gzipped(file))-9]} {
		if v := check(t, cut); gist(v) != gist(check(t, file)) || !slices.Equal(found(v, judge.Warning), []string{"capture/cut-short"}) {
			t.Errorf("%s", report(t, "cut", cut))
		}
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	roce := overIPv4(layers.IPProtocolUDP, "\xc0\x00\x12\xb7\x00\x00\x00\x00", make([]byte, 16))
	huge := slices.Concat(load(t, "own/markers.pcapng"), []byte("\x99\x00\x00\x00\xf0\xff\xff\x7f"), make([]byte, 2*capture.MaxFrame))
	for cause, file := range map[string][]byte{
		"it is empty":      nil,
		"starts with":      hello,
		"packed with zstd": []byte("\x28\xb5\x2f\xfd...."),
		"gzip twice":       gzipped(gzipped(hello)),
		"it has no frames": ethernet(nil),
		"this is RoCE":     synth.File(layers.LinkTypeRaw, []synth.Frame{{Data: roce, Length: len(roce)}}),
		"link type 105":    synth.File(layers.LinkTypeIEEE802_11, []synth.Frame{{Data: roce, Length: len(roce)}}),
		"16 MiB for one":   gzipped(huge),
	} {
		if _, err := judge.Check(bytes.NewReader(file), judge.Options{}); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("want %q, got %v", cause, err)
		}
	}
}

func TestTooManyConnectionsAreRefused(t *testing.T) {
	t.Parallel()
	var c synth.Capture
	c.TCP().Write(ini, synth.Encode(goodRequest))
	frames := make([]synth.Frame, follow.MaxConnections+1)
	for i := range frames {
		frames[i] = synth.Frame{Data: patched(bytes.Clone(c.Frames[0].Data), 27, byte(i>>16), byte(i>>8), byte(i)), Length: c.Frames[0].Length}
	}
	if _, err := judge.Check(bytes.NewReader(ethernet(frames)), judge.Options{}); !errors.Is(err, capture.ErrLimit) {
		t.Errorf("got %v", err)
	}
}

func TestNoiseIsNoIWARP(t *testing.T) {
	var c synth.Capture
	conn := c.TCP()
	conn.Write(ini, gzipped(load(t, "siw/nvme.pcap.gz")))
	conn.Write(res, synth.Pattern(1<<20))
	if _, err := judge.Check(bytes.NewReader(c.Bytes()), judge.Options{}); !errors.Is(err, follow.ErrNoIWARP) {
		t.Errorf("got %v", err)
	}
}

func bulk(t fataler, size int64, messageSize int) []byte {
	var file bytes.Buffer
	if err := synth.Bulk(&file, size, messageSize); err != nil {
		t.Fatalf("%v", err)
	}
	return file.Bytes()
}

func TestMemoryDoesNotGrowWithTheFile(t *testing.T) {
	allocated := func(file []byte) uint64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		v := check(t, file)
		runtime.ReadMemStats(&after)
		if len(v.Findings) > 0 || v.Connections[0].Sides[ini].Messages[rdmap.OpWrite] == 0 {
			t.Fatalf("%s", report(t, "bulk", file))
		}
		return after.TotalAlloc - before.TotalAlloc
	}
	for _, messageSize := range []int{64, 4096} {
		if small, large := allocated(bulk(t, 400_000, messageSize)), allocated(bulk(t, 4_000_000, messageSize)); large > small+256<<10 {
			t.Errorf("%d-byte messages: %d bytes were allocated, and %d at ten times the size", messageSize, small, large)
		}
	}
}

func BenchmarkCheck(b *testing.B) {
	for name, messageSize := range map[string]int{"small": 64, "large": 1 << 20} {
		b.Run(name, func(b *testing.B) {
			file := bulk(b, 16<<20, messageSize)
			b.SetBytes(int64(len(file)))
			for b.Loop() {
				check(b, file)
			}
		})
	}
}
