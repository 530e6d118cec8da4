package sctpadapt

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/iwarp/iwarp/llp"
)

var (
	// ErrRejected reports that the peer's application answered with a Session Reject.
	ErrRejected = errors.New("the peer rejected the session")
	// ErrDeclined reports a Session Terminate in place of an answer (RFC 5043 6.4).
	ErrDeclined = errors.New("the peer answered with a Session Terminate")

	errAnswered = errors.New("the session awaits no answer")
)

// Greeting is what an Initiate, Accept or Reject says.
type Greeting struct {
	// Terms is nil without RFC 6581.
	Terms       *llp.Terms
	PrivateData []byte
}

func (g Greeting) check() error { return llp.CheckPrivateData(g.PrivateData, g.Terms != nil) }

func (g Greeting) control(plain Function) *Control {
	c := &Control{Function: plain, PrivateData: g.PrivateData}
	if g.Terms != nil {
		c.Function, c.Terms = plain+(EnhancedInitiate-Initiate), *g.Terms
	}
	return c
}

func greetingOf(c *Control) Greeting {
	g := Greeting{PrivateData: slices.Clone(c.PrivateData)}
	if c.Function.Enhanced() {
		g.Terms = new(c.Terms)
	}
	return g
}

// Initiate asks for a session on a free stream. [Session.Await] must follow.
func (m *Mux) Initiate(greeting Greeting) (*Session, error) {
	if err := greeting.check(); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closing.happened() {
		return nil, ErrUnavailable
	}
	stream, ok := m.freeStream()
	if !ok {
		return nil, fmt.Errorf("%w: all its %d streams are in use", ErrUnavailable, m.streams())
	}
	s, initiate := m.newSession(stream), greeting.control(Initiate)
	s.in.asked = initiate.Function
	s.queueControl(initiate)
	m.review()
	return s, nil
}

// Await waits for the answer to an Initiate. After an error the session is closed; [ErrRejected]
// comes with the peer's greeting.
func (s *Session) Await(ctx context.Context) (Greeting, error) {
	select {
	case <-s.decided:
	case <-ctx.Done():
	}
	s.mux.mu.Lock()
	defer s.mux.mu.Unlock()
	if s.established {
		return s.peer, nil
	}
	err := s.outErr
	if err == nil {
		err = ctx.Err()
	}
	s.close(false)
	return s.peer, err
}

// Peer is the greeting of the peer's Initiate, or of its answer once Await has returned.
func (s *Session) Peer() Greeting { return s.peer }

// Decided is closed when the session has been answered, or has ended without that.
func (s *Session) Decided() <-chan struct{} { return s.decided }

// Accept opens a session that the peer has initiated. It fails if the peer has left meanwhile.
func (s *Session) Accept(greeting Greeting) error { return s.answer(Accept, greeting) }

// Reject refuses and closes a session that the peer has initiated. To refuse one for a reason
// that is not the application's, only close it (RFC 5043 6.3).
func (s *Session) Reject(greeting Greeting) error { return s.answer(Reject, greeting) }

func (s *Session) answer(plain Function, greeting Greeting) error {
	if err := greeting.check(); err != nil {
		return err
	}
	s.mux.mu.Lock()
	defer s.mux.mu.Unlock()
	switch {
	case s.outErr != nil:
		return s.outErr
	case !s.pending:
		return errAnswered
	}
	s.queueControl(greeting.control(plain))
	s.decide()
	if s.established = plain == Accept; !s.established {
		s.close(false)
	}
	s.awaitsRTR = greeting.Terms != nil && greeting.Terms.PeerToPeer
	return nil
}

// decide ends the start-up, whatever its outcome.
func (s *Session) decide() {
	if s.pending {
		s.pending = false
		s.mux.pending--
	}
	s.decided.fire()
}

// takeAnswer acts on the first chunk of the passive side, which shows that it has our Initiate.
func (s *Session) takeAnswer(answer *Control) {
	s.peer, s.openingArrived = greetingOf(answer), true
	switch answer.Function.Plain() {
	case Accept:
		s.established = !s.closed
		s.decide()
		s.schedule()
		return
	case Reject:
		s.outErr = ErrRejected
	default:
		s.outErr = ErrDeclined
	}
	s.decide()
	// RFC 5043 6.3, 6.4: that was the end of the session, for both sides.
	if !s.endSent {
		s.dropQueue(true)
		s.ending, s.endSent, s.delivered = true, true, true
	}
}
