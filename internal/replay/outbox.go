package replay

import (
	"time"

	"github.com/iwarp/iwarp/internal/peer"
)

// rehearsalBatch is how many bytes a rehearsal writes at once, unless it has to wait sooner.
const rehearsalBatch = 256 << 10

// outbox is a link that gathers segments up to a limit. With 0, each has a write of its own, as it
// may need a packet of its own to be taken by hardware.
type outbox struct {
	peer.Link
	timeout     time.Duration
	limit, size int
	segments    [][]byte
}

func (o *outbox) WriteSegments(segments ...[]byte) error {
	for _, segment := range segments {
		o.segments, o.size = append(o.segments, segment), o.size+len(segment)
	}
	if o.size < o.limit {
		return nil
	}
	return o.flush()
}

func (o *outbox) flush() error {
	segments := o.segments
	if o.segments, o.size = o.segments[:0], 0; len(segments) == 0 {
		return nil
	}
	_ = o.SetWriteDeadline(time.Now().Add(o.timeout)) // the write reports a broken link
	return o.Link.WriteSegments(segments...)
}
