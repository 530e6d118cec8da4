package judge

import (
	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/capture"
	"github.com/iwarp/iwarp/internal/dissect"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

const queueCount = rdmap.QueueAtomicResponse + 1

// connection is the state of both ends, as far as the wire shows it.
type connection struct {
	*follow.Connection
	judge    *Judge
	senders  [2]sender
	at       site
	findings map[foldKey]*Finding
}

type sender struct {
	// nextMSN is that of each queue's next message, unless a gap has made it unknown.
	nextMSN    [queueCount]uint32
	unknownMSN [queueCount]bool
	messages   int
	// terminated is the frame of its Terminate, or 0.
	terminated int
	// awaitsRTR tells that its opening zero-length Read is unanswered.
	awaitsRTR bool
	// invalidated has the peer's STags that it has invalidated last.
	invalidated []invalidation
}

type invalidation struct {
	stag  ddp.STag
	frame int
}

func newConnection(j *Judge, c *follow.Connection) *connection {
	first := sender{nextMSN: [queueCount]uint32{1, 1, 1, 1}}
	return &connection{Connection: c, judge: j, senders: [2]sender{first, first}, findings: map[foldKey]*Finding{}}
}

func (c *connection) overTCP() bool { return c.Transport == capture.TCP }

// orderDoubt says why the order between the two directions is not proven, if it is not.
func (c *connection) orderDoubt() string {
	if c.overTCP() {
		return ""
	}
	return "SCTP does not show whether the capture has the two directions in their true order"
}

var defects = map[follow.NoticeKind]Rule{
	follow.MidStream: midStream, follow.OneDirection: oneDirection, follow.Gap: gap,
	follow.Snapped: snapLength, follow.Reframed: reframed, follow.Damaged: checksum,
}

func (c *connection) notice(n follow.Notice) {
	c.at = site{side: n.From, frame: n.Frame}
	if defect, ok := defects[n.Kind]; ok {
		c.report(defect, "%s", n.Text)
	} else if n.Kind == follow.Breach {
		c.seems(n.Rule, n.Doubt, "%s", n.Text)
	}
}

func (c *connection) close() {
	c.refusal()
	if m := c.Terminate; m != nil {
		c.at = site{side: m.From, frame: m.Frame, message: m.Number}
		c.report(terminated, "the connection was %s", dissect.Ending(c.Connection))
		if half := &c.Sides[m.From]; half.Reset && !half.Closed && !c.Blind() && c.FirstCloser == m.From && c.overTCP() {
			c.broke(rule.GracefulTerminate, "reset the connection after this Terminate")
		}
		return
	}
	// Only an end that is the first to close can be said to have left a request unanswered.
	closer := c.FirstCloser
	if r := c.Unanswered(closer.Peer()); r != nil && c.Sides[closer].Closed && !c.senders[closer.Peer()].awaitsRTR {
		c.at = site{side: closer, frame: r.Frame, message: r.Number}
		c.seems(rule.ReadAnswered, "it may have closed before the request reached it", "closed the connection without answering this %v", r.Op)
	}
}
