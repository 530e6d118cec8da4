package judge

import (
	"math"
	"slices"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/text"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

// maxInvalidated is how many invalidations are remembered: fewer than the 256 keys that an STag's
// index goes through before the same STag is rightly used again.
const maxInvalidated = 128

func (c *connection) message(m *follow.Message) {
	c.at = site{side: m.From, frame: m.Frame, message: m.Number, assumed: m.Assumed}
	own, h := &c.senders[m.From], &m.Header
	own.messages++
	if m.Op == rdmap.OpTerminate && !m.Unfinished && !m.Assumed && own.terminated == 0 {
		own.terminated = m.Frame
	}
	switch {
	case m.Partial:
		return
	case m.Unfinished:
		c.unfinished(m)
		return
	case !m.Op.Defined() || h.Tagged != m.Op.Tagged() || !h.Tagged && h.Queue != m.Op.Queue(): // reported for its segments
		return
	}
	if own.messages == 1 && !c.Sides[m.From].Blind {
		c.opening(m)
	}
	if c.offsets(m) {
		c.body(m)
	}
}

func (c *connection) unfinished(m *follow.Message) {
	switch {
	case !c.Over:
		c.broke(rule.MessageOrder, "began another message on queue %d before it had finished the %v with MSN %d", m.Header.Queue, m.Op, m.Header.MSN)
	case c.Sides[m.From].Closed && c.FirstCloser == m.From && c.Terminate == nil && !c.Blind():
		c.broke(rule.FinishMessage, "closed the connection %s into this %v", text.Count(m.Size, "byte"), m.Op)
	}
}

// offsets reports whether a message's segments add up to it.
func (c *connection) offsets(m *follow.Message) bool {
	switch tagged := m.Header.Tagged; {
	case m.Size == 0 && m.Count > 1:
		c.broke(rule.EmptyMessage, "sent a zero-length %v in %d segments", m.Op, m.Count)
	case m.Size > math.MaxUint32 || !tagged && m.High > math.MaxUint32:
		c.broke(rule.MessageLength, "sent a %v of %d bytes that ends at offset %d", m.Op, m.Size, m.High)
	case tagged && m.Unordered && m.High-m.Low != m.Size:
		c.broke(rule.TaggedOffsets, "sent a %v of %d bytes whose segments reach from %#x to %#x", m.Op, m.Size, m.Low, m.High)
	case !tagged && (m.Low != 0 || m.High != m.Size):
		c.broke(rule.UntaggedOffsets, "sent a %v of %s whose segments reach from offset %d to %d", m.Op, text.Count(m.Size, "byte"), m.Low, m.High)
	case !tagged && m.End != m.High:
		c.broke(rule.UntaggedOffsets, "sent a %v of %d bytes whose last segment ends at offset %d", m.Op, m.Size, m.End)
	case m.Unordered:
		c.broke(rule.IncreasingOffsets, "sent the segments of a %v out of order", m.Op)
		return true
	default:
		return true
	}
	return false
}

// opening judges a side's first message.
func (c *connection) opening(m *follow.Message) {
	var kind llp.RTR
	var read rdmap.ReadRequest
	switch {
	case m.Op == rdmap.OpReadRequest && !read.Parse(m.Head()):
		return
	case m.Op == rdmap.OpReadRequest && read.Size == 0:
		// Hardware opens with this even where none was agreed, and it needs no Read depth.
		kind, c.senders[m.From].awaitsRTR = llp.RTRRead, true
	case m.Op == rdmap.OpWrite && m.Size == 0:
		kind = llp.RTRWrite
	case m.Op == rdmap.OpSend && m.Size == 0:
		kind = llp.RTRSend
	}
	request, reply := c.exchange()
	if request == nil || m.From != follow.Initiator || m.Op == rdmap.OpTerminate || reply.Reject {
		return
	}
	switch offer, answer := request.MPA.Terms, reply.MPA.Terms; {
	case offer == nil || answer == nil || !offer.PeerToPeer || !answer.PeerToPeer || answer.RTR == 0 || kind&answer.RTR != 0:
	case offer.RTR&answer.RTR == 0:
		c.broke(rule.NoMatchingRTR, "offered %v and was answered %v, but went on with a %v", offer.RTR, answer.RTR, m.Op)
	default:
		c.broke(rule.RTRFirst, "began with a %v of %s, not with a zero-length %v", m.Op, text.Count(max(uint64(read.Size), m.Size), "byte"), answer.RTR)
	}
}

func (c *connection) body(m *follow.Message) {
	switch {
	case m.Op == rdmap.OpWrite:
		c.uses(m, m.Header.STag, m.Size)
	case m.Op == rdmap.OpReadRequest:
		c.readRequest(m)
	case m.Op == rdmap.OpReadResponse:
		c.readResponse(m)
	case m.Op == rdmap.OpAtomicRequest:
		c.atomicRequest(m)
	case m.Op == rdmap.OpAtomicResponse:
		c.atomicResponse(m)
	case m.Op == rdmap.OpTerminate:
		c.terminate(m)
	case m.Op.Immediate() && m.Size != rdmap.ImmediateSize:
		c.broke(rule.ImmediateSize, "sent %v of %s", m.Op, text.Count(m.Size, "byte"))
	case m.Op.Invalidates():
		own := &c.senders[m.From]
		if len(own.invalidated) == maxInvalidated {
			own.invalidated = own.invalidated[1:]
		}
		own.invalidated = append(own.invalidated, invalidation{ddp.STag(m.Header.ULPWord), m.Frame})
	}
}

// uses judges the STag of the peer's that a message names.
func (c *connection) uses(m *follow.Message, stag ddp.STag, size uint64) {
	if stag == 0 {
		c.report(chelsioSTagZero, c.subject()+"named STag 0 in a %v", m.Op)
	}
	invalidated := c.senders[m.From].invalidated
	if at := slices.IndexFunc(invalidated, func(i invalidation) bool { return i.stag == stag }); at >= 0 && size > 0 {
		c.broke(rule.InvalidatedSTag, "named STag %v in a %v, having invalidated it in frame %d", stag, m.Op, invalidated[at].frame)
	}
}
