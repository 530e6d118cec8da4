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
	// So many chunks or bytes wait for the script before the association stops receiving, as a
	// socket does whose buffer is full.
	maxUnread, maxUnreadBytes = 1 << 14, 2 << 20
	// closeTime limits a graceful close.
	closeTime = time.Second
)

// SCTP is a [Link] on one stream of an association. A script can also send any chunk, and see
// each one that arrives with ReadChunk.
type SCTP struct {
	Association sctpadapt.Association
	Stream      uint16
	// SSN is the DDP-SSN of the next chunk to send.
	SSN uint16

	*inbox
	readDeadline, writeDeadline atomic.Pointer[time.Time]
	terminated                  atomic.Bool
	next                        uint64
	early                       map[uint64]sctpadapt.Chunk
}

// inbox is what the links of one association share.
type inbox struct {
	chunks  chan sctpadapt.Chunk
	unread  atomic.Int64 // their bytes
	taken   chan struct{}
	failure error // once chunks is closed
	closing context.CancelFunc
	reading sync.WaitGroup
	links   []*SCTP
}

var _ Link = (*SCTP)(nil)

// NewSCTP takes over an association.
func NewSCTP(association sctpadapt.Association) *SCTP {
	ctx, cancel := context.WithCancel(context.Background())
	s := (&SCTP{Association: association, inbox: &inbox{chunks: make(chan sctpadapt.Chunk, maxUnread), taken: make(chan struct{}, 1), closing: cancel}}).Beside(0)
	s.reading.Go(func() {
		defer close(s.chunks)
		s.failure = association.Receive(func(chunk sctpadapt.Chunk) {
			for s.unread.Load() > maxUnreadBytes && ctx.Err() == nil {
				select {
				case <-s.taken:
				case <-ctx.Done():
				}
			}
			s.unread.Add(int64(len(chunk.Payload)))
			chunk.Payload = slices.Clone(chunk.Payload)
			select {
			case s.chunks <- chunk:
			case <-ctx.Done():
			}
		})
	})
	return s
}

// Beside starts a new session's link on the same association, in place of any earlier one on that
// stream. One goroutine reads all of them, and the Close of any ends the association.
func (s *SCTP) Beside(stream uint16) *SCTP {
	link := &SCTP{Association: s.Association, Stream: stream, inbox: s.inbox, early: map[uint64]sctpadapt.Chunk{}}
	s.links = slices.Insert(s.links, 0, link)
	return link
}

// Initiate sends a control message, and reads the one that answers it.
func (s *SCTP) Initiate(initiate sctpadapt.Control) (sctpadapt.Control, error) {
	if err := s.WriteControl(initiate); err != nil {
		return sctpadapt.Control{}, err
	}
	return s.ReadControl()
}

// ControlChunk builds the next chunk around a control message, whose DDP-SSN it sets.
func (s *SCTP) ControlChunk(control sctpadapt.Control) sctpadapt.Chunk {
	control.SSN = s.SSN
	s.SSN++
	return sctpadapt.Chunk{Stream: s.Stream, PPID: sctpadapt.PPIDControl, Payload: control.Append(nil)}
}

// SegmentChunks builds the next chunks, for the script to spoil, shuffle and write.
func (s *SCTP) SegmentChunks(segments ...[]byte) []sctpadapt.Chunk {
	chunks := make([]sctpadapt.Chunk, len(segments))
	for i, segment := range segments {
		chunks[i] = sctpadapt.Chunk{Stream: s.Stream, PPID: sctpadapt.PPIDSegment, Payload: sctpadapt.AppendSegment(nil, s.SSN, segment)}
		s.SSN++
	}
	return chunks
}

// WriteControl sends a control message as it is, but with the next DDP-SSN.
func (s *SCTP) WriteControl(control sctpadapt.Control) error {
	return s.WriteChunks(s.ControlChunk(control))
}

// WriteSegments sends each segment as a chunk.
func (s *SCTP) WriteSegments(segments ...[]byte) error {
	return s.WriteChunks(s.SegmentChunks(segments...)...)
}

// WriteChunks aborts the association at the deadline, since nothing else ends a wait for its window.
func (s *SCTP) WriteChunks(chunks ...sctpadapt.Chunk) error {
	if deadline := s.writeDeadline.Load(); deadline != nil && !deadline.IsZero() {
		defer time.AfterFunc(time.Until(*deadline), func() { s.Association.Abort("a write took too long") }).Stop()
	}
	for _, chunk := range chunks {
		if err := s.Association.Send(chunk); err != nil {
			return err
		}
	}
	return nil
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
		s.unread.Add(-int64(len(chunk.Payload)))
		select {
		case s.taken <- struct{}{}:
		default:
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
		if err := s.sort(chunk); err != nil {
			return chunk, err
		}
	}
}

// sort keeps a chunk for the link on its stream.
func (s *SCTP) sort(chunk sctpadapt.Chunk) error {
	at := slices.IndexFunc(s.links, func(link *SCTP) bool { return link.Stream == chunk.Stream })
	if at < 0 {
		return rule.SessionSequence.Errorf("peer sent a chunk on stream %d, which has no session", chunk.Stream)
	}
	link := s.links[at]
	ssn, _, err := sctpadapt.ParseSegment(chunk.Payload)
	position, ahead := sctpadapt.Position(ssn, link.next)
	switch _, repeated := link.early[position]; {
	case err != nil:
		return err
	case chunk.Ordered:
		return rule.ChunkUnordered.Errorf("peer sent an ordered chunk")
	case !ahead || repeated:
		return rule.SSNRange.Errorf("peer sent DDP-SSN %d when %d was due", ssn, uint16(link.next))
	}
	link.early[position] = chunk
	return nil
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
