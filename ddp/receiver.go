package ddp

import (
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rule"
)

// ULP is the layer above a [Receiver].
type ULP interface {
	// Screen checks the fields that DDP carries for the ULP, before size bytes are placed. For a
	// tagged segment of a message that the ULP asked for, it gives the only place where that may
	// go; for an untagged one it may give [SetAside]. early is set if segments that were sent
	// before this one are still missing: then Screen must change nothing, and an error only makes
	// the segment wait for its turn.
	Screen(h *Header, size int, early bool) (*Sink, error)
	// Deliver takes a whole message, in the order that they were sent. h is its last segment's.
	// The size bytes of an untagged one are in the oldest buffer of its queue, which the ULP takes.
	Deliver(h *Header, size uint32) error
}

// Sink is a range of tagged offsets that waits to be filled, exactly, by one message.
type Sink struct {
	STag   STag
	Offset uint64
	Buffer
}

// SetAside is Screen's answer for an untagged segment whose bytes belong in its buffer's Aside.
// Screen has checked that they fit there.
var SetAside = new(Sink)

// holds reports whether a tagged segment of size bytes lies inside the range.
func (s *Sink) holds(h *Header, size int) bool {
	skip := h.Offset - s.Offset
	return h.STag == s.STag && h.Offset >= s.Offset && skip <= uint64(s.Size) && uint64(size) <= uint64(s.Size)-skip
}

// SegmentError is a failure together with the segment that caused it (RFC 5041 7.1).
type SegmentError struct {
	Err    error
	Header Header
	// Raw is the header as it was sent, and Length that of the whole segment.
	Raw    []byte
	Length int
}

func (e *SegmentError) Error() string { return e.Err.Error() }
func (e *SegmentError) Unwrap() error { return e.Err }

// Receiver validates, places and delivers the segments of one stream. After an error it must
// get no more.
type Receiver struct {
	ULP   ULP
	Scope Scope
	// Queues has the untagged queues by number.
	Queues []*Queue

	header Header // of the segment in hand
	next   uint64 // the first sequence number not yet taken in order
	early  reorder
	begun  int // messages that have a Buffer, and lack their last segment
	// stalled is set while the next segment is held for want of a buffer, and impatient while
	// it has its last try.
	stalled, impatient bool

	// The tagged message in progress, unless it has a Sink.
	writing bool
	target  STag
	written coverage
}

var _ llp.Sink = (*Receiver)(nil)

// Segment takes a segment from the lower layer.
func (r *Receiver) Segment(seq uint64, segment []byte) error {
	if seq != r.next {
		return r.takeEarly(seq, segment)
	}
	if err := r.take(segment, len(segment)); err != nil || len(r.early.held) == 0 {
		return err
	}
	return r.catchUp()
}

// Stalled reports that a message waits for a buffer of a patient queue. Further segments are
// held as if they had come early, so the caller should pass no more than it must.
func (r *Receiver) Stalled() bool { return r.stalled }

// Resume tries the waiting message again, and reports whether it got further. With giveUp, it
// fails if it still finds no buffer.
func (r *Receiver) Resume(giveUp bool) (moved bool, err error) {
	before := r.next
	r.stalled, r.impatient = false, giveUp
	err = r.catchUp()
	return r.next != before, err
}

// Taken counts the segments that have had their turn.
func (r *Receiver) Taken() uint64 { return r.next }

// Partial reports whether the end of the stream would now cut a message short.
func (r *Receiver) Partial() bool {
	return r.begun > 0 || r.writing || len(r.early.held) > 0
}

// take handles the next segment in the sender's order. If that was placed early, segment is
// only the header of its length bytes.
func (r *Receiver) take(segment []byte, length int) error {
	h := &r.header
	if !h.Parse(segment) {
		return rule.SegmentHeader.Errorf("peer sent a %d-byte DDP segment, too short for its header", length)
	}
	r.next++
	payload, size := segment[h.Size():], length-h.Size()
	sink, err := r.screen(h, size, false)
	switch {
	case err != nil:
	case !h.Tagged:
		if err = r.takeUntagged(h, sink != nil, payload, size); r.stalled {
			r.next--
			return r.early.hold(r.next, segment, length)
		}
	case sink != nil:
		err = r.takeSolicited(h, sink, payload, size)
	default:
		err = r.takeTagged(h, payload, size)
	}
	if err != nil {
		return &SegmentError{Err: err, Header: *h, Raw: append([]byte(nil), segment[:h.Size()]...), Length: length}
	}
	return nil
}

