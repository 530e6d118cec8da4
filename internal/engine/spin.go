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

// Miss notes a look that found nothing, and now and then lets others run. It tells for how long.
func (s *Spin) Miss() time.Duration {
	if s.misses.Add(1)%looksPerYield != 0 {
		return 0
	}
	start := Now()
	runtime.Gosched()
	yieldThread()
	return Now() - start
}

// Hit notes a look that found something. If a yield is what brought it, the next comes at once.
func (s *Spin) Hit() {
	switch misses := s.misses.Load(); {
	case misses == 0 || misses == looksPerYield-1:
	case misses%looksPerYield == 0:
		s.misses.Store(looksPerYield - 1)
	default:
		s.misses.Store(0)
	}
}

// rest lets other threads have the processor for a time too short to sleep.
func rest(until time.Duration) {
	for Now() < until {
		yieldThread()
	}
}
