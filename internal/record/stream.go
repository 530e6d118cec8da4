package record

import (
	"bytes"
	"errors"
	"io"
	"net"
	"slices"
	"syscall"
)

// openingSize is how much of its first bytes identifies a connection without addresses.
const openingSize = 64

// Stream records one end of a byte stream, for a caller that does the I/O itself. It appears as
// TCP. The start of an MPA frame is written once the rest has come, or the stream has ended.
type Stream struct {
	recorder *Recorder
	role     Role
	unnamed  bool // it has no addresses

	flow           *tcpFlow // nil until a stream without addresses is used
	silent         bool     // it has been closed, or its other end records for both
	sent, received uint64
	peerReset      bool // a write has shown it, but what came before it may still be read
}

// Stream begins the recording of a connection. Addresses that are not IP's are replaced.
func (r *Recorder) Stream(local, remote net.Addr, role Role) *Stream {
	if r == nil {
		return nil
	}
	route, named := routeOf(local, remote, role)
	s := &Stream{recorder: r, role: role, unnamed: !named}
	if named {
		r.do(func() {
			s.flow, _ = r.streams.join(route, role, func() *tcpFlow { return r.beginTCP(route) })
			r.open[s.flow] = struct{}{}
		})
	}
	return s
}

// do records an event. received is the bytes that it brings, if any.
func (s *Stream) do(received []byte, event func(*tcpFlow)) {
	if s == nil {
		return
	}
	r := s.recorder
	r.do(func() {
		if s.flow == nil && !s.silent {
			if s.silent = r.claimUnnamed(s.role, received); !s.silent {
				s.flow = r.beginTCP(r.inventRoute())
				r.open[s.flow] = struct{}{}
			}
		}
		if !s.silent {
			event(s.flow)
		}
	})
}

// claimUnnamed reports whether the first bytes to reach an end without addresses were sent by
// an end that is being recorded. Which of several equal ones that was makes no difference.
func (r *Recorder) claimUnnamed(role Role, received []byte) bool {
	for flow := range r.unnamed {
		if n := min(len(received), len(flow.opening)); n > 0 && flow.opener != role && bytes.Equal(received[:n], flow.opening[:n]) {
			delete(r.unnamed, flow)
			return true
		}
	}
	return false
}

// Sending records bytes that are about to be written. Afterwards, their answer could be first.
func (s *Stream) Sending(pieces ...[]byte) {
	s.do(nil, func(f *tcpFlow) {
		if s.unnamed && s.sent == 0 && s.received == 0 && len(pieces) > 0 {
			f.opening, f.opener = slices.Clone(pieces[0][:min(len(pieces[0]), openingSize)]), s.role
			s.recorder.unnamed[f] = struct{}{}
		}
		for _, piece := range pieces {
			f.data(s.role, s.sent, piece)
			s.sent += uint64(len(piece))
		}
	})
}

// SendFailed follows a write that failed with unsent bytes left, which may be written again.
func (s *Stream) SendFailed(unsent int, err error) {
	s.do(nil, func(*tcpFlow) {
		s.sent -= uint64(unsent)
		s.peerReset = s.peerReset || isReset(err)
	})
}

// Received records the result of a read.
func (s *Stream) Received(b []byte, err error) {
	ended := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	if len(b) == 0 && !ended && !isReset(err) {
		return
	}
	s.do(b, func(f *tcpFlow) {
		peer := s.role.other()
		delete(s.recorder.unnamed, f) // its other end has answered unrecorded
		f.data(peer, s.received, b)
		s.received += uint64(len(b))
		switch {
		case isReset(err) || ended && s.peerReset:
			f.reset(peer)
		case ended:
			f.finish(peer)
		}
	})
}

func isReset(err error) bool { return errors.Is(err, errnoReset) || errors.Is(err, syscall.EPIPE) }

// CloseWrite records this end's FIN.
func (s *Stream) CloseWrite() { s.do(nil, func(f *tcpFlow) { f.finish(s.role) }) }

// Close records this end's FIN, or with abort its reset, and nothing afterwards.
func (s *Stream) Close(abort bool) {
	s.do(nil, func(f *tcpFlow) {
		switch f.flush(); {
		case s.peerReset:
			f.reset(s.role.other())
		case abort:
			f.reset(s.role)
		default:
			f.finish(s.role)
		}
		s.leave(f)
	})
}

func (s *Stream) leave(f *tcpFlow) {
	s.silent = true
	delete(s.recorder.open, f)
	delete(s.recorder.unnamed, f)
}
