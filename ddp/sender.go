package ddp

import "github.com/iwarp/iwarp/llp"

// minLoan is the payload size from which lending it to the lower layer beats copying it.
const minLoan = 8 << 10

// Sender cuts the messages of one stream into segments, one message at a time (RFC 5041 5.2).
type Sender struct {
	Lower llp.Stream

	// The message in progress: the next segment's header, and what is left of the payload.
	header   Header
	spans    []Span
	skip     int // bytes of spans[0] that have gone
	left     uint32
	volatile bool

	encoded [UntaggedHeaderSize]byte
	pieces  [][]byte
	pinned  []*Region // until the next Flush, so that a batch from one region costs one pin
	lending bool
	foreign *Region // any foreign one that was pinned since the last Flush
}

// Begin starts a message whose first segment has header h, less its version and last flag. The
// spans hold size bytes and must stay as they are until the message is done. Set volatile if
// the bytes themselves may change meanwhile: they are then copied before any digest is taken.
func (s *Sender) Begin(h *Header, spans []Span, size uint32, volatile bool) {
	// Field by field, because a wide load of what was just stored narrowly stalls the processor.
	own := &s.header
	own.Tagged, own.Version, own.ULP, own.STag, own.Offset = h.Tagged, Version, h.ULP, h.STag, h.Offset
	own.ULPWord, own.Queue, own.MSN = h.ULPWord, h.Queue, h.MSN
	s.spans, s.skip, s.left, s.volatile = spans, 0, size, volatile
}

// Left is how many bytes of the message have not gone to the lower layer.
func (s *Sender) Left() uint32 { return s.left }

// Release unpins all regions, or returns false if the lower layer has bytes of theirs on loan
// until the next Flush.
func (s *Sender) Release() bool {
	if s.lending {
		return false
	}
	for _, region := range s.pinned {
		region.Unpin()
	}
	clear(s.pinned)
	s.pinned = s.pinned[:0]
	return true
}

// Continue sends segments until the message is done or the lower layer is full. A Flush must
// follow before any wait, because regions may stay pinned until then.
func (s *Sender) Continue() (done bool, err error) {
	h := &s.header
	room := uint32(s.Lower.MaxSegment() - h.Size())
	for {
		size := min(s.left, room)
		h.Last = size == s.left
		spans, skip, valid := s.gather(int(size))
		lend := size >= minLoan && (!s.volatile || s.undigested())
		sent := false
		if valid {
			err = s.foreign.Touch(func() { sent = s.Lower.Send(h.Append(s.encoded[:0]), s.pieces, lend) })
		}
		if s.lending = s.lending || sent && lend; !sent {
			s.Release()
		}
		switch {
		case !valid:
			return false, ErrRevoked
		case !sent:
			return false, err
		}
		s.spans, s.skip, s.left = spans, skip, s.left-size
		h.Offset += uint64(size)
		if h.Last {
			return true, nil
		}
	}
}

func (s *Sender) undigested() bool {
	lower, ok := s.Lower.(llp.Digester)
	return ok && !lower.Digests()
}

// gather pins the next size bytes and lists them in s.pieces. It returns what follows them.
func (s *Sender) gather(size int) (spans []Span, skip int, valid bool) {
	spans, skip = s.spans, s.skip
	s.pieces = s.pieces[:0]
	for size > 0 {
		span := &spans[0]
		if !s.pin(span.Region) {
			return nil, 0, false
		}
		piece := span.Bytes[skip:]
		if len(piece) > size {
			piece, skip = piece[:size], skip+size
		} else {
			spans, skip = spans[1:], 0
		}
		s.pieces = append(s.pieces, piece)
		size -= len(piece)
	}
	return spans, skip, true
}

func (s *Sender) pin(region *Region) bool {
	switch last := len(s.pinned) - 1; {
	case region == nil:
		return true
	case last >= 0 && s.pinned[last] == region:
		return region.Valid()
	case !region.Pin():
		return false
	}
	if s.pinned = append(s.pinned, region); region.Foreign {
		s.foreign = region
	}
	return true
}

// Flush flushes the lower layer, which ends its loans.
func (s *Sender) Flush() (drained bool, err error) {
	if fault := s.foreign.Touch(func() { drained, err = s.Lower.Flush() }); fault != nil {
		err = fault
	}
	s.foreign, s.lending = nil, false
	s.Release()
	clear(s.pieces[:cap(s.pieces)]) // an idle stream is to keep no deregistered memory alive
	return drained, err
}
