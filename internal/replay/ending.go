package replay

import (
	"fmt"

	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/rule"
)

// finish ends the connection as the capture does, and reports whether that is with a reset.
func (p *player) finish() (abort bool) {
	c := p.script.Conn
	own, live := &c.Sides[p.Side], &c.Sides[p.live]
	liveEnds := live.Closed || live.Reset
	// After a Terminate, or beyond the end of the capture, the live side may do as it likes.
	judged := !p.over && p.script.terminate == nil && liveEnds && len(p.result.Differences) < MaxDifferences
	liveFirst := judged && c.FirstCloser == p.live && p.understudy == nil
	if !liveFirst {
		if own.Reset && !own.Closed && c.FirstCloser == p.Side && p.understudy == nil {
			return true
		}
		_ = p.wire.CloseWrite() // the reader reports a broken wire
	}
	if !judged && len(p.result.Differences) > 0 {
		return false
	}
	// Closing with unread input would be a reset, which can overtake the last message.
	for p.nudges = len(nudgePauses) * int(count(!liveFirst)); ; {
		switch event := p.await(); {
		case event.Outcome == peer.Closed || event.Outcome == peer.Reset:
			return false
		case !judged && event.Outcome > peer.Terminated:
			return false
		case event.Outcome == peer.Terminated && !p.over && p.script.terminate == nil && event.Terminate.Code != rule.ClosedMidway.Code:
			p.fallShort(event)
			return false
		case judged && event.Outcome == peer.Silent:
			p.result.differ(0, nil, "the captured %v closed the connection, but the live one has not within %v", p.live, p.Timeout)
			return false
		case judged:
			p.take(event)
			if p.over {
				return false
			}
		}
	}
}

// maxLive leaves room for a live side that cuts its messages smaller.
const maxLive = 2 * MaxBytes

// metered ends a link whose peer sends more than any script can hold.
type metered struct {
	peer.Link
	size int
}

func (m *metered) ReadSegment() ([]byte, error) {
	segment, err := m.Link.ReadSegment()
	if m.size += len(segment) + segmentCost/4; m.size > maxLive {
		return nil, fmt.Errorf("the live side has sent over %d MiB", maxLive>>20)
	}
	return segment, err
}
