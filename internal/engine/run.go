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
		// One eager spin at a time, or many busy groups would keep every processor awake.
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
// activity that is given, it may spin.
func (s *set) serve(spinAfter Activity) {
	for activity := Moved; activity != 0 && !s.leased.Load(); {
		if activity = s.turn(); activity&spinAfter != 0 && s.backoff.allows() {
			s.backoff.note(s.spin(spinAfter) || s.leased.Load())
			return
		}
	}
}

// spin makes passes until spinTime has gone by without the given activity. It reports whether
// that saved any sleep.
func (s *set) spin(spinAfter Activity) (paid bool) {
	transferring := &s.group.Engine.transferring
	s.rehook(func() { s.spinning = true })
	waited := false
	for last := Now(); !s.leased.Load() && !s.stopped.Load(); {
		activity, now := s.turn(), Now()
		if activity&spinAfter != 0 {
			last, paid = now, paid || waited
			transferring.Store(s.group)
		}
		if waited = activity == 0; waited && now-last > spinTime {
			break
		}
		if waited {
			runtime.Gosched() // the peer or the application may need this processor
		}
	}
	transferring.CompareAndSwap(s.group, nil)
	s.rehook(func() { s.spinning = false })
	return paid
}

func (s *set) turn() Activity {
	s.driving.Lock()
	activity := s.pass()
	s.driving.Unlock()
	if activity&Completed != 0 {
		runtime.Gosched() // a waiter is queued behind this goroutine
	}
	return activity
}
