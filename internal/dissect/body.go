package dissect

import (
	"fmt"
	"slices"

	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

var immediate = []spec{
	{RDMAP, "Immediate data", "RFC 7306 6.2", 8, 0, hex64, "The receiver gets these bytes in a completion, most often as the sign that a Write before them has been placed."},
}

var bodies = map[rdmap.Opcode][]spec{
	rdmap.OpReadRequest: {
		{RDMAP, "Sink STag", "RFC 5040 4.4", 4, 0, hex32, "It names the requester's region, into which the Read Response is to be placed."},
		{RDMAP, "Sink offset", "RFC 5040 4.4", 8, 0, hex64, "It says where in the requester's region the response is to start."},
		{RDMAP, "Read size", "RFC 5040 4.4", 4, 0, decimal, "It is how many bytes to read."},
		{RDMAP, "Source STag", "RFC 5040 4.4", 4, 0, hex32, "It names the region of the request's receiver that is to be read."},
		{RDMAP, "Source offset", "RFC 5040 4.4", 8, 0, hex64, "It says where in that region to start reading."},
	},
	rdmap.OpImmediate:          immediate,
	rdmap.OpImmediateSolicited: immediate,
	rdmap.OpAtomicRequest: {
		{RDMAP, "Reserved", "RFC 7306 5.2.1", 4, 0xfffffff0, decimal, reservedPurpose},
		{RDMAP, "Atomic operation", "RFC 7306 5.2.1", 4, 0x0f, atomicOp, "FetchAdd adds to a 64-bit word, and CmpSwap replaces the word if it has a given value."},
		{RDMAP, "Request identifier", "RFC 7306 5.2.1", 4, 0, decimal, "The response repeats this number, which ties the two together."},
		{RDMAP, "Remote STag", "RFC 7306 5.2.1", 4, 0, hex32, "It names the receiver's region that holds the word."},
		{RDMAP, "Remote offset", "RFC 7306 5.2.1", 8, 0, hex64, "It says where in that region the word is, at an address that is a multiple of 8."},
		{RDMAP, "Add or swap data", "RFC 7306 5.2.1", 8, 0, hex64, "It is the value to add, or to put in the word's place."},
		{RDMAP, "Add or swap mask", "RFC 7306 5.1", 8, 0, hex64, "In a FetchAdd it marks the bits where a carry stops; in a CmpSwap, the bits to replace."},
		{RDMAP, "Compare data", "RFC 7306 5.2.1", 8, 0, hex64, "A CmpSwap takes effect only if the word has this value."},
		{RDMAP, "Compare mask", "RFC 7306 5.1.2", 8, 0, hex64, "It marks the bits that a CmpSwap compares."},
	},
	rdmap.OpAtomicResponse: {
		{RDMAP, "Original request identifier", "RFC 7306 5.2.2", 4, 0, decimal, "It repeats the number of the request that this answers."},
		{RDMAP, "Original value", "RFC 7306 5.2.2", 8, 0, hex64, "It is the word as it was before the operation."},
	},
}

func atomicOp(v uint64) string { return fmt.Sprintf("%d (%v)", v, rdmap.AtomicOp(v)) }

var (
	terminateLayer  = spec{RDMAP, "Layer", "RFC 5040 4.8", 1, 0xf0, decimal, "It names the layer that found the error: 0 is RDMAP, 1 is DDP and 2 is MPA or SCTP."}
	terminateType   = spec{RDMAP, "Error type", "RFC 5040 4.8", 1, 0x0f, decimal, "It gives the class of the error within that layer."}
	terminateNumber = spec{RDMAP, "Error code", "RFC 5040 4.8", 1, 0, nil, "Together with the layer and the type, it says exactly what went wrong."}
	terminateFlags  = []spec{
		{RDMAP, "Length valid (M)", "RFC 5040 4.8", 2, 0x8000, flag("no", "yes"), "It says that the length of the segment at fault is given."},
		{RDMAP, "DDP header enclosed (D)", "RFC 5040 4.8", 2, 0x4000, flag("no", "yes"), "It says that the header of the segment at fault follows."},
		{RDMAP, "RDMAP header enclosed (R)", "RFC 5040 4.8", 2, 0x2000, flag("no", "yes"), "It says that the Read Request at fault follows."},
		{RDMAP, "Reserved", "RFC 5040 4.8", 2, 0x1fff, decimal, reservedPurpose},
	}
	faultyLength = spec{RDMAP, "Segment length", "RFC 5040 4.8", 2, 0, decimal, "It is the length of the segment at fault, which helps its sender to find it."}
)

// Terminate gives the fields of the body of a Terminate.
func Terminate(raw []byte) []Field {
	c := newCursor(raw, len(raw))
	c.within(len(raw), func() { c.terminate(false) })
	return c.fields
}

// terminate shows the fields where the RFC has them, and says what they mean if siw sent them.
func (c *cursor) terminate(siw bool) {
	t, _ := rdmap.ParseTerminate(c.rest(), false)
	if siw && !t.SiwLayout {
		t, _ = rdmap.ParseTerminate(c.rest(), true)
	}
	number := terminateNumber
	number.show = func(v uint64) string {
		if t.SiwLayout {
			return fmt.Sprintf("%d (in siw's layout, which means %v: %s)", v, t.Code, Cause(t.Code))
		}
		return fmt.Sprintf("%d (%v: %s)", v, t.Code, Cause(t.Code))
	}
	if !c.read(slices.Concat([]spec{terminateLayer, terminateType, number}, terminateFlags)...) {
		return
	}
	if t.HasLength || t.DDPHeader != nil {
		c.read(faultyLength)
	}
	if c.prefix = "At fault: "; t.DDPHeader != nil {
		c.header()
	}
	if t.RDMAPHeader != nil {
		c.read(bodies[rdmap.OpReadRequest]...)
	}
	c.prefix = ""
}

// Cause names a Terminate code from an onlooker's point of view.
func Cause(code rule.Code) string {
	if code.Layer == rule.LayerRDMAP && code.Type == 0 {
		return "a failure of the sender's own"
	}
	if cause, ok := causes[[3]uint8{code.Layer, code.Type, code.Number}]; ok {
		return cause
	}
	return "a cause that no RFC defines"
}

var causes = map[[3]uint8]string{
	{0, 1, 0}:    "unknown STag",
	{0, 1, 1}:    "range outside the region",
	{0, 1, 2}:    "the region does not grant that access",
	{0, 1, 3}:    "STag of another connection",
	{0, 1, 4}:    "range wraps around 2^64",
	{0, 1, 9}:    "the STag cannot be invalidated",
	{0, 1, 0xff}: "unspecified protection error",
	{0, 2, 5}:    "wrong RDMAP version",
	{0, 2, 6}:    "unexpected opcode",
	{0, 2, 7}:    "a request that cannot be carried out on this connection",
	{0, 2, 8}:    "a failure of all the sender's connections",
	{0, 2, 9}:    "the STag cannot be invalidated",
	{0, 2, 0xff}: "unspecified operation error",
	{1, 0, 0}:    "a failure of the sender's DDP layer",
	{1, 1, 0}:    "unknown or unwritable STag",
	{1, 1, 1}:    "placement outside the region",
	{1, 1, 2}:    "STag of another connection",
	{1, 1, 3}:    "range wraps around 2^64",
	{1, 1, 4}:    "wrong DDP version",
	{1, 2, 1}:    "unknown queue number",
	{1, 2, 2}:    "no receive was posted",
	{1, 2, 3}:    "message sequence number out of range",
	{1, 2, 4}:    "invalid message offset",
	{1, 2, 5}:    "message longer than the posted receive",
	{1, 2, 6}:    "wrong DDP version",
	{2, 0, 1}:    "TCP connection closed or lost",
	{2, 0, 2}:    "wrong CRC",
	{2, 0, 3}:    "markers and lengths disagree",
	{2, 0, 4}:    "invalid MPA Request or Reply",
	{2, 0, 5}:    "a failure of the sender's own during start-up",
	{2, 0, 6}:    "inbound Read depth too small",
	{2, 0, 7}:    "no ready-to-receive message in common",
}
