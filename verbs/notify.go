package verbs

import (
	"context"

	"github.com/iwarp/iwarp/internal/engine"
)

// waiters are the goroutines that sleep until a CQ has something for them.
type waiters struct {
	count   int
	arrived chan struct{}
}

// wake wakes one waiter, who wakes the next. It needs the CQ's lock.
func (w *waiters) wake() {
	if w.count > 0 {
		select {
		case w.arrived <- struct{}{}:
		default:
		}
	}
}

// notification is a request of Notify's that has not been answered.
type notification struct {
	call          func()
	solicitedOnly bool
	groups        []*engine.Group // which were told that the application sleeps
}

// urgent reports whether the completion counts as solicited.
func (wc *WC) urgent() bool { return wc.Solicited || wc.Status != StatusSuccess }

// Wait is Poll, but sleeps until there is at least one completion, ctx ends or the CQ is closed.
func (cq *CQ) Wait(ctx context.Context, wcs []WC) (int, error) { return cq.wait(ctx, wcs, false) }

// WaitSolicited is Wait, but sleeps until the CQ holds a failed request or a receive that the
// peer marked as [Solicited]. It then takes the oldest completions, of any kind.
func (cq *CQ) WaitSolicited(ctx context.Context, wcs []WC) (int, error) {
	return cq.wait(ctx, wcs, true)
}

func (cq *CQ) wait(ctx context.Context, wcs []WC, solicited bool) (int, error) {
	if len(wcs) == 0 {
		return 0, invalid("a wait needs room for at least one completion")
	}
	for {
		if !solicited || cq.holds(true) {
			if n, err := cq.poll(wcs, false); n > 0 || err != nil {
				return n, err
			}
		}
		if err := cq.sleep(ctx, solicited); err != nil {
			return 0, err
		}
	}
}

func (cq *CQ) sleep(ctx context.Context, solicited bool) (err error) {
	waiters := &cq.waiters
	if solicited {
		waiters = &cq.solicitedWaiters
	}
	groups := *cq.groups.Load()
	for _, g := range groups {
		g.Sleep()
	}
	cq.mu.Lock()
	if !cq.holdsLocked(solicited) {
		waiters.count++
		cq.mu.Unlock()
		select {
		case <-waiters.arrived:
		case <-cq.closed:
			err = cq.checkOpen()
		case <-ctx.Done():
			err = ctx.Err()
		}
		cq.mu.Lock()
		waiters.count--
	}
	cq.mu.Unlock()
	for _, g := range groups {
		g.Wake()
	}
	return err
}

func (cq *CQ) holds(solicited bool) bool {
	cq.mu.Lock()
	defer cq.mu.Unlock()
	return cq.holdsLocked(solicited)
}

func (cq *CQ) holdsLocked(solicited bool) bool {
	if solicited {
		return cq.urgentUntil > cq.entries.Head()
	}
	return cq.entries.Len() > 0
}

// Notify is libibverbs' ibv_req_notify_cq, for event loops that cannot use Wait. It asks for
// one call when the next completion is added, or with solicitedOnly the next that WaitSolicited
// would wake for; those that are there already do not count. The call comes with locks held: it
// must not block, nor use this package. A second request replaces the first, but does not narrow it.
func (cq *CQ) Notify(solicitedOnly bool, call func()) error {
	if call == nil {
		return invalid("the function to call is nil")
	}
	groups := *cq.groups.Load()
	for _, g := range groups {
		g.Sleep()
	}
	cq.mu.Lock()
	defer cq.mu.Unlock()
	solicitedOnly = solicitedOnly && (cq.notification.call == nil || cq.notification.solicitedOnly)
	cq.notification.withdraw()
	cq.notification = notification{call, solicitedOnly, groups}
	err := cq.checkOpen()
	if err != nil {
		cq.notification.withdraw()
	}
	return err
}

func (n *notification) withdraw() {
	for _, g := range n.groups {
		g.Wake()
	}
	*n = notification{}
}

// answer makes the call, if one was requested for such a completion. It needs the CQ's lock.
func (n *notification) answer(urgent bool) {
	if call := n.call; call != nil && (urgent || !n.solicitedOnly) {
		n.withdraw()
		call()
	}
}
