package ddp

import (
	"slices"

	"github.com/iwarp/iwarp/rule"
)

// The bounds on what waits behind a missing segment.
const (
	// MaxReorder is how far ahead of a missing segment another may be (RFC 5043 10).
	MaxReorder = 1<<15 - 1
	// MaxHeldBytes is how much payload may wait, copied, for its turn.
	MaxHeldBytes = 64 << 20
	// maxEarlyWrites bounds the search for overlaps. Further segments wait instead.
	maxEarlyWrites = 1024
)

// reorder remembers the segments that arrived ahead of their turn. Each goes through the
// in-order path later, so errors and deliveries come as if nothing had been reordered.
type reorder struct {
	held   map[uint64]heldSegment
	bytes  int
	writes []earlyWrite
}

// heldSegment is a copy of a segment, or of only its header if the payload has been placed.
type heldSegment struct {
	bytes  []byte
	length int
}

// earlyWrite is a tagged segment that was placed ahead of its turn.
type earlyWrite struct {
	seq    uint64
	offset uint64
	span   Span
}

func (r *Receiver) takeEarly(seq uint64, segment []byte) error {
	e := &r.early
	if _, repeated := e.held[seq]; repeated || seq < r.next || seq-r.next > MaxReorder {
		return rule.SegmentOrder.Errorf("peer sent segment number %d, which is a repeat or too far from the expected %d", seq, r.next)
	}
	kept := segment
	if r.placeEarly(seq, segment) {
		kept = segment[:r.header.Size()]
	}
	if e.held == nil {
		e.held = map[uint64]heldSegment{}
	}
	e.held[seq] = heldSegment{slices.Clone(kept), len(segment)}
	if e.bytes += len(kept); e.bytes > MaxHeldBytes {
		return rule.SegmentOrder.Errorf("more than %d MiB wait for the peer's missing segment number %d", MaxHeldBytes>>20, r.next)
	}
	return nil
}

// placeEarly places a segment if nothing that the gap may hide can make that wrong. A last
// segment waits, so that its last byte is the last to appear; so does one for memory that a
// missing message may invalidate.
func (r *Receiver) placeEarly(seq uint64, segment []byte) bool {
	h := &r.header
	if !h.Parse(segment) || h.Last || len(segment) == h.Size() {
		return false
	}
	payload := segment[h.Size():]
	sink, err := r.screen(h, len(payload), true)
	switch {
	case err != nil:
		return false
	case !h.Tagged:
		b, err := r.Queues[h.Queue].locate(h, len(payload))
		return err == nil && b.lasting() && b.Write(h.Offset, payload) == nil
	case sink != nil:
		return sink.Holds(h, len(payload)) && sink.lasting() && sink.Write(h.Offset-sink.Offset, payload) == nil
	}
	span, err := r.Scope.Resolve(&placement, h.STag, h.Offset, uint32(len(payload)))
	if err != nil || !span.lasting() || len(r.early.writes) >= maxEarlyWrites || r.place(seq, h, span, payload) != nil {
		return false
	}
	r.early.writes = append(r.early.writes, earlyWrite{seq, h.Offset, span})
	return true
}

// lasting reports that no message from the peer can invalidate the span.
func (s Span) lasting() bool { return s.Region == nil || s.Region.Access&RemoteInvalidate == 0 }

func (b *Buffer) lasting() bool {
	return !slices.ContainsFunc(b.Spans, func(s Span) bool { return !s.lasting() })
}

// rescue runs before segment seq overwrites span. The early Writes that it overlaps are copied
// back out, to be placed again in their turn, so that the later Write wins whichever came first.
func (e *reorder) rescue(seq, offset uint64, span Span) {
	last := offset + uint64(len(span.Bytes)) - 1
	e.writes = slices.DeleteFunc(e.writes, func(w earlyWrite) bool {
		held, waiting := e.held[w.seq]
		if !waiting || w.seq == seq {
			return true
		}
		if w.span.Region != span.Region || w.offset > last || offset > w.offset+uint64(len(w.span.Bytes))-1 {
			return false
		}
		held.bytes = append(held.bytes, w.span.Bytes...)
		e.held[w.seq] = held
		e.bytes += len(w.span.Bytes)
		return true
	})
}

// catchUp takes the held segments whose turn has come.
func (r *Receiver) catchUp() error {
	e := &r.early
	for {
		held, ok := e.held[r.next]
		if !ok {
			break
		}
		delete(e.held, r.next)
		e.bytes -= len(held.bytes)
		if err := r.take(held.bytes, held.length); err != nil {
			return err
		}
	}
	if len(e.held) == 0 {
		*e = reorder{}
	}
	return nil
}
