package mpa

import (
	"errors"
	"io"

	"github.com/iwarp/iwarp/internal/buffer"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rule"
)

// Receive reads the socket once and passes sink each FPDU that is then whole and verified.
func (s *Stream) Receive(sink llp.Sink) (int, error) {
	var held []byte
	if s.input != nil {
		held = s.input.Bytes
	}
	// The large buffer is only for this call, or each peer that stops inside an FPDU would hold one.
	space := buffer.Get()
	n, err := s.conn.Read(space.Bytes[len(held):buffer.Size])
	switch {
	case err != nil:
		err = s.endOfInput(err, len(held))
	case n > 0 && !s.deaf:
		var rest []byte
		rest, err = s.deliver(append(space.Bytes, held...)[:len(held)+n], sink)
		buffer.Drop(&s.input)
		s.input = buffer.Keep(0, rest)
	}
	buffer.Release(&space)
	if s.deaf = s.deaf || err != nil; s.deaf {
		buffer.Drop(&s.input)
	}
	return n, err
}

func (s *Stream) deliver(b []byte, sink llp.Sink) (rest []byte, err error) {
	for err == nil {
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