func (r *Receiver) screen(h *Header, size int, early bool) (*Sink, error) {
	switch {
	case h.Version != Version && h.Tagged:
		return nil, rule.TaggedVersion.Errorf("peer sent a tagged segment of DDP version %d, not %d", h.Version, Version)
	case h.Version != Version:
		return nil, rule.UntaggedVersion.Errorf("peer sent an untagged segment of DDP version %d, not %d", h.Version, Version)
	case !h.Tagged && h.Queue >= uint32(len(r.Queues)):
		return nil, rule.QueueNumber.Errorf("peer sent a segment to queue %d, but the last queue is %d", h.Queue, len(r.Queues)-1)
	}
	return r.ULP.Screen(h, size, early)
}

func (r *Receiver) takeUntagged(h *Header, aside bool, payload []byte, size int) (err error) {
	q := r.Queues[h.Queue]
	b := q.find(h.MSN)
	if b == nil {
		if b, err = q.supply(h.MSN, q.Patient && !r.impatient); b == nil {
			r.stalled = err == nil
			return err
		}
	}
	r.impatient = false
	if aside {
		copy(b.Aside[h.Offset:], payload)
		payload = nil
	} else if err := q.fit(b, h, size); err != nil {
		return err
	}
	if err := q.account(b, h, size, aside); err != nil {
		return err
	}
	r.follow(b, h)
	if err := b.Write(h.Offset, payload); err != nil || !h.Last {
		return err
	}
	q.Delivered++
	return r.ULP.Deliver(h, uint32(h.Offset)+uint32(size))
}

// follow counts the buffers whose message has begun, but not ended.
func (r *Receiver) follow(b *Buffer, h *Header) {
	switch {
	case !h.Last && !b.begun:
		r.begun++
	case h.Last && b.begun:
		r.begun--
	}
	b.begun = !h.Last
}

// takeSolicited places a segment in the range that the ULP named. RFC 5041 5.2 forbids
// checking the STag and offset of an empty one.
func (r *Receiver) takeSolicited(h *Header, sink *Sink, payload []byte, size int) error {
	offset := h.Offset - sink.Offset
	switch {
	case size > 0 && !sink.holds(h, size):
		return rule.ReadResponseRange.Errorf(
			"peer's Read Response has %d bytes for offset %d of STag %v, but the Read named %d bytes at offset %d of STag %v",
			size, h.Offset, h.STag, sink.Size, sink.Offset, sink.STag)
	case !sink.placed.add(offset, size), h.Last && !sink.placed.is(uint64(sink.Size)):
		return rule.ReadResponseRange.Errorf("peer's Read Response leaves out some of the %d bytes that the Read asked for", sink.Size)
	}
	r.follow(&sink.Buffer, h)
	if err := sink.Write(offset, payload); err != nil || !h.Last {
		return err
	}
	return r.ULP.Deliver(h, sink.Size)
}

func (r *Receiver) takeTagged(h *Header, payload []byte, size int) error {
	var span Span
	if size > 0 {
		var err error
		if span, err = r.Scope.Resolve(&placement, h.STag, h.Offset, uint32(size)); err != nil {
			return err
		}
	}
	total := uint64(size)
	if r.writing || !h.Last {
		if err := r.followWrite(h, span); err != nil {
			return err
		}
		total = r.written.first.end - r.written.first.start
	}
	if len(payload) > 0 {
		if err := r.place(r.next-1, h, span, payload); err != nil {
			return err
		}
	}
	if !h.Last {
		return nil
	}
	return r.ULP.Deliver(h, uint32(total))
}

// followWrite checks that the segments of one tagged message form one run of bytes.
func (r *Receiver) followWrite(h *Header, span Span) error {
	if !r.writing {
		r.target = 0
		r.written.reset()
	}
	r.writing = !h.Last
	if span.Region != nil {
		if r.target != 0 && r.target != h.STag {
			return rule.STagConstant.Errorf("peer's Write changes its STag from %v to %v before its last segment", r.target, h.STag)
		}
		r.target = h.STag
		if !r.written.add(h.Offset-span.Region.Base, len(span.Bytes)) {
			return rule.TaggedOffsets.Errorf("peer's Write comes in more than %d separate pieces", maxExtents)
		}
	}
	if h.Last && !r.written.gapless() {
		return rule.TaggedOffsets.Errorf("peer's Write to STag %v has a hole in its offsets", r.target)
	}
	return nil
}

// place copies a tagged segment's payload to its resolved span.
func (r *Receiver) place(seq uint64, h *Header, span Span, payload []byte) error {
	span.Region.Announce(span.Bytes, true)
	if !span.Region.Pin() {
		return rule.STagValid.Errorf("peer's Write names STag %v, which has just been invalidated", h.STag)
	}
	err := span.Region.Touch(func() {
		if len(r.early.writes) > 0 {
			r.early.rescue(seq, span)
		}
		if h.Last {
			span.Region.placeLast(span.Bytes, payload)
		} else {
			copy(span.Bytes, payload)
		}
	})
	if span.Region.Unpin(); err != nil {
		return rule.STagValid.Errorf("peer's Write names STag %v, but %v", h.STag, err)
	}
	return nil
}
