package engine

import (
	"runtime"
	"time"
)

// spinTime is how long the goroutine looks for more of a bulk transfer before it sleeps. Waking
// it costs the sender about as much as sending 64 KiB.
const spinTime = 100 * time.Microsecond

// run is the group's goroutine.
func (s *set) run() {
	for !s.stopped.Load() {
		if !s.leased.Load() {
			s.serve()
			s.poller.sleep(time.Time{})
			continue
		}
		s.polls.Store(0)
		s.poller.sleep(time.Now().Add(leaseTime))
		if s.polls.Load() == 0 {
			s.endLease()
		}
	}
	s.driving.Lock()
	defer s.driving.Unlock()
	s.hook.Lock()
	defer s.hook.Unlock()
	s.poller.close()
}

// serve makes passes until there is nothing to do, or the application takes over.
func (s *set) serve() {
	var spinUntil time.Time
	for !s.leased.Load() {
		s.driving.Lock()
		activity := s.pass()
		s.driving.Unlock()
		if activity&Bulk != 0 {
			if spinUntil.IsZero() {
				s.rehook(func() { s.spinning = true })
			}
			spinUntil = time.Now().Add(spinTime)
		}
		if activity&Completed != 0 {
			runtime.Gosched() // a waiter is queued behind this goroutine
		}
		if activity == 0 && (spinUntil.IsZero() || time.Now().After(spinUntil)) {
			break
		}
	}
	if !spinUntil.IsZero() {
		s.rehook(func() { s.spinning = false })
	}
}
