package engine

import (
	"runtime"
	"time"
)

const (
	// spinTime is how long the goroutine looks for more of a bulk transfer before it sleeps. Waking
	// it costs the sender about as much as sending 64 KiB.
	spinTime = 100 * time.Microsecond
	// briefSleep shows small messages in such quick succession that they too are worth a spin.
	briefSleep = 50 * time.Microsecond
)

// run is the group's goroutine.
func (s *set) run() {
	engine, slept := s.group.Engine, briefSleep
	for !s.stopped.Load() {
		engine.recent.Store(s)
		if s.leased.Load() {
			s.timeLease()
			continue
		}
		// One eager spin at a time, or many busy groups would take all processors from the application.
		if slept < briefSleep && !engine.eager.Swap(true) {
			s.serve(Moved)
			engine.eager.Store(false)
		} else {
			s.serve(Bulk)
		}
		start := Now()
		s.poller.sleep(time.Time{})
		slept = Now() - start
	}
	engine.recent.CompareAndSwap(s, nil)
	s.driving.Lock()
	defer s.driving.Unlock()
	s.hook.Lock()
	defer s.hook.Unlock()
	s.poller.close()
}

// serve makes passes until there is nothing to do, or the application takes over. After the
// activity that is given, it spins.
func (s *set) serve(spinAfter Activity) {
	var spinUntil time.Duration
	transferring := &s.group.Engine.transferring
	for !s.leased.Load() {
		s.driving.Lock()
		activity := s.pass()
		s.driving.Unlock()
		if activity&spinAfter != 0 {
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
