package mpa

import (
	"errors"
	"io"

	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rule"
)

// Receive reads the socket once and passes sink each FPDU that is then whole and verified.
func (s *Stream) Receive(sink llp.Sink) (int, error) {
	n, err := s.conn.Read(s.input.Room())
	switch {
	case err != nil:
		err = s.endOfInput(err, s.input.Len())
	case n > 0 && !s.deaf:
		var rest []byte
		rest, err = s.deliver(s.input.Grow(n), sink)
		s.input.Retain(rest)
	}
	if s.deaf = s.deaf || err != nil; s.deaf {
		s.input.Reset()
	} else {
		s.input.Rest()
	}
	return n, err
}

func (s *Stream) deliver(b []byte, sink llp.Sink) (rest []byte, err error) {
	for err == nil && len(b) > 0 {
		var ulpdu []byte
		var size int
		if ulpdu, size, err = s.decoder.Next(b); size == 0 {
			break
		}
		// Even a bad FPDU shows that the initiator is ready, for the Terminate that answers it.
		s.mute = false
		if err == nil {
			err = sink.Segment(s.seq, ulpdu)
		}
		s.seq++
		b = b[size:]
	}
	return b, err
}

func (s *Stream) endOfInput(err error, held int) error {
	switch {
	case s.deaf:
		return io.EOF
	case !errors.Is(err, io.EOF):
		return s.lost(err)
	case held > 0:
		return rule.ClosedMidway.Errorf("peer closed the connection %d bytes into an FPDU", held)
	default:
		return io.EOF
	}
}
