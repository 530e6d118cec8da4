package follow

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/iwarp/iwarp/internal/capture"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/sctpadapt"
)

// Side is one end of a connection.
type Side uint8

// The initiator sends the MPA Request or the Session Initiate.
const (
	Initiator Side = iota
	Responder
)

// Peer is the other side.
func (s Side) Peer() Side { return s ^ 1 }

// String gives "initiator" or "responder".
func (s Side) String() string { return [...]string{"initiator", "responder"}[s] }

// Connection is one DDP stream: a TCP connection that carries MPA, or one session on an SCTP
// stream. Its fields say what is known so far.
type Connection struct {
	// Number counts the capture's connections from 1.
	Number    int
	Transport capture.Transport
	// Stream is the SCTP stream identifier.
	Stream uint16
	// RolesAssumed tells that the capture shows no start, so that the sides are a guess.
	RolesAssumed bool
	// Sides is indexed by [Side].
	Sides [2]Half
	// Terminate is the first Terminate message of either side, or nil.
	Terminate *Message
	// FirstCloser is the side that closed or reset first, if either has.
	FirstCloser Side
	// Over is set once nothing is to come but unfinished messages, and then Close.
	Over bool

	follower *Follower
	// assembly is dropped when the connection closes.
	assembly *assembly
}

// Half is what one side has sent.
type Half struct {
	Address netip.AddrPort
	// Startup is its Request or Reply, or nil.
	Startup *Startup
	// Format is how it frames its FPDUs, as negotiated or else as they look.
	Format mpa.Format
	// MSS is the largest TCP segment that it takes, or 0 if the capture does not say.
	MSS int
	// Preamble counts the bytes of plain socket traffic before its start-up frame.
	Preamble int64
	// Messages counts by opcode the messages whose last segment was seen, and Bytes their payload.
	Messages [16]int
	Bytes    uint64
	Segments int
	// Blind tells that the capture may lack segments of this side.
	Blind bool
	// Damaged is a frame of this side that had to be used despite a wrong checksum, or 0. What
	// comes behind it proves nothing.
	Damaged int
	// Closed and Reset tell that it has ended its half gracefully, or abruptly.
	Closed, Reset bool
}

// Blind reports whether the capture may lack segments of either side.
func (c *Connection) Blind() bool { return c.Sides[Initiator].Blind || c.Sides[Responder].Blind }

// Rejected reports whether the responder refused the connection.
func (c *Connection) Rejected() bool {
	reply := c.Sides[Responder].Startup
	return reply != nil && reply.Reject
}

// Startup is an MPA Request or Reply, or an SCTP session control message.
type Startup struct {
	Conn *Connection
	From Side
	Origin
	// MPA is the frame. For SCTP it is the equivalent one, with revision 0.
	MPA mpa.Frame
	// Reject is set in an answer that refuses the connection.
	Reject bool
	// Function and SSN are those of an SCTP message. Function is 0 for MPA.
	Function sctpadapt.Function
	SSN      uint16
	// Err is the rule that the codec found broken, if any. The frame may then be incomplete.
	Err error
}

// Name is the message's name in the RFC.
func (s *Startup) Name() string {
	if s.Conn.Transport != capture.TCP {
		return s.Function.String()
	}
	return "MPA " + s.MPA.Kind.String()
}

// Origin is where in the capture a start-up frame or a segment lies.
type Origin struct {
	// Frame and Time are those of the packet that holds its last recorded byte, which is where
	// Wireshark shows it.
	Frame int
	Time  time.Time
	// Raw is the frame, the FPDU or the chunk's payload as it was sent. Only the first Captured
	// bytes are sure to be real; any that the capture lacks are zero.
	Raw      []byte
	Captured int
	// Pieces are the parts of Raw, in order.
	Pieces []Piece
}

// Whole reports whether the capture holds every byte.
func (o *Origin) Whole() bool { return o.Captured == len(o.Raw) }

// Piece is the part of something that travelled in one TCP segment or SCTP chunk.
type Piece struct {
	// Frame is 0 for a gap in the capture.
	Frame int
	Time  time.Time
	// Offset and Size place it among the Total bytes of the TCP payload or the SCTP packet.
	Offset, Size, Total int
}

// NoticeKind is what a [Notice] is about.
type NoticeKind uint8

// The kinds. The first six are defects of the capture.
const (
	// MidStream: the side's start-up frame is not in the capture.
	MidStream NoticeKind = iota
	// OneDirection: no packet of the side is in the capture.
	OneDirection
	// Gap: bytes or chunks of the side are missing.
	Gap
	// Snapped: the snap length cut a segment or frame.
	Snapped
	// Reframed: FPDU boundaries were found again, and how.
	Reframed
	// Damaged: a packet has a wrong checksum, and was used for want of another copy.
	Damaged
	// Breach: the side broke Rule in a way that shows in no segment or start-up frame.
	Breach
	// Closed and Reset: the side ended its half.
	Closed
	Reset
)

// Notice is anything else that is worth knowing about a connection.
type Notice struct {
	Kind  NoticeKind
	Conn  *Connection
	From  Side
	Frame int
	Time  time.Time
	Text  string
	// Rule is that of a Breach. Doubt, if not empty, says why the capture does not prove it.
	Rule  *rule.Rule
	Doubt string
}

func (f *Follower) open(c *Connection) *Connection {
	f.connections++
	c.Number, c.follower, c.assembly = f.connections, f, new(assembly)
	tell(f, func(o *Observer) func(*Connection) { return o.Open }, c)
	return c
}

func (c *Connection) close() {
	c.Over = true
	c.abandon(Initiator)
	c.abandon(Responder)
	tell(c.follower, func(o *Observer) func(*Connection) { return o.Close }, c)
	c.assembly = nil
}

func (c *Connection) startup(s *Startup) {
	s.Conn = c
	if half := &c.Sides[s.From]; half.Startup == nil && s.Function != sctpadapt.Terminate {
		half.Startup = s
	}
	tell(c.follower, func(o *Observer) func(*Startup) { return o.Startup }, s)
}

// moment is a packet's place in the capture.
type moment struct {
	frame int
	time  time.Time
}

func (c *Connection) notice(kind NoticeKind, from Side, at moment, format string, args ...any) {
	c.announce(Notice{Kind: kind, From: from, Text: fmt.Sprintf(format, args...)}, at)
}

func (c *Connection) breach(r *rule.Rule, from Side, at moment, format string, args ...any) {
	c.announce(Notice{Kind: Breach, From: from, Rule: r, Text: fmt.Sprintf(format, args...)}, at)
}

func (c *Connection) announce(n Notice, at moment) {
	n.Conn, n.Frame, n.Time = c, at.frame, at.time
	tell(c.follower, func(o *Observer) func(Notice) { return o.Notice }, n)
}

// end notes that a side has closed or reset its half. how names the packet.
func (c *Connection) end(kind NoticeKind, from Side, at moment, how string) {
	half, peer := &c.Sides[from], &c.Sides[from.Peer()]
	if half.Reset || half.Closed && kind == Closed {
		return
	}
	if !half.Closed && !peer.Closed && !peer.Reset {
		c.FirstCloser = from
	}
	half.Closed, half.Reset = half.Closed || kind == Closed, kind == Reset
	c.notice(kind, from, at, "%s", how)
}
