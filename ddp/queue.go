package ddp

import (
	"github.com/iwarp/iwarp/internal/ring"
	"github.com/iwarp/iwarp/rule"
)

// Queue holds the buffers that wait for the untagged messages of one queue number.
type Queue struct {
	// MessageName and BufferName are what errors call them, such as "Send" and "receive".
	MessageName, BufferName string
	// Delivered is the MSN of the last message delivered; the first has 1 (RFC 5041 4.3).
	Delivered uint32
	// Refill, if set, is asked to Post a buffer when a message finds none. It may refuse by
	// saying why, as in "the shared queue is empty".
	Refill func() (refusal string)
	// Patient makes a message that finds no buffer stall the [Receiver] instead of failing.
	Patient bool

	buffers ring.Ring[Buffer]
}

// maxRefills is how many buffers a peer can draw from a shared pool with unfinished messages
// (RFC 5042 6.4.3.1).
const maxRefills = 4

// Post adds an empty buffer for the caller to fill. The pointer is good until the next Post.
func (q *Queue) Post() *Buffer {
	b := q.buffers.Push()
	b.Reset()
	return b
}

// Len is the number of buffers posted.
func (q *Queue) Len() int { return q.buffers.Len() }

// Take removes the oldest buffer. The pointer is good until the next Post.
func (q *Queue) Take() *Buffer {
	b := q.buffers.Front()
	q.buffers.Pop()
	return b
}

// Ahead is how many messages come before the one with the given MSN, across the wrap.
func (q *Queue) Ahead(msn uint32) uint32 { return msn - q.Delivered - 1 }

// find gives the posted buffer for an MSN, or nil.
func (q *Queue) find(msn uint32) *Buffer {
	if ahead := q.Ahead(msn); ahead < uint32(q.Len()) {
		return q.buffers.At(q.buffers.Head() + uint64(ahead))
	}
	return nil
}

// supply looks for a buffer that find did not have (RFC 5041 7.1). With wait, it returns neither
// buffer nor error if one may yet be posted.
func (q *Queue) supply(msn uint32, wait bool) (*Buffer, error) {
	ahead, refusal := q.Ahead(msn), ""
	for q.Refill != nil && ahead < maxRefills && refusal == "" {
		refusal = q.Refill()
		if b := q.find(msn); b != nil {
			return b, nil
		}
	}
	switch {
	case ahead > 0:
		return nil, rule.MSNRange.Errorf("peer sent a %s with MSN %d, but the next is %d and %d buffers are posted",
			q.MessageName, msn, q.Delivered+1, q.Len())
	case wait:
		return nil, nil
	case refusal != "":
		return nil, rule.NoBuffer.Errorf("peer sent a %s, but no %s was posted for it: %s", q.MessageName, q.BufferName, refusal)
	case q.Patient:
		return nil, rule.NoBuffer.Errorf("peer sent a %s, but no %s was posted in the time allowed", q.MessageName, q.BufferName)
	default:
		return nil, rule.NoBuffer.Errorf("peer sent a %s, but no %s was posted; iWARP does not retry, so post one before the peer sends",
			q.MessageName, q.BufferName)
	}
}

// fit checks that a segment of size bytes lies inside its buffer (RFC 5041 7.1).
func (q *Queue) fit(b *Buffer, h *Header, size int) error {
	end := h.Offset + uint64(size)
	switch {
	case h.Offset > uint64(b.Size):
		return rule.MessageOffset.Errorf("peer's %s has a segment at offset %d, but the posted %s holds %d bytes",
			q.MessageName, h.Offset, q.BufferName, b.Size)
	case end > uint64(b.Size) && h.Last:
		return rule.MessageTooLong.Errorf("peer sent a %d-byte %s, but the posted %s holds %d",
			end, q.MessageName, q.BufferName, b.Size)
	case end > uint64(b.Size):
		return rule.MessageTooLong.Errorf("peer sent a %s of %d bytes or more, but the posted %s holds %d",
			q.MessageName, end, q.BufferName, b.Size)
	}
	return nil
}

// account notes a segment in the sender's order, and checks that a last one completes its message.
func (q *Queue) account(b *Buffer, h *Header, size int, aside bool) error {
	changed := aside != b.aside && b.begun
	b.aside = aside
	switch {
	case changed:
		return rule.UntaggedOffsets.Errorf("peer's message with MSN %d changes its kind between segments", h.MSN)
	case !b.placed.add(h.Offset, size):
		return rule.UntaggedOffsets.Errorf("peer's %s comes in more than %d separate pieces", q.MessageName, maxExtents)
	case !h.Last:
		return nil
	case q.Ahead(h.MSN) != 0:
		return rule.MessageOrder.Errorf("peer finished the %s with MSN %d before the one with MSN %d",
			q.MessageName, h.MSN, q.Delivered+1)
	case !b.placed.is(h.Offset + uint64(size)):
		return rule.UntaggedOffsets.Errorf("peer's %s ends at offset %d, but its segments do not cover exactly the bytes up to there",
			q.MessageName, h.Offset+uint64(size))
	}
	return nil
}
