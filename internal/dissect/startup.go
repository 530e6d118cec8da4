package dissect

import (
	"fmt"
	"strconv"

	"github.com/iwarp/iwarp/internal/capture"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/sctpadapt"
)

const keySize = 16

var (
	key = spec{
		layer: MPA, name: "Key", section: "RFC 5044 7.1.1",
		purpose: "This fixed text shows that the sender speaks MPA, and whether it is the initiator or the responder.",
	}
	frameHeader = []spec{
		{MPA, "Markers (M)", "RFC 5044 7.1.1", 1, 0x80, flag("none wanted", "wanted"), "It asks the other end to put a marker at every 512th byte of what that end sends."},
		{MPA, "CRC (C)", "RFC 5044 7.1.1", 1, 0x40, flag("not wanted", "wanted"), "If either end sets it, both protect every FPDU with a CRC."},
		{MPA, "Reject (R)", "RFC 5044 7.1.1", 1, 0x20, flag("no", "rejected"), "In a Reply it refuses the connection; in a Request it is always 0."},
		{MPA, "Enhanced (S)", "RFC 6581 6", 1, 0x10, flag("no", "yes"), "It says that the private data opens with Read depths and the connection model."},
		{MPA, "Reserved", "RFC 5044 7.1.1", 1, 0x0f, decimal, reservedPurpose},
		{MPA, "Revision", "RFC 5044 7.1.1", 1, 0, decimal, "Revision 1 is the original MPA, and revision 2 can negotiate more."},
		{MPA, "Private data length", "RFC 5044 7.1.1", 2, 0, decimal, "It counts the bytes that follow in this frame, at most 512."},
	}
	terms = []spec{
		{MPA, "Peer-to-peer (A)", "RFC 6581 9.2", 2, 0x8000, flag("client-server", "peer-to-peer"), "With it, the initiator opens with a ready-to-receive message, after which either end may send first."},
		{MPA, "Send as ready-to-receive (B)", "RFC 6581 9.2", 2, 0x4000, flag("no", "yes"), "It offers or picks a zero-length Send as the ready-to-receive message."},
		{MPA, "IRD", "RFC 6581 9.1", 2, 0x3fff, depth, "The inbound Read depth is how many Reads and atomic operations the sender can serve at once."},
		{MPA, "Write as ready-to-receive (C)", "RFC 6581 9.2", 2, 0x8000, flag("no", "yes"), "It offers or picks a zero-length Write as the ready-to-receive message."},
		{MPA, "Read as ready-to-receive (D)", "RFC 6581 9.2", 2, 0x4000, flag("no", "yes"), "It offers or picks a zero-length Read as the ready-to-receive message."},
		{MPA, "ORD", "RFC 6581 9.1", 2, 0x3fff, depth, "The outbound Read depth is how many Reads and atomic operations the sender wants to have in flight."},
	}
	privateData = spec{
		layer: Data, name: "Private data", section: "RFC 5044 7.1.4",
		purpose: "The application passes these bytes to its peer before either commits to the connection.",
	}
	ssn      = spec{SCTP, "DDP-SSN", "RFC 5043 5.2.1", 2, 0, decimal, "It counts the session's chunks, so that the receiver can restore the order that SCTP does not keep."}
	function = spec{
		SCTP, "Function code", "RFC 5043 5.2.3", 2, 0,
		func(v uint64) string { return fmt.Sprintf("%d (%v)", v, sctpadapt.Function(v)) },
		"It says whether the message asks for a session, accepts or refuses one, or ends it.",
	}
)

const reservedPurpose = "These bits are kept for later use: the sender clears them, and the receiver ignores them."

func depth(v uint64) string {
	if v == llp.Unnegotiated {
		return "left to the application"
	}
	return decimal(v)
}

// Startup gives the fields of s.Raw.
func Startup(s *follow.Startup) []Field {
	c := newCursor(s.Raw[:s.Captured], len(s.Raw))
	protocol := Protocol(s)
	if s.Conn.Transport == capture.TCP {
		c.within(c.left(), func() { c.frame(protocol) })
	} else {
		c.within(c.left(), func() { c.control(protocol) })
	}
	return c.fields
}

// Frame gives the fields of an MPA Request or Reply, which may be cut short or malformed.
func Frame(raw []byte) []Field {
	c := newCursor(raw, len(raw))
	var protocol *ULP
	for _, kind := range []mpa.Kind{mpa.Request, mpa.Reply} {
		if frame, _, err := mpa.ParseFrame(raw, kind); err == nil {
			protocol = recognise(&frame, false)
		}
	}
	c.within(len(raw), func() { c.frame(protocol) })
	return c.fields
}

// Control gives the fields of the payload of an SCTP chunk that holds a session control message.
func Control(raw []byte) []Field {
	c := newCursor(raw, len(raw))
	c.within(len(raw), func() { c.control(nil) })
	return c.fields
}

func (c *cursor) frame(protocol *ULP) {
	header := c.rest()
	if len(header) < keySize {
		return
	}
	c.add(&key, keySize, strconv.QuoteToASCII(string(header[:keySize])))
	if !c.read(frameHeader...) {
		return
	}
	if enhanced := header[keySize]&0x10 != 0 && header[keySize+1] >= 2; !enhanced || c.read(terms...) {
		c.privateData(protocol)
	}
}

func (c *cursor) control(protocol *ULP) {
	control, _ := sctpadapt.ParseControl(c.rest())
	c.layer = SCTP
	ok := c.read(ssn, function) && (!control.Function.Enhanced() || c.read(terms...))
	if c.layer = ""; ok {
		c.privateData(protocol)
	}
}

func (c *cursor) privateData(protocol *ULP) {
	if protocol != nil {
		c.bytes(privateData, protocol.offset)
		c.read(protocol.specs...)
	}
	c.bytes(privateData, c.left())
}
