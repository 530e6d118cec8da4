package ddp

import (
	"slices"
	"unsafe"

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
	seq  uint64
	span Span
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
	return e.hold(seq, kept, len(segment))
}

// hold copies what is kept of a segment of length bytes.
func (e *reorder) hold(seq uint64, kept []byte, length int) error {
	if e.held == nil {
		e.held = map[uint64]heldSegment{}
	}
	e.held[seq] = heldSegment{slices.Clone(kept), length}
	if e.bytes += len(kept); e.bytes > MaxHeldBytes {
		return rule.SegmentOrder.Errorf("more than %d MiB wait behind a segment of the peer's that is missing", MaxHeldBytes>>20)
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
	case err != nil || sink == SetAside:
		return false
	case !h.Tagged:
		q := r.Queues[h.Queue]
		b := q.find(h.MSN)
		return b != nil && q.fit(b, h, len(payload)) == nil && b.lasting() && b.Write(h.Offset, payload) == nil
	case sink != nil:
		return sink.holds(h, len(payload)) && sink.lasting() && sink.Write(h.Offset-sink.Offset, payload) == nil
	}
	span, err := r.Scope.Resolve(&placement, h.STag, h.Offset, uint32(len(payload)))
	if err != nil || !span.lasting() || len(r.early.writes) >= maxEarlyWrites || r.place(seq, h, span, payload) != nil {
		return false
	}
	r.early.writes = append(r.early.writes, earlyWrite{seq, span})
	return true
}

// lasting reports that no message from the peer can invalidate the span.
func (s Span) lasting() bool { return s.Region == nil || s.Region.Access&RemoteInvalidate == 0 }

func (b *Buffer) lasting() bool {
	return !slices.ContainsFunc(b.Spans, func(s Span) bool { return !s.lasting() })
}

// rescue runs before segment seq overwrites span. The early Writes that it overlaps are copied
// back out, to be placed again in their turn, so that the later Write wins whichever came first.
func (e *reorder) rescue(seq uint64, span Span) {
	e.writes = slices.DeleteFunc(e.writes, func(w earlyWrite) bool {
		held, waiting := e.held[w.seq]
		if !waiting || w.seq == seq {
			return true
		}
		if !w.span.overlaps(span) {
			return false
		}
		held.bytes = append(held.bytes, w.span.Bytes...)
		e.held[w.seq] = held
		e.bytes += len(w.span.Bytes)
		return true
	})
}

// overlaps reports whether two spans share bytes of one region, perhaps through its windows.
func (s Span) overlaps(other Span) bool {
	start, otherStart := uintptr(unsafe.Pointer(&s.Bytes[0])), uintptr(unsafe.Pointer(&other.Bytes[0]))
	return s.Region.root() == other.Region.root() &&
		start < otherStart+uintptr(len(other.Bytes)) && otherStart < start+uintptr(len(s.Bytes))
}

// catchUp takes the held segments whose turn has come.
func (r *Receiver) catchUp() error {
	e := &r.early
	for !r.stalled {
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
