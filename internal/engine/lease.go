package engine

import (
	"sync/atomic"
	"time"
)

const (
	// leaseTime is how long after its last poll an application keeps the set, at least.
	leaseTime = time.Millisecond
	// pollsToLease tells a polling loop from the one look that precedes a wait.
	pollsToLease = 2
)

// lease is the application's claim to make all passes over the set.
type lease struct {
	leased atomic.Bool
	polls  atomic.Uint32 // since the last sleep, or the last look at the lease
}

func (s *set) poll(sleepers *atomic.Int32) {
	if s.polls.Add(1) >= pollsToLease && !s.leased.Load() && sleepers.Load() == 0 {
		s.rehook(func() { s.leased.Store(true) })
		s.wake() // to start timing the lease
		if sleepers.Load() > 0 {
			s.endLease()
		}
	}
	if s.driving.TryLock() {
		if s.bursting.Load() {
			s.bursting.Store(false)
		}
		s.pass()
		s.driving.Unlock()
	}
}

func (s *set) endLease() {
	s.polls.Store(0)
	if s.leased.Load() {
		s.rehook(func() { s.leased.Store(false) })
		if s.anyGathered.Load() {
			s.wake()
		}
	}
}

func (s *set) wake() { s.poller.interrupt() }
