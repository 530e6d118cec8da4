// Package replay plays one side of a captured connection against a live stack, and compares that
// stack's messages with the other side's.
//
// [Load] makes a [Script] of each connection. [Play] plays one on a scripted peer's wire, and
// [Rehearse] plays one into this project's own stack.
package replay

import (
	"cmp"
	"slices"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

// Script is one captured connection. Playing does not change it.
type Script struct {
	Conn *follow.Connection
	// Err says why it cannot be replayed, if it cannot.
	Err error

	// messages are in the order that they began, without the ready-to-receive exchange. Their MSNs
	// are as if that had taken none.
	messages []*message
	// rtr is the ready-to-receive message that the initiator sent, if any.
	rtr llp.RTR
	// terminate is the first Terminate, and culprit the message that it blames. Either may be nil.
	terminate, culprit *message
}

// message is a whole message, under the header of its lowest segment.
type message struct {
	peer.Segment
	follow.Ref
	summary string
	// parts are its segments in the order that they were sent.
	parts      []part
	unfinished bool
	// after is how many of the capture's messages had ended when it began, and ended its own
	// place among those, from 1.
	after, ended int
	// request is what a response answers, and response the reverse.
	request, response *message
	// code is that of a Terminate, as its sender meant it.
	code rule.Code
}

// part is a segment, whose payload starts at position at of its message's.
type part struct {
	header   ddp.Header
	at, size int
	badCRC   bool
}

// inOrder puts the payload, which is in the order of the parts, into that of their offsets.
func (m *message) inOrder() {
	var filled []*part
	for i := range m.parts {
		if m.parts[i].size > 0 {
			filled = append(filled, &m.parts[i])
		}
	}
	if byOffset := func(a, b *part) int { return cmp.Compare(a.header.Offset, b.header.Offset) }; !slices.IsSortedFunc(filled, byOffset) {
		slices.SortStableFunc(filled, byOffset)
		var payload []byte
		for _, p := range filled {
			p.at, payload = len(payload), append(payload, m.Payload[p.at:][:p.size]...)
		}
		m.Payload = payload
	}
	m.Header = append(filled, &m.parts[0])[0].header
	m.Last = true
}

// silent reports whether a message has no effect, so that a stack may send it or not (RFC 5041 5.2).
func silent(s peer.Segment) bool { return s.Op() == rdmap.OpWrite && s.Tagged && len(s.Payload) == 0 }

// asRTR tells which ready-to-receive message a segment would be, if any (RFC 6581 5).
func asRTR(s peer.Segment) llp.RTR {
	var read rdmap.ReadRequest
	switch {
	case silent(s):
		return llp.RTRWrite
	case s.Op() == rdmap.OpSend && len(s.Payload) == 0:
		return llp.RTRSend
	case s.Op() == rdmap.OpReadRequest && read.Parse(s.Payload) && read.Size == 0:
		return llp.RTRRead
	}
	return 0
}

// msnsTaken is how many MSNs of a queue a side's ready-to-receive message uses up.
func msnsTaken(rtr llp.RTR, from follow.Side, h *ddp.Header) uint32 {
	if from == follow.Initiator && !h.Tagged &&
		(rtr == llp.RTRSend && h.Queue == rdmap.QueueSend || rtr == llp.RTRRead && h.Queue == rdmap.QueueRequest) {
		return 1
	}
	return 0
}

// stripRTR takes out the ready-to-receive exchange, which each connection negotiates anew.
func (s *Script) stripRTR() {
	first := s.firstOf(follow.Initiator)
	if first == nil || first == s.culprit || !peerToPeer(s.frame(follow.Initiator), s.frame(follow.Responder)) {
		return
	}
	if s.rtr = asRTR(first.Segment); s.rtr == 0 {
		return
	}
	s.messages = slices.DeleteFunc(s.messages, func(m *message) bool { return m == first || m == first.response })
	for _, m := range s.messages {
		m.MSN -= msnsTaken(s.rtr, m.From, &m.Header)
	}
}

func (s *Script) firstOf(from follow.Side) *message {
	if at := slices.IndexFunc(s.messages, func(m *message) bool { return m.From == from }); at >= 0 {
		return s.messages[at]
	}
	return nil
}

func peerToPeer(request, reply mpa.Frame) bool {
	return request.Terms != nil && reply.Terms != nil && request.Terms.PeerToPeer && reply.Terms.PeerToPeer
}

// frame gives a side's start-up message as the MPA frame that says the same.
func (s *Script) frame(from follow.Side) mpa.Frame {
	startup := s.Conn.Sides[from].Startup
	frame := startup.MPA
	if frame.Kind, frame.Reject = mpa.Kind(from), startup.Reject; startup.Function != 0 {
		if frame.Revision, frame.CRC = 1, true; frame.Terms != nil {
			frame.Revision = 2
		}
	}
	return frame
}

// doomed reports whether a message may have been overtaken by the end of the connection.
func (s *Script) doomed(m *message) bool {
	return m != s.terminate && (s.terminate != nil && m.ended > s.terminate.after && m != s.culprit ||
		s.culprit != nil && m.Number > s.culprit.Number)
}
