package explain

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/iwarp/iwarp/internal/capture"
	"github.com/iwarp/iwarp/internal/dissect"
	"github.com/iwarp/iwarp/internal/text"
	"github.com/iwarp/iwarp/sctpadapt"
)

// maxExplained limits what is said about a dump. A capture is the form for more.
const maxExplained = 200

// The parts of an SCTP DATA chunk's value (RFC 9260 3.3.1).
const dataChunk, dataBegins, ppidAt, dataAt = 0, 0x02, 8, 12

func isCapture(b []byte) bool {
	_, err := capture.NewReader(bytes.NewReader(b))
	return err == nil
}

func explainBlocks(blocks [][]byte) ([]Explanation, error) {
	var r reading
	for _, b := range blocks {
		if len(r.found) > maxExplained {
			break
		}
		if p := unwrap(b); p != nil {
			r.packet(p)
		} else if isCapture(b) {
			return nil, errCapture
		} else if !r.bare(b) {
			r.stray(b)
		}
	}
	switch {
	case len(r.found) > maxExplained:
		return nil, fmt.Errorf("the dump has more than %d things to explain; give 'iwarpd decode' the capture instead", maxExplained)
	case !r.recognised:
		return nil, errors.New("these " + text.Count(len(slices.Concat(blocks...)), "byte") + " are no MPA frame, FPDU, DDP segment or Terminate, " +
			"and no packet with TCP or SCTP; they may start in the middle of one")
	}
	return r.found, nil
}

// unwrap tries each kind of frame that tcpdump and Wireshark show.
func unwrap(frame []byte) *capture.Packet {
	for _, link := range []layers.LinkType{layers.LinkTypeEthernet, layers.LinkTypeRaw, layers.LinkTypeLinuxSLL, layers.LinkTypeLinuxSLL2, layers.LinkTypeNull} {
		var file bytes.Buffer
		w := pcapgo.NewWriter(&file)
		_ = w.WriteFileHeader(MaxInput, link) // a buffer takes everything
		_ = w.WritePacket(gopacket.CaptureInfo{CaptureLength: len(frame), Length: len(frame)}, frame)
		if reader, err := capture.NewReader(&file); err == nil {
			if p, err := reader.Next(); err == nil {
				return p
			}
		}
	}
	return nil
}

func (r *reading) packet(p *capture.Packet) {
	title := fmt.Sprintf("A packet from %v to %v over %v, with %s", p.Source, p.Destination, p.Transport, text.Count(len(p.Payload)+p.Missing, "byte"))
	switch {
	case p.RST:
		title += " and a reset"
	case p.SYN:
		title += " and SYN"
	case p.FIN:
		title += " and FIN"
	}
	r.add(Explanation{ID: "packet", Title: title})
	switch {
	case p.Transport != capture.TCP:
		for chunk := range capture.Chunks(p.Payload[min(len(p.Payload), capture.SCTPHeaderSize):], p.Missing) {
			if chunk.Type == dataChunk && chunk.Flags&dataBegins != 0 && len(chunk.Value) > dataAt {
				r.chunk(binary.BigEndian.Uint32(chunk.Value[ppidAt:]), chunk.Value[dataAt:])
			}
		}
	case len(p.Payload) > 0 && !r.stream(p.Payload):
		r.stray(p.Payload)
	}
}

func (r *reading) chunk(ppid uint32, b []byte) {
	switch {
	case ppid == sctpadapt.PPIDControl:
		control, err := sctpadapt.ParseControl(b)
		r.unit("control", "An SCTP chunk", control.Function.String(), b, dissect.Control(b))
		r.broken(err)
	case ppid == sctpadapt.PPIDSegment && len(b) > sctpadapt.SSNSize:
		r.segment("chunk", "An SCTP chunk", b, b[sctpadapt.SSNSize:], dissect.Chunk(b))
	default:
		r.stray(b)
	}
}
