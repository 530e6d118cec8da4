package judge

import (
	"encoding/binary"
	"math"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/text"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

// The bits that the stack's codecs ignore, as a receiver must.
const (
	markerReserved = 0xffff0003
	ddpReserved    = 0x3c
	rdmapReserved  = 0x30
)

func (c *connection) segment(s *follow.Segment) {
	c.at = site{side: s.From, frame: s.Frame, assumed: s.Assumed}
	m, own := s.Message, &c.senders[s.From]
	if m != nil {
		c.at.message = m.Number
	}
	if s.AfterGap {
		own.unknownMSN = [queueCount]bool{true, true, true, true}
	}
	if c.overTCP() {
		c.fpdu(s)
	}
	if m == nil {
		if len(s.ULPDU) == s.Length {
			c.broke(rule.SegmentHeader, "sent a segment of %s", text.Count(s.Length, "byte"))
		}
		return
	}
	c.turn(s)
	c.control(s)
	if s.Header.Tagged {
		c.tagged(s)
	} else {
		c.untagged(s)
	}
}

func (c *connection) fpdu(s *follow.Segment) {
	switch mss := c.Sides[s.From.Peer()].MSS; {
	case s.Length > mpa.MaxULPDU:
		c.broke(rule.ULPDULength, "sent a segment of %d bytes", s.Length)
	case mss > 0 && len(s.Raw) > mss && s.Length > mpa.MinULPDU:
		c.broke(rule.MULPDU, "sent an FPDU of %d bytes, but the %v's MSS is %d", len(s.Raw), s.From.Peer(), mss)
	}
	if s.Err != nil {
		c.codecError(s.Err)
		return
	}
	for _, b := range s.Padding {
		if b != 0 {
			c.broke(rule.Padding, "sent an FPDU whose padding is not zero, but %#x", s.Padding)
			break
		}
	}
	if !s.Format.Markers {
		return
	}
	for at := range s.Markers() {
		if at+follow.MarkerSize <= s.Captured && binary.BigEndian.Uint32(s.Raw[at:])&markerReserved != 0 {
			c.broke(rule.MarkerReserved, "sent the marker %#x", s.Raw[at:at+follow.MarkerSize])
			break
		}
	}
}

// turn judges whether a side may send at all. A Terminate may end a start-up at any point.
func (c *connection) turn(s *follow.Segment) {
	initiator := &c.Sides[follow.Initiator]
	switch op, terminated := s.Message.Op, c.senders[s.From].terminated; {
	case terminated > 0:
		c.broke(rule.AfterTerminate, "sent a segment of a %v after its Terminate in frame %d", op, terminated)
	case op == rdmap.OpTerminate || !c.overTCP():
	case c.Rejected():
		c.broke(rule.AfterReject, "sent a %v on a connection that had been rejected", op)
	case s.From == follow.Responder && initiator.Segments == 0 && !initiator.Blind && c.Sides[s.From].Segments == 0:
		c.broke(rule.InitiatorFirst, "sent the first FPDU, a %v, before it had received one from the initiator", op)
	}
}

// control judges the two control bytes.
func (c *connection) control(s *follow.Segment) {
	h, first := &s.Header, &s.Message.Header
	op, version := rdmap.ParseControl(h.ULP)
	if h.Version != ddp.Version {
		r := rule.UntaggedVersion
		if h.Tagged {
			r = rule.TaggedVersion
		}
		c.broke(r, "sent a segment of DDP version %d", h.Version)
	}
	if bits := s.ULPDU[0] & ddpReserved; bits != 0 {
		c.broke(rule.DDPReserved, "set the bits %#02x in DDP's control byte", bits)
	}
	if version != rdmap.Version {
		c.broke(rule.Version, "sent a message of RDMAP version %d", version)
	}
	if bits := h.ULP & rdmapReserved; bits != 0 {
		c.broke(rule.RDMAPReserved, "set the bits %#02x in RDMAP's control byte", bits)
	}
	switch {
	case (h.ULP != first.ULP || h.ULPWord != first.ULPWord) && !s.Message.Partial:
		c.broke(rule.ULPConstant, "began a message with control byte %#02x and Invalidate STag %v, and went on with %#02x and %v",
			first.ULP, ddp.STag(first.ULPWord), h.ULP, ddp.STag(h.ULPWord))
	case !op.Defined():
		c.broke(rule.Opcode, "sent %v", op)
	case h.Tagged && !op.Tagged():
		c.broke(rule.OpcodeQueue, "sent a %v as a tagged message", op)
	case !h.Tagged && op.Tagged():
		c.broke(rule.OpcodeQueue, "sent a %v as an untagged message", op)
	case h.Tagged:
	case h.Queue >= queueCount:
		c.broke(rule.QueueNumber, "sent a %v to queue %d", op, h.Queue)
	case h.Queue != op.Queue():
		c.broke(rule.OpcodeQueue, "sent a %v to queue %d, not %d", op, h.Queue, op.Queue())
	case h.ULPWord != 0 && !op.Invalidates():
		c.broke(rule.UnusedSTag, "sent a %v with Invalidate STag %v", op, ddp.STag(h.ULPWord))
	}
}

// wraps reports whether a range has bytes past the last that 64 bits can number.
func wraps(offset, size uint64) bool { return size > 0 && offset > math.MaxUint64-size }

func (c *connection) tagged(s *follow.Segment) {
	h, m := &s.Header, s.Message
	if other := s.OtherTagged(); other != nil && m.Count == 1 && !other.Partial {
		c.broke(rule.MessageOrder, "began a %v before it had finished the %v of frame %d", m.Op, other.Op, other.Frame)
	}
	if s.Size() == 0 { // RFC 5041 5.2: its STag and offset are not to be checked
		return
	}
	if h.STag != m.Header.STag && m.Size > uint64(s.Size()) {
		c.broke(rule.STagConstant, "began a %v with STag %v, and went on with %v", m.Op, m.Header.STag, h.STag)
	}
	if wraps(h.Offset, uint64(s.Size())) {
		c.broke(rule.OffsetWrap, "sent %s to offset %#x", text.Count(s.Size(), "byte"), h.Offset)
	}
}

func (c *connection) untagged(s *follow.Segment) {
	h, own := &s.Header, &c.senders[s.From]
	if h.Queue >= queueCount || s.Message.Count > 1 && !own.unknownMSN[h.Queue] {
		return
	}
	if next := own.nextMSN[h.Queue]; h.MSN != next && !own.unknownMSN[h.Queue] {
		c.broke(rule.MSNSequence, "sent a %v with MSN %d, but the next on queue %d is %d", s.Message.Op, h.MSN, h.Queue, next)
	}
	own.nextMSN[h.Queue], own.unknownMSN[h.Queue] = h.MSN+1, s.Assumed
}
