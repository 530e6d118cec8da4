package verbs

import (
	"time"

	"github.com/iwarp/iwarp/internal/engine"
)

const (
	// gatherWindow is how soon after a write a post counts as part of a burst. It is about the
	// cost of a write: an application that posts more slowly gains nothing from gathering.
	gatherWindow = 3 * time.Microsecond
	// gatherLimit is how many bytes are gathered before they go anyway.
	gatherLimit = 1 << 20
	// gatherOverhead is about what framing adds to a request.
	gatherOverhead = 24
	// largePost takes about as long to write as the group's goroutine takes to wake.
	largePost = 64 << 10
)

// pacing decides between writing a post at once, for latency, and gathering it, for throughput.
type pacing struct {
	posts, gathered int  // calls and bytes that have yet to be transmitted
	bursty          bool // the last posts went together
	// lastWrite is when the last write ended, or zero if anything has been received since.
	lastWrite time.Duration
}

// dispatch gets size bytes of new requests on their way.
func (qp *QP) dispatch(size int) {
	qp.posts, qp.gathered = qp.posts+1, min(qp.gathered+size, gatherLimit)
	switch _, backlogged := qp.stream.Wants(); {
	case qp.member == nil || qp.stream.Err() != nil:
		// Without a member, the lower layer's own goroutine is busy during a burst, which gathers too.
		qp.transmit()
	case backlogged: // the engine comes back as soon as the socket has room
	case qp.inBurst(), qp.bulky() && qp.member.Crowded():
		qp.member.Gather()
	default:
		qp.transmit()
	}
}

func (p *pacing) inBurst() bool {
	return p.gathered < gatherLimit && (p.posts > 1 || p.lastWrite != 0 && engine.Now()-p.lastWrite < gatherWindow)
}

// bulky reports that the posts are likely to gain from waiting behind those of other QPs.
func (p *pacing) bulky() bool { return p.bursty || p.gathered >= largePost }

func (p *pacing) endBurst() {
	if p.posts > 0 {
		p.bursty, p.posts, p.gathered = p.posts > 1, 0, 0
	}
}
