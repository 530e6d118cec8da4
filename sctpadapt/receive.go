package sctpadapt

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rule"
)

// What may wait in a session whose owner does not take it. A running QP takes each segment at once.
const (
	maxPendingInbox = 64 << 10
	maxInbox        = 16 << 20
	// segmentCost is counted for each segment beside its bytes.
	segmentCost = 64
)

var errOverloaded = errors.New("this end takes no further sessions now")

type segment struct {
	seq   uint64
	bytes []byte
}

// take hands a chunk to its session. A segment is lent to the session's owner, and is copied
// only if that leaves it.
func (m *Mux) take(chunk Chunk) {
	m.mu.Lock()
	s, isNew := m.route(chunk)
	if s == nil {
		m.mu.Unlock()
		return
	}
	lent := s.take(chunk)
	if isNew {
		m.admit(s)
	}
	ready, offered, refusal := s.ready, isNew && s.pending, s.outErr
	m.mu.Unlock()

	if offered && !m.config.Offer(s) {
		s.Close(false)
		refusal = errOverloaded
	}
	if isNew && refusal != nil && m.config.Refused != nil {
		m.config.Refused(fmt.Errorf("stream %d: %w", chunk.Stream, refusal))
	}
	if ready != nil {
		ready()
	}
	if lent {
		s.keepLast()
	}
}

// route finds the session of a chunk, or begins one. Late chunks of one that is over get nil.
func (m *Mux) route(chunk Chunk) (s *Session, isNew bool) {
	slot := m.slots[chunk.Stream]
	switch {
	case m.aborting: // a Terminate ahead of the ABORT would pass for a refusal
		return nil, false
	case int(chunk.Stream) >= m.streams():
		return nil, false
	case slot == nil:
		return m.newSession(chunk.Stream), true
	}
	s = slot.session
	over := s.in.complete() || s.in.asked == 0 && s.endSent
	switch {
	case over && opensSession(chunk):
		s.sever(rule.StreamReuse.Errorf("peer began a new session on stream %d before this one had ended", s.stream), true)
		return m.newSession(chunk.Stream), true
	case s.ignoring:
		return nil, false
	}
	return s, false
}

// admit makes a new session wait for a decision, or terminates it (RFC 5043 6.4).
func (m *Mux) admit(s *Session) {
	switch {
	case s.closed:
	case m.config.Offer == nil || m.released || m.closing.happened() || m.pending >= m.config.MaxPending:
		s.fail(errOverloaded)
	default:
		s.pending = true
		m.pending++
		m.review()
	}
}

// take reports whether the inbox now ends with a part of the chunk.
func (s *Session) take(chunk Chunk) (lent bool) {
	a, err := s.in.take(chunk)
	switch {
	case err != nil:
	case a.Function == 0:
		// RFC 6581 9.2: the ready-to-receive message follows the receipt of our Accept.
		s.openingArrived = s.openingArrived || s.awaitsRTR
		lent, err = s.hold(segment{a.position - 1, a.segment})
	case a.position > 0:
	case s.in.asked != 0:
		s.takeAnswer(&a.Control)
	default:
		s.peer = greetingOf(&a.Control)
	}
	switch {
	case err != nil:
		s.fail(err)
	case !s.in.complete():
	case s.pending:
		s.fail(rule.ConnectionLost.Errorf("peer terminated the session before it was answered"))
	default:
		s.inErr = io.EOF
		s.settle()
	}
	return lent
}

func (s *Session) hold(seg segment) (held bool, err error) {
	if s.deaf {
		return false, nil
	}
	limit := maxInbox
	if s.pending {
		limit = maxPendingInbox
	}
	if s.inboxCost += len(seg.bytes) + segmentCost; s.inboxCost > limit {
		return false, rule.SegmentOrder.Errorf("peer sent more than the %d KiB that can wait for this end to take them", limit>>10)
	}
	s.inbox = append(s.inbox, seg)
	return true, nil
}

// keepLast ends the loan of the newest segment.
func (s *Session) keepLast() {
	s.consuming.Lock()
	s.mux.mu.Lock()
	if n := len(s.inbox); n > 0 {
		s.inbox[n-1].bytes = slices.Clone(s.inbox[n-1].bytes)
	}
	s.mux.mu.Unlock()
	s.consuming.Unlock()
}

// Receive passes sink the segments that have arrived, in that order. The end of the session
// comes only after all of them, even if its Terminate overtook some.
func (s *Session) Receive(sink llp.Sink) (n int, err error) {
	s.consuming.Lock()
	defer s.consuming.Unlock()
	s.mux.mu.Lock()
	segments, end, deaf := s.inbox, s.inErr, s.deaf
	s.inbox, s.inboxCost = s.spare, 0
	s.mux.mu.Unlock()

	for _, seg := range segments {
		if n += SSNSize + len(seg.bytes); err == nil && !deaf {
			err = sink.Segment(seg.seq, seg.bytes)
		}
	}
	clear(segments)
	s.spare = segments[:0]
	switch {
	case err != nil:
	case end == nil:
		return n, nil
	case deaf || errors.Is(end, io.EOF):
		return n, io.EOF
	default:
		err = end
	}
	s.mux.locked(s.deafen)
	return n, err
}

// Failure is why the session has failed, whatever segments still wait.
func (s *Session) Failure() error {
	s.mux.mu.Lock()
	defer s.mux.mu.Unlock()
	if s.inErr == nil || s.deaf || errors.Is(s.inErr, io.EOF) {
		return nil
	}
	s.deafen()
	return s.inErr
}

// deafen follows the report of an error.
func (s *Session) deafen() {
	if s.deaf = true; s.inErr != nil {
		s.wake() // for the io.EOF
	}
}
