package report

import (
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/sctpadapt"
)

// The classes of rows, by which the page filters them.
const (
	classStartup   = "startup"
	classSend      = "send"
	classWrite     = "write"
	classRead      = "read"
	classAtomic    = "atomic"
	classTerminate = "terminate"
	classClose     = "close"
	classCapture   = "capture"
	classOther     = "other"
)

const (
	nameCapture  = "Note on the capture"
	nameHeadless = "Segment without a whole header"
)

func classOf(op rdmap.Opcode) string {
	switch op {
	case rdmap.OpWrite:
		return classWrite
	case rdmap.OpReadRequest, rdmap.OpReadResponse:
		return classRead
	case rdmap.OpAtomicRequest, rdmap.OpAtomicResponse:
		return classAtomic
	case rdmap.OpTerminate:
		return classTerminate
	}
	if op.Defined() {
		return classSend
	}
	return classOther
}

func aside(m *follow.Message) string {
	reply := m.Conn.Sides[follow.Responder].Startup
	peerToPeer := reply != nil && reply.MPA.Terms != nil && reply.MPA.Terms.PeerToPeer
	var read rdmap.ReadRequest
	empty := m.Size == 0 || m.Op == rdmap.OpReadRequest && read.Parse(m.Head()) && read.Size == 0
	switch {
	case empty && peerToPeer && m.From == follow.Initiator && m.Conn.Sides[m.From].Segments == 1:
		return "This empty one is the ready-to-receive message, which tells the responder that it may now send."
	case m.Op.Invalidates():
		return "This one also revokes one of the receiver's STags."
	case m.Op.Solicited():
		return "This one also asks to wake the receiver."
	}
	return ""
}

// about says what rows are for, by their name or else their class.
var about = map[string]string{
	classStartup: "Before any RDMA, the initiator asks for a connection and the responder answers. Both can add private data for the other's application.",
	classSend:    "A Send goes into the next buffer that the receiving application has posted, and that application is told.",
	classWrite:   "A Write goes straight into memory that the receiver has registered and named with an STag. The receiving application is not told.",
	classTerminate: "A Terminate says that its sender has met an error, and which. iWARP does not retry: " +
		"the connection is over, and all work still queued on it fails.",
	classClose:   "The sender ends its half of the connection.",
	classCapture: "This is about the recording, and no fault of either end.",
	classOther:   "RDMAP defines no such message.",

	rdmap.OpReadRequest.String():        "A Read Request asks for bytes from the receiver's registered memory. Its RNIC answers without involving the application.",
	rdmap.OpReadResponse.String():       "A Read Response carries the bytes that a Read Request asked for, straight into the requester's memory.",
	rdmap.OpAtomicRequest.String():      "An Atomic Request has the receiver's RNIC change a 64-bit word in one indivisible step.",
	rdmap.OpAtomicResponse.String():     "An Atomic Response returns the word as it was before the change.",
	rdmap.OpImmediate.String():          aboutImmediate,
	rdmap.OpImmediateSolicited.String(): aboutImmediate,
	sctpadapt.Terminate.String():        "The sender ends its half of the session. Unlike RDMAP's Terminate, this is no error.",
	nameHeadless:                        "The segment is too short for a DDP header, or the capture lacks that.",
}

const aboutImmediate = "Immediate Data uses up a posted receive, and hands the receiving application eight bytes."
