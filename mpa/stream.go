package mpa

import (
	"errors"
	"net"
	"os"
	"time"

	"github.com/iwarp/iwarp/internal/buffer"
	"github.com/iwarp/iwarp/internal/socket"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rule"
)

// Stream is MPA's full operation phase on a connection. Its methods are those of [llp.Stream].
type Stream struct {
	conn        socket.Conn
	peerTimeout time.Duration

	decoder Decoder
	input   buffer.Input // the start of an FPDU
	seq     uint64
	deaf    bool // an error was reported, so input is discarded (RFC 5044 8)

	encoder Encoder
	mulpdu  int
	mute    bool // a responder that has received no FPDU yet (RFC 5044 7.1.2)
	blocked bool // the last batch has not drained
	batch   batch
}

var _ llp.Stream = (*Stream)(nil)

// NewStream takes over conn, once the start-up frames have been exchanged. Unless peerTimeout is 0,
// the stream is lost when the peer has answered nothing, or taken nothing, for that long.
func NewStream(conn net.Conn, session Session, peerTimeout time.Duration) *Stream {
	adopted := adopt(conn, peerTimeout)
	return &Stream{
		conn:        adopted,
		peerTimeout: peerTimeout,
		decoder:     Decoder{Format: session.Receive},
		encoder:     Encoder{Format: session.Send},
		mulpdu:      session.Send.MULPDU(adopted.MSS()),
		mute:        !session.Initiator,
	}
}

// Descriptor is the socket's, or -1 if goroutines drive the connection.
func (s *Stream) Descriptor() int { return s.conn.Descriptor() }

// Notify starts the goroutines of a connection that has no descriptor.
func (s *Stream) Notify(ready func()) { s.conn.Notify(ready) }

// CloseWrite sends TCP's FIN.
func (s *Stream) CloseWrite() error { return s.lost(s.conn.CloseWrite()) }

// Close closes the socket, with a reset if abort is set.
func (s *Stream) Close(abort bool) {
	s.conn.Close(abort)
	s.input.Reset()
	s.batch.reset()
}

// lost reports a socket's error, if there is one, as MPA's error 1 (RFC 5044 8).
func (s *Stream) lost(err error) error {
	if err == nil {
		return nil
	}
	if cause, ok := errors.AsType[net.Error](err); ok && cause.Timeout() && s.peerTimeout > 0 {
		return &lostError{rule.ConnectionLost.Errorf(
			"the TCP connection was lost: the peer answered nothing, or read nothing, for the PeerTimeout of %v", s.peerTimeout),
			errors.Join(err, os.ErrDeadlineExceeded)}
	}
	return &lostError{rule.ConnectionLost.Errorf("the TCP connection was lost: %v", err), err}
}

// lostError reads as the protocol error, and matches the socket's error too.
type lostError struct {
	error
	cause error
}

func (e *lostError) Unwrap() []error { return []error{e.error, e.cause} }
