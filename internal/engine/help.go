package engine

import (
	"sync/atomic"
	"time"
)

const (
	// lostTurn is how long a yield takes, at least, if another busy thread shares the processor.
	lostTurn = 50 * time.Microsecond
	// maxHelpGap between two polls shows an application that has other things to do.
	maxHelpGap = 50 * time.Microsecond
	// maxHelpLull without activity ends the help. It outlasts a time slice that the peer has lost.
	maxHelpLull = 10 * time.Millisecond
)

// Helper is a [Spin] that does the work of another group's goroutine when there are too few
// processors for both. perftest's server, for one, spins on an idle CQ while its data arrives on
// another, and would take a third of a processor from the transfer.
type Helper struct {
	spin    Spin
	helping atomic.Pointer[Group]
	// When the last poll ended, and the last that moved bytes.
	lastPoll, lastMoved atomic.Int64
}

// Miss notes a poll that found nothing.
func (h *Helper) Miss(e *Engine) {
	if g := h.helping.Load(); g != nil && h.help(g) {
		return
	}
	if h.spin.due() && yield() >= lostTurn {
		h.offer(e, Now())
	}
}

// Hit notes a poll that found something, to which the application now turns.
func (h *Helper) Hit() {
	h.spin.hit()
	if h.helping.Load() != nil {
		h.quit()
	}
}

func (h *Helper) offer(e *Engine, now time.Duration) {
	if g := e.transferring.Load(); g != nil && h.helping.CompareAndSwap(nil, g) {
		h.lastMoved.Store(int64(now))
	}
	h.lastPoll.Store(int64(now))
}

func (h *Helper) help(g *Group) (moved bool) {
	if now := int64(Now()); now-h.lastPoll.Load() > int64(maxHelpGap) || now-h.lastMoved.Load() > int64(maxHelpLull) {
		h.quit()
		return false
	}
	moved = g.Poll(None) != 0
	now := int64(Now())
	if h.lastPoll.Store(now); moved {
		h.lastMoved.Store(now)
	}
	return moved
}

func (h *Helper) quit() {
	if g := h.helping.Swap(nil); g != nil {
		g.handBack()
	}
}
