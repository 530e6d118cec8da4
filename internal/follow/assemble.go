package follow

import (
	"bytes"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/ring"
	"github.com/iwarp/iwarp/rdmap"
)

// A side can be in the middle of one message in each lane: the queues, any other queue, Writes
// and Read Responses.
const (
	laneOtherQueue = rdmap.QueueAtomicResponse + 1 + iota
	laneWrite
	laneResponse
	laneCount
)

func lane(h *ddp.Header, op rdmap.Opcode) int {
	switch {
	case !h.Tagged:
		return int(min(h.Queue, laneOtherQueue))
	case op == rdmap.OpReadResponse:
		return laneResponse
	}
	return laneWrite
}

// assembly makes a connection's segments into messages.
type assembly struct {
	sides [2]sender
	// unpaired is set once a request may have been overlooked.
	unpaired bool
	spare    *Message
}

type sender struct {
	open [laneCount]*Message
	// broken marks the lanes in which no message has ended since a gap.
	broken   [laneCount]bool
	afterGap bool
	// reads and atomics are its unanswered requests.
	reads, atomics ring.Ring[Request]
	history        ring.Ring[past]
	// corrupt is its first message with a wrong CRC or marker.
	corrupt *Ref
}

// Unanswered gives the oldest request of a side that awaits its response, if that is certain.
func (c *Connection) Unanswered(from Side) *Request {
	for _, requests := range []*ring.Ring[Request]{&c.assembly.sides[from].reads, &c.assembly.sides[from].atomics} {
		if requests.Len() > 0 && c.certain() {
			return requests.Front()
		}
	}
	return nil
}

// OtherTagged gives the unfinished tagged message of the other kind than a segment's, or nil.
func (s *Segment) OtherTagged() *Message {
	return s.Conn.assembly.sides[s.From].open[laneWrite+laneResponse-lane(&s.Header, s.Message.Op)]
}

// lose notes that segments of a side may be missing from here on.
func (c *Connection) lose(from Side) {
	side := &c.assembly.sides[from]
	c.Sides[from].Blind, side.afterGap = true, true
	for i, m := range side.open {
		if side.broken[i] = true; m != nil {
			m.Partial = true
		}
	}
}

// segment takes the next segment of a side.
func (c *Connection) segment(s *Segment) {
	f, side := c.follower, &c.assembly.sides[s.From]
	s.Conn, s.Message = c, nil
	hasHeader := s.Header.Parse(s.ULPDU)
	// A header that may be misread must not condemn the messages around it.
	doubtful := s.Assumed && c.Sides[s.From].Blind
	if doubtful || !hasHeader && len(s.ULPDU) < s.Length {
		c.lose(s.From)
	}
	if s.AfterGap = side.afterGap; f.options.Keep {
		s = s.clone()
	}
	if hasHeader {
		s.Message, side.afterGap = c.messageOf(s), false
		s.Message.add(s, f.options.Keep)
		if s.Err != nil && side.corrupt == nil {
			side.corrupt = new(s.Message.Ref)
		}
	}
	for i := range f.observers {
		if observe := f.observers[i].Segment; observe != nil {
			observe(s)
		}
	}
	c.Sides[s.From].Segments++
	if hasHeader && s.Header.Last {
		ended := lane(&s.Header, s.Message.Op)
		side.broken[ended] = false
		c.deliver(&side.open[ended])
	}
	if doubtful {
		c.lose(s.From)
	}
}

// messageOf finds or begins the message that a segment belongs to.
func (c *Connection) messageOf(s *Segment) *Message {
	h, side := &s.Header, &c.assembly.sides[s.From]
	op, _ := rdmap.ParseControl(h.ULP)
	open := &side.open[lane(h, op)]
	if m := *open; m != nil {
		if m.continuesWith(h) {
			return m
		}
		m.Unfinished = true
		c.deliver(open)
	}
	m := c.assembly.spare
	if m == nil {
		m = new(Message)
	}
	c.follower.messages++
	*m = Message{}
	m.Conn, m.Ref, m.Header = c, Ref{Number: c.follower.messages, From: s.From, Op: op}, *h
	m.FirstFrame, m.Low, m.High, m.End = s.Frame, h.Offset, h.Offset, h.Offset
	// A tagged segment does not show whether it is its message's first.
	m.Partial = side.broken[lane(h, op)] && (h.Tagged || h.Offset > 0)
	*open, c.assembly.spare = m, nil
	return m
}

func (m *Message) continuesWith(h *ddp.Header) bool {
	if !h.Tagged {
		return h.Queue == m.Header.Queue && h.MSN == m.Header.MSN
	}
	return !m.Partial || h.STag == m.Header.STag && h.Offset >= m.End
}

func (m *Message) add(s *Segment, keep bool) {
	offset, size, payload := s.Header.Offset, uint64(s.Size()), s.Payload()
	m.Frame, m.Time = s.Frame, s.Time
	m.Count++
	m.Size += size
	// An empty tagged segment's offset means nothing (RFC 5041 5.2).
	if size > 0 || !s.Header.Tagged {
		if m.Size == size && s.Header.Tagged {
			m.Low, m.High, m.End = offset, offset, offset
		}
		m.Unordered = m.Unordered || offset != m.End
		m.Low, m.High, m.End = min(m.Low, offset), max(m.High, offset+size), offset+size
	}
	m.Snapped = m.Snapped || len(payload) < int(size)
	m.Assumed = m.Assumed || s.Assumed
	if s.Header.Tagged {
		offset -= m.Header.Offset
	}
	if offset == uint64(m.headSize) {
		m.headSize += copy(m.head[m.headSize:], payload)
	}
	if !keep {
		return
	}
	if m.kept += len(s.Raw) + packetCost; m.kept > MaxKept {
		m.Snapped = true
		return
	}
	m.Segments = append(m.Segments, s)
}

// deliver passes on an open message.
func (c *Connection) deliver(open **Message) {
	f, m := c.follower, *open
	*open = nil
	if !m.Unfinished {
		c.Sides[m.From].Messages[m.Op]++
		c.Sides[m.From].Bytes += m.Size
	}
	c.pair(m)
	if m.Op == rdmap.OpTerminate {
		c.terminate(m)
	}
	c.assembly.sides[m.From].remember(m)
	for i := range f.observers {
		if observe := f.observers[i].Message; observe != nil {
			observe(m)
		}
	}
	if !f.options.Keep && c.Terminate != m {
		c.assembly.spare = m
	}
}

// abandon passes on the messages that a side has left unfinished.
func (c *Connection) abandon(from Side) {
	open := &c.assembly.sides[from].open
	for i, m := range open {
		if m != nil {
			m.Unfinished = true
			c.deliver(&open[i])
		}
	}
}

func (c *Connection) terminate(m *Message) {
	if c.Terminate == nil {
		c.Terminate = m
	}
	startup := m.From == Initiator && c.Sides[Initiator].Segments == m.Count && !c.Sides[Initiator].Blind
	body, err := rdmap.ParseTerminate(bytes.Clone(m.Head()), startup)
	if m.HasHead() {
		m.TerminateErr = err
	}
	if len(m.Head()) >= terminateControlSize {
		m.Terminate, m.Cause = &body, c.cause(m.From, &body)
	}
}

const terminateControlSize = 4

// HasHead reports whether Head is as long as the message allows.
func (m *Message) HasHead() bool {
	return !m.Unfinished && !m.Partial && uint64(m.headSize) == min(m.Size, headSize)
}
