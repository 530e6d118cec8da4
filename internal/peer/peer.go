// Package peer is an iWARP end that does only what a script tells it, right or wrong.
//
// A [Link] moves DDP segments; [MPA] is the one for TCP and [SCTP] the other, and both also send
// any bytes. An [Address] dials or listens for either, and gives a [Wire], whose start-up is the
// same on both. A [Peer] on top builds messages, whose fields the script may spoil before it
// posts them, and reads back whole messages or the way in which the connection ended.
package peer

import (
	"time"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

// Link carries DDP segments once the start-up is over. Its calls block. One goroutine may write
// while another reads.
type Link interface {
	// WriteSegments sends the segments as they are, together if the transport allows.
	WriteSegments(segments ...[]byte) error
	// ReadSegment gives the next segment in the sender's order, for the caller to keep. Its error
	// is io.EOF after a graceful close, os.ErrDeadlineExceeded after silence, and a *rule.Error
	// for bad framing. Any other counts as a reset.
	ReadSegment() ([]byte, error)
	// MaxSegment is the size of the largest segment that a well-behaved end would send.
	MaxSegment() int
	SetReadDeadline(t time.Time) error
	SetWriteDeadline(t time.Time) error
	// CloseWrite ends the sending half gracefully.
	CloseWrite() error
	// Close ends the link, with a reset if abort is set.
	Close(abort bool) error
}

// Peer sends and reads RDMAP messages. It answers nothing by itself.
type Peer struct {
	Link Link
	// Timeout limits each Post, and is how long Next waits before it reports silence.
	Timeout time.Duration

	lastMSN map[uint32]uint32
	partial map[assembly]*Message
}

// New starts a peer on a link whose start-up is over.
func New(link Link, timeout time.Duration) *Peer {
	return &Peer{Link: link, Timeout: timeout, lastMSN: map[uint32]uint32{}, partial: map[assembly]*Message{}}
}

// Post sends the segments exactly as they are.
func (p *Peer) Post(segments ...Segment) error {
	encoded := make([][]byte, len(segments))
	for i, s := range segments {
		encoded[i] = s.Bytes()
	}
	return p.PostBytes(encoded...)
}

// PostBytes sends encoded segments, which need not have so much as a header.
func (p *Peer) PostBytes(segments ...[]byte) error {
	_ = p.Link.SetWriteDeadline(time.Now().Add(p.Timeout)) // the write reports a broken link
	return p.Link.WriteSegments(segments...)
}

// PostMessages sends messages, each cut into segments that suit the link.
func (p *Peer) PostMessages(messages ...Segment) error {
	var segments []Segment
	for _, m := range messages {
		segments = append(segments, m.Split(p.Link.MaxSegment()-m.Size())...)
	}
	return p.Post(segments...)
}

// Untagged builds the next message of op's queue, which takes an MSN whether it is posted or not.
func (p *Peer) Untagged(op rdmap.Opcode, payload []byte) Segment {
	p.lastMSN[op.Queue()]++
	return Untagged(op, p.lastMSN[op.Queue()], payload)
}

// Send builds the next Send.
func (p *Peer) Send(payload []byte) Segment { return p.Untagged(rdmap.OpSend, payload) }

// SendInvalidate builds the next Send with Invalidate.
func (p *Peer) SendInvalidate(stag ddp.STag, payload []byte) Segment {
	s := p.Untagged(rdmap.OpSendInvalidate, payload)
	s.ULPWord = uint32(stag)
	return s
}

// Read builds the next Read Request.
func (p *Peer) Read(request rdmap.ReadRequest) Segment {
	return p.Untagged(rdmap.OpReadRequest, request.Append(nil))
}

// Terminate builds a Terminate without headers.
func (p *Peer) Terminate(code rule.Code) Segment {
	return p.Untagged(rdmap.OpTerminate, (&rdmap.Terminate{Code: code}).Append(nil))
}

// RTR builds a ready-to-receive message of one kind. Its STags are 1, as Chelsio refuses 0.
func (p *Peer) RTR(kind llp.RTR) Segment {
	switch kind {
	case llp.RTRSend:
		return p.Send(nil)
	case llp.RTRRead:
		return p.Read(rdmap.ReadRequest{SinkSTag: 1, SourceSTag: 1})
	default:
		return Write(1, 0, nil)
	}
}
