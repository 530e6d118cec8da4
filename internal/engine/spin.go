package engine

import (
	"runtime"
	"sync/atomic"
	"time"
)

// looksPerYield is some tens of microseconds of empty polls: longer than a round trip.
const looksPerYield = 128

// Spin paces an application that looks for something in a loop. Whoever it waits for may need
// this very processor, and would otherwise get it only at the end of a time slice, milliseconds on.
type Spin struct{ misses atomic.Uint32 }

// due notes a look that found nothing, and reports whether it is time to yield.
func (s *Spin) due() bool { return s.misses.Add(1)%looksPerYield == 0 }

// Watch notes a look at memory. Now and then it makes a pass over the group that was active last,
// since Go polls the network only every 10 ms while all its processors spin.
func (s *Spin) Watch(e *Engine) {
	if s.due() && !e.recent.Load().tryPass() {
		yield()
	}
}

// tryPass makes a pass, unless another is making one, and reports whether that moved anything.
func (s *set) tryPass() bool {
	if s == nil || !s.driving.TryLock() {
		return false
	}
	defer s.driving.Unlock()
	return s.pass() != 0
}

// yield lets others run, and tells for how long they did.
func yield() time.Duration {
	start := Now()
	runtime.Gosched()
	yieldThread()
	return Now() - start
}

// hit notes a look that found something. If a yield is what brought it, the next comes at once.
func (s *Spin) hit() {
	switch misses := s.misses.Load(); {
	case misses == 0 || misses == looksPerYield-1:
	case misses%looksPerYield == 0:
		s.misses.Store(looksPerYield - 1)
	default:
		s.misses.Store(0)
	}
}
