package sctpadapt

import (
	"cmp"
	"io"
	"sync"
	"time"

	"github.com/iwarp/iwarp/internal/ring"
	"github.com/iwarp/iwarp/llp"
)

// Session is a DDP stream session: one connection, on one stream of an association. Once it is
// accepted, its methods are those of [llp.Stream].
//
// A Session Terminate is like TCP's FIN: it follows a side's last segment, and the other side
// may go on until it sends its own.
type Session struct {
	mux              *Mux
	slot             *slot
	stream           uint16
	peer             Greeting
	decided, settled event

	// These belong to the caller of the llp.Stream methods.
	batch      []outgoing
	batchCost  int
	maxSegment int
	oversized  error
	full       bool // the last Flush did not drain

	// consuming is held while segments are with a sink. It comes before the mux's lock.
	consuming sync.Mutex
	spare     []segment

	// The mux's lock guards the rest.
	pending, established, closed bool
	ready                        func()

	in        sequence
	ignoring  bool // the peer's chunks mean nothing any more
	awaitsRTR bool
	inbox     []segment
	inboxCost int
	inErr     error // follows the inbox
	deaf      bool  // an error was reported, so segments are dropped

	queue     ring.Ring[outgoing]
	queueCost int
	outErr    error
	blocked   bool // the caller waits for credit
	ssn       uint16
	// openingArrived means that a Terminate cannot overtake our first control message.
	openingArrived bool
	// Our last chunk has been queued, given to the association, and acknowledged.
	ending, endSent, delivered bool
	vacated                    bool // the stream is free for our next session
	closeTimer                 *time.Timer
}

var _ interface {
	llp.Stream
	llp.Lingerer
	llp.Monitor
} = (*Session)(nil)

func (m *Mux) newSession(stream uint16) *Session {
	if m.slots[stream] == nil {
		m.slots[stream] = new(slot)
	}
	s := &Session{mux: m, slot: m.slots[stream], stream: stream, decided: make(event), settled: make(event)}
	s.slot.session = s
	m.open++
	m.busy++
	return s
}

// Stream is the SCTP stream identifier.
func (s *Session) Stream() uint16 { return s.stream }

// Info describes the association.
func (s *Session) Info() Info { return s.mux.info }

// Descriptor is -1: the association's goroutines drive the session.
func (s *Session) Descriptor() int { return -1 }

// Notify names the function to call when Receive or Flush can go on. The whole association waits
// for that function, so it must not wait for the application.
func (s *Session) Notify(ready func()) {
	s.mux.mu.Lock()
	defer s.mux.mu.Unlock()
	if s.ready = ready; len(s.inbox) > 0 || s.inErr != nil {
		s.wake()
	}
}

// wake calls ready from where a lock is held.
func (s *Session) wake() {
	if s.ready != nil {
		go s.ready()
	}
}

// CloseWrite sends the Session Terminate.
func (s *Session) CloseWrite() error {
	s.mux.mu.Lock()
	defer s.mux.mu.Unlock()
	s.end(false)
	return s.outErr
}

// awaitPeersEnd takes the silence of a peer that has our Terminate for the end of its side.
func (s *Session) awaitPeersEnd() {
	if s.closed || s.inErr != nil {
		return
	}
	next := s.in.next
	s.closeTimer = time.AfterFunc(s.mux.config.CloseTimeout, func() {
		s.mux.mu.Lock()
		defer s.mux.mu.Unlock()
		if s.in.next != next || !s.in.gapless() {
			s.awaitPeersEnd()
			return
		}
		s.inErr = cmp.Or(s.inErr, io.EOF)
		s.wake()
	})
}

// Close ends the session, and a released association with its last one.
func (s *Session) Close(abort bool) {
	s.dropBatch()
	s.mux.locked(func() { s.close(abort) })
}

// Linger follows Close. It waits until the peer has the session's last chunk, and until an
// association that ends with the session has ended. It gives up on a peer that takes nothing.
func (s *Session) Linger() {
	if s.mux.closing.happened() {
		<-s.mux.done
		return
	}
	s.mux.linger(s.settled)
}

func (s *Session) close(abort bool) {
	if s.closed {
		return
	}
	m := s.mux
	s.closed, s.ready, s.deaf, s.inbox = true, nil, true, nil
	if s.closeTimer != nil {
		s.closeTimer.Stop()
	}
	s.decide()
	m.open--
	if abort && s.established && m.busy == 1 && !m.closing.happened() {
		// Nobody else needs the association, and its ABORT is what a reset is to TCP.
		m.aborting = true
		m.closing.fire()
	} else {
		s.end(abort)
	}
	// The active side has to know when the stream is free. The passive side is told.
	if s.in.asked == 0 {
		s.ignoring, s.in.early = true, nil
	}
	s.settle()
}

// fail terminates the session because of the peer's chunks (RFC 5043 6.1).
func (s *Session) fail(err error) {
	s.ignoring, s.in.early = true, nil
	s.end(true)
	s.stop(err, err)
}

// sever ends a session whose stream is gone. With clean, the peer gave it up on purpose, which
// answers our Terminate as well as one of its own would (RFC 5043 6.2).
func (s *Session) sever(err error, clean bool) {
	inErr := err
	if clean && s.endSent && s.established && s.in.gapless() {
		inErr = io.EOF
	}
	s.dropQueue(true)
	s.ignoring, s.ending, s.endSent, s.delivered = true, true, true, true
	s.stop(inErr, err)
	s.settle()
}

// stop records the first failure of each direction, and tells whoever waits.
func (s *Session) stop(inErr, outErr error) {
	s.inErr, s.outErr = cmp.Or(s.inErr, inErr), cmp.Or(s.outErr, outErr)
	if s.in.asked == 0 && !s.established {
		s.close(false)
	}
	s.decide()
	s.wake()
}

// settle frees what the session no longer needs.
func (s *Session) settle() {
	m := s.mux
	if s.closed && s.delivered && !s.settled.happened() {
		s.settled.fire()
		m.busy--
	}
	if s.in.asked != 0 && s.delivered && s.in.complete() && !s.ignoring {
		s.ignoring, s.vacated = true, true
		m.free = append(m.free, s.stream)
	}
	m.review()
}
