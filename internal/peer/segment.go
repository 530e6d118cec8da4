package peer

import (
	"slices"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/rdmap"
)

// Segment is a DDP segment whose every field is the script's to change. The functions that build
// a message give it as one last segment, of any size.
type Segment struct {
	ddp.Header
	Payload []byte
}

// Tagged builds a tagged message.
func Tagged(op rdmap.Opcode, stag ddp.STag, offset uint64, payload []byte) Segment {
	return Segment{ddp.Header{Tagged: true, Last: true, Version: ddp.Version, ULP: op.Control(), STag: stag, Offset: offset}, payload}
}

// Untagged builds a message for op's queue.
func Untagged(op rdmap.Opcode, msn uint32, payload []byte) Segment {
	return Segment{ddp.Header{Last: true, Version: ddp.Version, ULP: op.Control(), Queue: op.Queue(), MSN: msn}, payload}
}

// Write builds a Write.
func Write(stag ddp.STag, offset uint64, payload []byte) Segment {
	return Tagged(rdmap.OpWrite, stag, offset, payload)
}

// Response builds the Read Response to a request.
func Response(request rdmap.ReadRequest, payload []byte) Segment {
	return Tagged(rdmap.OpReadResponse, request.SinkSTag, request.SinkOffset, payload)
}

// ParseSegment decodes a segment, and returns false if b is too short for a header.
func ParseSegment(b []byte) (s Segment, ok bool) {
	if !s.Parse(b) {
		return s, false
	}
	s.Payload = b[s.Size():]
	return s, true
}

// Op is the RDMAP opcode.
func (s Segment) Op() rdmap.Opcode {
	op, _ := rdmap.ParseControl(s.ULP)
	return op
}

// Bytes encodes the segment.
func (s Segment) Bytes() []byte { return append(s.Append(nil), s.Payload...) }

// With gives the segment after a change.
func (s Segment) With(change func(*Segment)) Segment {
	change(&s)
	return s
}

// Split cuts the segment into ones with at most size bytes of payload.
func (s Segment) Split(size int) []Segment {
	if len(s.Payload) <= size {
		return []Segment{s}
	}
	var parts []Segment
	h := s.Header
	h.Last = false
	for payload := range slices.Chunk(s.Payload, size) {
		parts = append(parts, Segment{h, payload})
		h.Offset += uint64(len(payload))
	}
	parts[len(parts)-1].Last = s.Last
	return parts
}
