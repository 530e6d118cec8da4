package server

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/iwarp/iwarp/verbs"
)

const (
	// looks is how often in an idle timeout a client is looked at.
	looks = 12
	// safeLooks is how many may find it idle before a new client can have its seat.
	safeLooks = 2
)

// seats limits the clients, and takes the seats of idle ones back (RFC 5042 6.4.2).
type seats struct {
	taken       chan struct{}
	idleTimeout time.Duration

	mu      sync.Mutex
	watched map[*watch]struct{}
}

// watch follows one client's QP. The seats' lock guards it.
type watch struct {
	qp        *verbs.QP
	activity  uint64
	idleLooks int
}

func newSeats(count int, idleTimeout time.Duration) *seats {
	return &seats{taken: make(chan struct{}, count), idleTimeout: idleTimeout, watched: map[*watch]struct{}{}}
}

// take finds a seat, if need be that of the client which has been idle for longest.
func (s *seats) take(ctx context.Context) bool {
	select {
	case s.taken <- struct{}{}:
		return true
	default:
	}
	if !s.evictIdlest() {
		return false
	}
	// Another new client may get there first.
	select {
	case s.taken <- struct{}{}:
		return true
	case <-time.After(s.idleTimeout / looks):
	case <-ctx.Done():
	}
	return false
}

func (s *seats) leave() { <-s.taken }

// watch ends qp's connection when it has been idle for too long, unless stop is called first.
func (s *seats) watch(qp *verbs.QP) (stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := &watch{qp: qp, activity: qp.Activity(), idleLooks: -1} // the first look comes early
	s.watched[w] = struct{}{}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.watched, w)
	}
}

// patrol looks at all clients in one go, so that an idle one wakes nobody, until ctx ends.
func (s *seats) patrol(ctx context.Context) {
	for {
		select {
		case <-time.After(s.idleTimeout / looks):
			s.look()
		case <-ctx.Done():
			return
		}
	}
}

func (s *seats) look() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for w := range s.watched {
		w.idleLooks++
		if activity := w.qp.Activity(); activity != w.activity {
			w.activity, w.idleLooks = activity, 0
		}
		if w.idleLooks >= looks {
			s.evict(w, fmt.Errorf("the client was idle for %v, the server's --idle-timeout", s.idleTimeout))
		}
	}
}

func (s *seats) evictIdlest() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	var idlest *watch
	for w := range s.watched {
		if w.idleLooks >= safeLooks && (idlest == nil || w.idleLooks > idlest.idleLooks) && w.qp.Activity() == w.activity {
			idlest = w
		}
	}
	if idlest != nil {
		s.evict(idlest, fmt.Errorf("the client was idle for %v while the server was full", s.idleTimeout/looks*time.Duration(idlest.idleLooks)))
	}
	return idlest != nil
}

func (s *seats) evict(w *watch, why error) {
	delete(s.watched, w)
	w.qp.Terminate(why)
}
