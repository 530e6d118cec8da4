// Package llptest is a lower layer in memory, on which tests drive DDP and RDMAP step by step.
package llptest

import (
	"slices"

	"github.com/iwarp/iwarp/llp"
)

// Stream is an [llp.Stream] whose every event is the test's to decide.
type Stream struct {
	// MULPDU is what MaxSegment gives.
	MULPDU int
	// Room is how many more segments Send takes; negative for any number.
	Room int
	// Stalled keeps Flush from draining.
	Stalled bool
	// Sent has the segments that have drained, and WriteClosed tells that no more follow.
	Sent        [][]byte
	WriteClosed bool
	// End is what Receive returns, once, when no arrival is left.
	End error

	batch    [][]byte
	arrivals []arrival
}

type arrival struct {
	seq     uint64
	segment []byte
}

var _ llp.Stream = (*Stream)(nil)

// Arrive adds a segment to what the next Receive passes up.
func (s *Stream) Arrive(seq uint64, segment []byte) {
	s.arrivals = append(s.arrivals, arrival{seq, slices.Clone(segment)})
}

// Receive passes up the arrivals, and spoils each afterwards, since it was only lent.
func (s *Stream) Receive(sink llp.Sink) (n int, err error) {
	arrivals := s.arrivals
	if s.arrivals = nil; len(arrivals) == 0 {
		err, s.End = s.End, nil
	}
	for i := 0; i < len(arrivals) && err == nil; i++ {
		n += len(arrivals[i].segment)
		err = sink.Segment(arrivals[i].seq, arrivals[i].segment)
		clear(arrivals[i].segment)
	}
	return n, err
}

// MaxSegment is MULPDU.
func (s *Stream) MaxSegment() int { return s.MULPDU }

// Send copies a segment into the batch, if there is Room.
func (s *Stream) Send(header []byte, payload [][]byte, _ bool) bool {
	if s.Room == 0 {
		return false
	}
	s.Room--
	s.batch = append(s.batch, slices.Concat(header, slices.Concat(payload...)))
	return true
}

// Flush moves the batch to Sent, unless the stream is Stalled.
func (s *Stream) Flush() (drained bool, err error) {
	if !s.Stalled {
		s.Sent, s.batch = append(s.Sent, s.batch...), nil
	}
	return len(s.batch) == 0, nil
}

// Descriptor is -1.
func (s *Stream) Descriptor() int { return -1 }

// Notify does nothing: the test knows when the stream is ready.
func (s *Stream) Notify(func()) {}

// CloseWrite sets WriteClosed.
func (s *Stream) CloseWrite() error {
	s.WriteClosed = true
	return nil
}

// Close sets WriteClosed.
func (s *Stream) Close(bool) { s.WriteClosed = true }
