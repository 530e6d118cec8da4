package sctpadapt

import "time"

// event is closed when something has happened for good.
type event chan struct{}

// fire may be repeated, under the mux's lock.
func (e event) fire() {
	if !e.happened() {
		close(e)
	}
}

func (e event) happened() bool {
	select {
	case <-e:
		return true
	default:
		return false
	}
}

func (e event) await(limit time.Duration) bool {
	select {
	case <-e:
		return true
	case <-time.After(limit):
		return false
	}
}

// signal wakes a goroutine, which then looks for work. Its capacity is 1.
type signal chan struct{}

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// wait reports false once end has happened.
func (s signal) wait(end event) bool {
	select {
	case <-s:
		return true
	case <-end:
		return false
	}
}
