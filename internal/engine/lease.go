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
	// maxBurstAge is how long a burst may grow while the application keeps polling.
	maxBurstAge = 50 * time.Microsecond
)

// lease is the application's claim to make all passes over the set.
type lease struct {
	leased atomic.Bool
	polls  atomic.Uint32 // since the last sleep, or the last look at the lease
}

// Supply is how many completions an application that polls has to look at already.
type Supply uint8

// The supplies.
const (
	None Supply = iota
	// Some is fewer than it asked for.
	Some
	Plenty
)

// Poll makes one pass on the caller's goroutine, unless another is making one. An application
// that has completions takes part only during a burst of posts, whose lease keeps each gathered
// one from waking the group's goroutine. With plenty, the burst may grow for a while.
func (g *Group) Poll(supply Supply) (activity Activity) {
	s := g.set.Load()
	if s == nil {
		return 0
	}
	burstSince := time.Duration(s.burstSince.Load())
	if supply != None && burstSince == 0 {
		return 0
	}
	growing := supply == Plenty && s.leased.Load() && Now()-burstSince < maxBurstAge
	if !growing && s.driving.TryLock() {
		if burstSince != 0 {
			s.burstSince.Store(0)
		}
		activity = s.pass()
		s.driving.Unlock()
	}
	if s.polls.Load() < pollsToLease || !s.leased.Load() {
		s.claim()
	}
	return activity
}

// claim counts a poll towards the lease.
func (s *set) claim() {
	sleepers := &s.group.sleepers
	if s.polls.Add(1) >= pollsToLease && !s.leased.Load() && sleepers.Load() == 0 {
		s.rehook(func() { s.leased.Store(true) })
		s.wake() // to start timing the lease
		if sleepers.Load() > 0 {
			s.endLease()
		}
	}
}

// timeLease waits for leaseTime, and ends the lease unless the application has polled or is polling.
func (s *set) timeLease() {
	s.polls.Store(0)
	s.poller.sleep(time.Now().Add(leaseTime))
	if s.polls.Load() == 0 && s.driving.TryLock() {
		s.driving.Unlock()
		s.endLease()
	}
}

func (s *set) endLease() {
	s.polls.Store(0)
	if s.leased.Load() {
		s.rehook(func() { s.leased.Store(false) })
		if s.gatheredLen.Load() > 0 {
			s.wake()
		}
	}
}

func (s *set) wake() { s.poller.interrupt() }
