package dissect

import (
	"fmt"
	"strconv"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/capture"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/text"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

// phrases is a list that prints with commas.
type phrases []byte

// say adds a phrase that is made of words. The summary of each message uses it, as add is slow.
func (p *phrases) say(words ...string) {
	if len(*p) > 0 {
		*p = append(*p, ", "...)
	}
	for _, word := range words {
		*p = append(*p, word...)
	}
}

func (p *phrases) add(format string, args ...any) { p.say(fmt.Sprintf(format, args...)) }

func (p *phrases) addIf(condition bool, phrase string) {
	if condition {
		p.say(phrase)
	}
}

func (p *phrases) String() string { return string(*p) }

// StartupSummary says in one line what a start-up frame asks for or grants, without its name.
func StartupSummary(s *follow.Startup) string {
	var p phrases
	p.addIf(s.Reject, "rejected")
	if s.Conn.Transport == capture.TCP && s.Err == nil {
		p.add("revision %d", s.MPA.Revision)
		p.addIf(s.MPA.CRC, "CRC")
		p.addIf(s.MPA.Markers, "markers")
	}
	if t := s.MPA.Terms; t != nil {
		p.add("IRD %s, ORD %s", depth(uint64(t.IRD)), depth(uint64(t.ORD)))
		p.addIf(t.PeerToPeer, "peer-to-peer with "+t.RTR.String())
	}
	p.addIf(s.Err != nil, "malformed")
	p.addIf(len(s.MPA.PrivateData) > 0, "private data "+PrivateData(s))
	return p.String()
}

// PrivateData says what a frame's private data means, or else how it begins.
func PrivateData(s *follow.Startup) string {
	if protocol := Protocol(s); protocol != nil {
		return "of " + protocol.Name + ": " + protocol.Summary
	}
	size := len(s.MPA.PrivateData) + len(s.Raw) - s.Captured
	return "of " + text.Count(size, "byte") + ": " + Preview(s.MPA.PrivateData, size)
}

// MessageSummary says in one line what a message holds, without its name.
func MessageSummary(m *follow.Message) string {
	p := make(phrases, 0, 128)
	if !p.body(m) {
		p.payload(m)
	}
	if m.Request != nil {
		p.say("answers frame ", strconv.Itoa(m.Request.Frame))
	}
	if m.Count > 1 {
		p.say(text.Count(m.Count, "segment"))
	}
	p.addIf(m.Partial, "partly missing from the capture")
	p.addIf(m.Unfinished, "unfinished")
	return p.String()
}

// body describes a message that RDMAP itself reads, if it is legible.
func (p *phrases) body(m *follow.Message) bool {
	var (
		read     rdmap.ReadRequest
		request  rdmap.AtomicRequest
		response rdmap.AtomicResponse
	)
	switch head := m.Head(); {
	case m.Op == rdmap.OpReadRequest && read.Parse(head):
		p.say(text.Count(read.Size, "byte"), " from ", place(read.SourceSTag, read.SourceOffset), " into ", place(read.SinkSTag, read.SinkOffset))
	case m.Op == rdmap.OpAtomicRequest && request.Parse(head):
		p.add("%v of %#x on %s", request.Op, request.Data, place(request.STag, request.Offset))
		p.addIf(request.Op == rdmap.CmpSwap, fmt.Sprintf("if it is %#x", request.Compare))
	case m.Op == rdmap.OpAtomicResponse && response.Parse(head):
		p.add("original value %#x", response.Original)
	case m.Op.Immediate() && len(head) == rdmap.ImmediateSize:
		p.add("%#x", head)
	case m.Terminate != nil:
		p.say(terminateSummary(m))
	default:
		return false
	}
	return true
}

func (p *phrases) payload(m *follow.Message) {
	if h := &m.Header; h.Tagged {
		p.say(text.Count(m.Size, "byte"), " to ", place(h.STag, m.Low))
	} else {
		p.say(text.Count(m.Size, "byte"), ", MSN ", strconv.FormatUint(uint64(h.MSN), 10))
		if m.Op.Invalidates() {
			p.say("invalidates STag ", ddp.STag(h.ULPWord).String())
		}
	}
	if len(m.Head()) > 0 {
		p.say(Preview(m.Head(), int(min(m.Size, 1<<30))))
	}
}

func place(stag ddp.STag, offset uint64) string {
	return "STag " + stag.String() + " at 0x" + strconv.FormatUint(offset, 16)
}

// CauseOf is [Cause] for a whole Terminate, whose other fields can tell more than its code.
func CauseOf(t *rdmap.Terminate) string {
	var h ddp.Header
	enclosed, cause := h.Parse(t.DDPHeader), Cause(t.Code)
	switch {
	case t.Code != rule.NoBuffer.Code:
	case enclosed && h.Queue == rdmap.QueueRequest:
		cause = "more Reads than the Read depth allows"
	case t.SiwLayout:
		cause += ", or it was too short"
	}
	return cause
}

func terminateSummary(m *follow.Message) string {
	var h ddp.Header
	t := m.Terminate
	enclosed, p := h.Parse(t.DDPHeader), phrases(fmt.Sprintf("%v (%s)", t.Code, CauseOf(t)))
	p.addIf(t.SiwLayout, "in siw's layout")
	if op, _ := rdmap.ParseControl(h.ULP); m.Cause != nil {
		p.add("caused by the %v in frame %d", m.Cause.Op, m.Cause.Frame)
	} else if enclosed {
		p.add("caused by an earlier %v", op)
	}
	return p.String()
}

// Ends names a connection's addresses, the initiator's first.
func Ends(c *follow.Connection) string {
	ends := fmt.Sprintf("%v -> %v", c.Sides[follow.Initiator].Address, c.Sides[follow.Responder].Address)
	if c.Transport != capture.TCP {
		ends += fmt.Sprintf(" over %v, stream %d", c.Transport, c.Stream)
	}
	if c.RolesAssumed {
		ends += " (roles assumed)"
	}
	return ends
}

// Negotiated says what the start-up exchange settled.
func Negotiated(c *follow.Connection) string {
	initiator, responder := &c.Sides[follow.Initiator], &c.Sides[follow.Responder]
	request, reply := initiator.Startup, responder.Startup
	var p phrases
	switch {
	case reply == nil && !responder.Blind && initiator.Segments+responder.Segments == 0:
		return "nothing: there was no answer"
	case c.Rejected():
		return "nothing: the responder refused"
	case request == nil || reply == nil || request.Err != nil || reply.Err != nil:
		p.add("unknown")
		p.addIf(initiator.Format.CRC || responder.Format.CRC, "CRCs seen")
		p.addIf(initiator.Format.Markers || responder.Format.Markers, "markers seen")
		return p.String()
	case c.Transport == capture.TCP:
		p.add("MPA revision %d", reply.MPA.Revision)
		p.say(map[bool]string{true: "CRC", false: "no CRC"}[request.MPA.CRC || reply.MPA.CRC])
		p.say(map[[2]bool]string{
			{false, false}: "no markers", {true, true}: "markers both ways",
			{true, false}: "markers from the responder", {false, true}: "markers from the initiator",
		}[[2]bool{request.MPA.Markers, reply.MPA.Markers}])
	default:
		p.add("DDP over SCTP")
	}
	if t := reply.MPA.Terms; t != nil {
		p.add("responder's IRD %s and ORD %s", depth(uint64(t.IRD)), depth(uint64(t.ORD)))
		p.addIf(t.PeerToPeer, fmt.Sprintf("peer-to-peer with %v as ready-to-receive", t.RTR))
		p.addIf(!t.PeerToPeer, "client-server")
	}
	p.addIf(initiator.Preamble+responder.Preamble > 0, "after plain socket traffic")
	return p.String()
}

// Ending says how a connection ended.
func Ending(c *follow.Connection) string {
	first, second := &c.Sides[c.FirstCloser], &c.Sides[c.FirstCloser.Peer()]
	switch m, reply := c.Terminate, c.Sides[follow.Responder].Startup; {
	case c.Rejected() && len(reply.MPA.PrivateData) > 0:
		return fmt.Sprintf("rejected by the responder in frame %d, with private data %s", reply.Frame, PrivateData(reply))
	case c.Rejected():
		return fmt.Sprintf("rejected by the responder in frame %d", reply.Frame)
	case m != nil && m.Terminate != nil:
		return fmt.Sprintf("terminated by the %v in frame %d: %s", m.From, m.Frame, terminateSummary(m))
	case m != nil:
		return fmt.Sprintf("terminated by the %v in frame %d, for a cause that cannot be read", m.From, m.Frame)
	case first.Closed && second.Reset:
		return fmt.Sprintf("closed by the %v, then reset by the %v", c.FirstCloser, c.FirstCloser.Peer())
	case first.Closed:
		return fmt.Sprintf("closed by the %v", c.FirstCloser)
	case first.Reset:
		return fmt.Sprintf("reset by the %v", c.FirstCloser)
	}
	return "still open when the capture ends"
}
