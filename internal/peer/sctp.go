package peer

import (
	"cmp"
	"context"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/sctpadapt"
)

const (
	// maxUnread is how many chunks wait for the script before the association stops receiving.
	maxUnread = 1 << 14
	// closeTime limits a graceful close.
	closeTime = time.Second
)

// SCTP is a [Link] on one stream of an association that it has to itself. A script can also send
// any chunk on the Association, and see each one that arrives with ReadChunk.
type SCTP struct {
	Association sctpadapt.Association
	Stream      uint16
	// SSN is the DDP-SSN of the next chunk to send.
	SSN uint16

	chunks  chan sctpadapt.Chunk
	failure error // once chunks is closed
	closing context.CancelFunc
	reading sync.WaitGroup

	readDeadline, writeDeadline atomic.Pointer[time.Time]
	terminated                  atomic.Bool
	next                        uint64
	early                       map[uint64]sctpadapt.Chunk
}

var _ Link = (*SCTP)(nil)

// NewSCTP takes over an association.
func NewSCTP(association sctpadapt.Association) *SCTP {
	ctx, cancel := context.WithCancel(context.Background())
	s := &SCTP{Association: association, chunks: make(chan sctpadapt.Chunk, maxUnread), closing: cancel, early: map[uint64]sctpadapt.Chunk{}}
	s.reading.Go(func() {
		defer close(s.chunks)
		s.failure = association.Receive(func(chunk sctpadapt.Chunk) {
			chunk.Payload = slices.Clone(chunk.Payload)
			select {
			case s.chunks <- chunk:
			case <-ctx.Done():
			}
		})
	})
	return s
}

// Initiate sends a control message, and reads the one that answers it.
func (s *SCTP) Initiate(initiate sctpadapt.Control) (sctpadapt.Control, error) {
	if err := s.WriteControl(initiate); err != nil {
		return sctpadapt.Control{}, err
	}
	return s.ReadControl()
}

// WriteControl sends a control message as it is, but with the next DDP-SSN.
func (s *SCTP) WriteControl(control sctpadapt.Control) error {
	control.SSN = s.SSN
	return s.write(sctpadapt.PPIDControl, control.Append(nil))
}

// WriteSegments sends each segment as a chunk.
func (s *SCTP) WriteSegments(segments ...[]byte) error {
	for _, segment := range segments {
		if err := s.write(sctpadapt.PPIDSegment, sctpadapt.AppendSegment(nil, s.SSN, segment)); err != nil {
			return err
		}
	}
	return nil
}

// write aborts the association at the deadline, since nothing else ends a wait for its window.
func (s *SCTP) write(ppid uint32, payload []byte) error {
	s.SSN++
	if deadline := s.writeDeadline.Load(); deadline != nil && !deadline.IsZero() {
		defer time.AfterFunc(time.Until(*deadline), func() { s.Association.Abort("a write took too long") }).Stop()
	}
	return s.Association.Send(sctpadapt.Chunk{Stream: s.Stream, PPID: ppid, Payload: payload})
}

// ReadChunk gives the next chunk to arrive on any stream, or io.EOF after a shutdown.
func (s *SCTP) ReadChunk() (sctpadapt.Chunk, error) {
	var expired <-chan time.Time
	if deadline := s.readDeadline.Load(); deadline != nil && !deadline.IsZero() {
		expired = time.After(time.Until(*deadline))
	}
	select {
	case chunk, ok := <-s.chunks:
		if !ok {
			return chunk, cmp.Or(s.failure, io.EOF)
		}
		return chunk, nil
	case <-expired:
		return sctpadapt.Chunk{}, os.ErrDeadlineExceeded
	}
}

// peek gives the stream's next chunk in the sender's order.
func (s *SCTP) peek() (sctpadapt.Chunk, error) {
	for {
		if chunk, ok := s.early[s.next]; ok {
			return chunk, nil
		}
		chunk, err := s.ReadChunk()
		if err != nil {
			return chunk, err
		}
		ssn, _, err := sctpadapt.ParseSegment(chunk.Payload)
		position, ahead := sctpadapt.Position(ssn, s.next)
		switch {
		case err != nil:
			return chunk, err
		case chunk.Stream != s.Stream:
			return chunk, rule.SessionSequence.Errorf("peer sent a chunk on stream %d, which has no session", chunk.Stream)
		case !ahead:
			return chunk, rule.SSNRange.Errorf("peer sent DDP-SSN %d when %d was due", ssn, uint16(s.next))
		}
		s.early[position] = chunk
	}
}

func (s *SCTP) advance() {
	delete(s.early, s.next)
	s.next++
}

// ReadControl gives the next chunk in the sender's order, which must be a control message.
func (s *SCTP) ReadControl() (sctpadapt.Control, error) {
	chunk, err := s.peek()
	if err == nil && chunk.PPID != sctpadapt.PPIDControl {
		err = rule.SessionSequence.Errorf("peer sent a chunk with payload protocol %d in place of a control message", chunk.PPID)
	}
	if err != nil {
		return sctpadapt.Control{}, err
	}
	s.advance()
	return sctpadapt.ParseControl(chunk.Payload)
}

// ReadSegment gives the next segment in the sender's order, or io.EOF for a Session Terminate.
func (s *SCTP) ReadSegment() ([]byte, error) {
	chunk, err := s.peek()
	if err != nil {
		return nil, err
	}
	if chunk.PPID == sctpadapt.PPIDSegment {
		s.advance()
		return chunk.Payload[sctpadapt.SSNSize:], nil
	}
	if control, err := sctpadapt.ParseControl(chunk.Payload); err != nil || chunk.PPID != sctpadapt.PPIDControl || control.Function != sctpadapt.Terminate {
		return nil, rule.SessionSequence.Errorf("peer sent a chunk that is neither a segment nor a Session Terminate: %.16x", chunk.Payload)
	}
	return nil, io.EOF
}

// MaxSegment is what fits one chunk.
func (s *SCTP) MaxSegment() int { return s.Association.MaxChunk() - sctpadapt.SSNSize }

// SetReadDeadline limits the reads that begin later.
func (s *SCTP) SetReadDeadline(t time.Time) error {
	s.readDeadline.Store(&t)
	return nil
}

// SetWriteDeadline limits the writes that begin later.
func (s *SCTP) SetWriteDeadline(t time.Time) error {
	s.writeDeadline.Store(&t)
	return nil
}

// CloseWrite sends a Session Terminate, once.
func (s *SCTP) CloseWrite() error {
	if s.terminated.Swap(true) {
		return nil
	}
	return s.WriteControl(sctpadapt.Control{Function: sctpadapt.Terminate})
}

// Close ends the association.
func (s *SCTP) Close(abort bool) error {
	s.closing()
	if abort {
		s.Association.Abort("the script has ended")
	} else {
		ctx, cancel := context.WithTimeout(context.Background(), closeTime)
		defer cancel()
		_ = s.CloseWrite() // fails if the association has ended
		s.Association.Shutdown(ctx)
	}
	s.reading.Wait()
	return nil
}
