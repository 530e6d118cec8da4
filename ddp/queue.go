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

	buffers ring.Ring[Buffer]
}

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

// locate makes the checks of RFC 5041 7.1 on an untagged segment of size bytes.
func (q *Queue) locate(h *Header, size int) (*Buffer, error) {
	ahead, posted := q.Ahead(h.MSN), uint32(q.Len())
	switch {
	case posted == 0 && ahead == 0:
		return nil, rule.NoBuffer.Errorf("peer sent a %s, but no %s was posted; iWARP does not retry, so post one before the peer sends",
			q.MessageName, q.BufferName)
	case ahead >= posted:
		return nil, rule.MSNRange.Errorf("peer sent a %s with MSN %d, but the next is %d and %d buffers are posted",
			q.MessageName, h.MSN, q.Delivered+1, posted)
	}
	b := q.buffers.At(q.buffers.Head() + uint64(ahead))
	end := h.Offset + uint64(size)
	switch {
	case h.Offset > uint64(b.Size):
		return nil, rule.MessageOffset.Errorf("peer's %s has a segment at offset %d, but the posted %s holds %d bytes",
			q.MessageName, h.Offset, q.BufferName, b.Size)
	case end > uint64(b.Size) && h.Last:
		return nil, rule.MessageTooLong.Errorf("peer sent a %d-byte %s, but the posted %s holds %d",
			end, q.MessageName, q.BufferName, b.Size)
	case end > uint64(b.Size):
		return nil, rule.MessageTooLong.Errorf("peer sent a %s of %d bytes or more, but the posted %s holds %d",
			q.MessageName, end, q.BufferName, b.Size)
	}
	return b, nil
}

// account notes a segment in the sender's order, and checks that a last one completes its message.
func (q *Queue) account(b *Buffer, h *Header, size int) error {
	switch {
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

// partial reports whether the next message has begun to arrive.
func (q *Queue) partial() bool { return q.Len() > 0 && !q.buffers.Front().placed.is(0) }
