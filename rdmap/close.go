package rdmap

import (
	"errors"

	"github.com/iwarp/iwarp/rule"
)

// ErrDisconnected is why a stream stopped if nothing failed.
var ErrDisconnected = errors.New("the connection was closed")

// Disconnect starts a graceful close: what has been posted is finished first, and the stream
// goes on receiving until the peer closes too (RFC 5041 6.2.1). Transmit must follow.
func (s *Stream) Disconnect() {
	if s.state == Running {
		s.state = Closing
	}
}

// Abandon flushes all requests with cause, and closes the connection without a Terminate. What
// has completed still reaches the peer. Transmit must follow.
func (s *Stream) Abandon(cause error) { s.stop(cause, nil, noCulprit, false) }

// Abort flushes all requests with cause, unless that has happened, and ends the stream at once.
func (s *Stream) Abort(cause error) {
	s.state, s.wantsWrite = Ended, false
	if s.err == nil {
		s.err = cause
	}
	s.flush(noCulprit, false)
}

func (s *Stream) peerClosed() {
	s.readClosed = true
	switch {
	case s.state == Draining:
	case s.receiver.Partial():
		s.Terminate(rule.ClosedMidway.Errorf("peer closed the connection in the middle of a message"))
	case s.AwaitsRTR():
		s.Abandon(rule.ConnectionLost.Errorf(
			"peer closed the connection before its ready-to-receive message; it may have tired of waiting for the accept"))
	default:
		s.state = Closing
		// A responder that never heard an FPDU can never send one (RFC 5044 7.1.2).
		if !s.heard && !s.params.Initiator {
			s.Abandon(ErrDisconnected)
		}
	}
	s.endIfClosed()
}

// finishSending closes our half once a stream that is closing or draining has no more to send.
func (s *Stream) finishSending() {
	if s.state == Draining || s.state == Closing && (s.readClosed || s.sendQueue.Len() == 0) {
		s.closeWrite()
	}
}

func (s *Stream) closeWrite() {
	s.writeClosed, s.wantsWrite = true, false
	// If this fails the connection is gone, which the receiving side finds out.
	_ = s.lower.CloseWrite()
	s.endIfClosed()
}

func (s *Stream) endIfClosed() {
	if s.readClosed && s.writeClosed {
		s.Abort(ErrDisconnected)
	}
}
