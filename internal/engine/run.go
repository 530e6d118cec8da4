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
		if s.leased.Load() {
			s.timeLease()
		} else {
			s.serve()
			s.poller.sleep(time.Time{})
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
	var spinUntil time.Duration
	transferring := &s.group.Engine.transferring
	for !s.leased.Load() {
		s.driving.Lock()
		activity := s.pass()
		s.driving.Unlock()
		if activity&Bulk != 0 {
			if spinUntil == 0 {
				s.rehook(func() { s.spinning = true })
			}
			spinUntil = Now() + spinTime
			transferring.Store(s.group)
		}
		if activity&Completed != 0 {
			runtime.Gosched() // a waiter is queued behind this goroutine
		}
		if activity == 0 {
			if spinUntil == 0 || Now() > spinUntil {
				break
			}
			yieldThread() // the peer may need this processor
		}
	}
	if spinUntil != 0 {
		transferring.CompareAndSwap(s.group, nil)
		s.rehook(func() { s.spinning = false })
	}
}
