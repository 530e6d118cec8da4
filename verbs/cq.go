package verbs

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/iwarp/iwarp/internal/engine"
	"github.com/iwarp/iwarp/internal/ring"
)

// pollsPerYield is how many empty polls pass before other goroutines get the processor.
const pollsPerYield = 512

// CQ is a completion queue.
type CQ struct {
	device *Device
	size   int
	qps    int
	// groups drive the connections of the CQ's QPs. There is one, unless a QP joined two CQs
	// that each had their own.
	groups atomic.Pointer[[]*engine.Group]

	mu         sync.Mutex
	entries    ring.Ring[completion]
	length     atomic.Int64 // of entries
	waiters    int
	emptyPolls atomic.Uint32
	arrived    chan struct{}
	closed     chan struct{}
}

// completion is a WC, and the slots of its work queue that polling it frees.
type completion struct {
	WC
	slots uint32
}

// CreateCQ makes a completion queue for size completions. A QP that adds one more fails with
// [ErrOverflow]; the sum of the depths of the work queues that use the CQ is always enough.
func (d *Device) CreateCQ(size int) (*CQ, error) {
	if err := inRange("the CQ's size", size, 1, d.limits.MaxCQE); err != nil {
		return nil, err
	}
	if err := d.adopt(&d.cqs); err != nil {
		return nil, err
	}
	cq := &CQ{device: d, size: size, arrived: make(chan struct{}, 1), closed: make(chan struct{})}
	cq.groups.Store(new([]*engine.Group))
	return cq, nil
}

// Poll fills wcs with the oldest completions and returns their number, without blocking. If
// there are none it moves the connections' bytes itself, which gives the lowest latency.
func (cq *CQ) Poll(wcs []WC) (int, error) {
	if n := cq.poll(wcs); n > 0 {
		return n, nil
	}
	if cq.emptyPolls.Add(1)%pollsPerYield == 0 {
		runtime.Gosched()
	}
	return 0, cq.checkOpen()
}

func (cq *CQ) poll(wcs []WC) int {
	if waiting := int(cq.length.Load()); waiting == 0 {
		cq.eachGroup((*engine.Group).Poll)
	} else if waiting < len(wcs) {
		cq.eachGroup((*engine.Group).Flush)
	}
	if cq.length.Load() == 0 {
		return 0
	}
	return cq.take(wcs)
}

// Wait is Poll, but sleeps until there is at least one completion, ctx ends or the CQ is closed.
func (cq *CQ) Wait(ctx context.Context, wcs []WC) (int, error) {
	if len(wcs) == 0 {
		return 0, invalid("Wait needs room for at least one completion")
	}
	for {
		if n := cq.poll(wcs); n > 0 {
			return n, nil
		}
		if err := cq.sleep(ctx); err != nil {
			return 0, err
		}
	}
}

func (cq *CQ) sleep(ctx context.Context) (err error) {
	groups := *cq.groups.Load()
	for _, g := range groups {
		g.Sleep()
	}
	if cq.addWaiter(1) {
		select {
		case <-cq.arrived:
		case <-cq.closed:
			err = cq.checkOpen()
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	cq.addWaiter(-1)
	for _, g := range groups {
		g.Wake()
	}
	return err
}

// addWaiter changes the number of waiters, and reports whether the CQ is empty.
func (cq *CQ) addWaiter(delta int) bool {
	cq.mu.Lock()
	defer cq.mu.Unlock()
	cq.waiters += delta
	return cq.entries.Len() == 0
}

func (cq *CQ) take(wcs []WC) int {
	cq.mu.Lock()
	n := min(len(wcs), cq.entries.Len())
	var queue *workQueue
	var slots uint32
	for i := range n {
		entry := cq.entries.Front()
		wcs[i] = entry.WC
		if next := entry.QP.queueOf(entry.Op); next != queue {
			queue.free(slots)
			queue, slots = next, 0
		}
		slots += entry.slots
		entry.QP, entry.Err = nil, nil
		cq.entries.Pop()
	}
	queue.free(slots)
	cq.publish()
	cq.mu.Unlock()
	return n
}

// add appends completions, and reports whether they fitted. None is lost either way.
func (cq *CQ) add(completions []completion) (fitted bool) {
	cq.mu.Lock()
	for i := range completions {
		*cq.entries.Push() = completions[i]
	}
	fitted = cq.entries.Len() <= cq.size
	cq.publish()
	cq.mu.Unlock()
	return fitted
}

// publish shows the length to pollers, and wakes a waiter, who wakes the next. It needs cq.mu.
func (cq *CQ) publish() {
	cq.length.Store(int64(cq.entries.Len()))
	if cq.waiters > 0 && cq.entries.Len() > 0 {
		select {
		case cq.arrived <- struct{}{}:
		default:
		}
	}
}

func (cq *CQ) eachGroup(do func(*engine.Group)) {
	for _, g := range *cq.groups.Load() {
		do(g)
	}
}

// groupFor gives the group for a QP on two CQs, and makes both poll it. It needs the device's lock.
func groupFor(send, recv *CQ) *engine.Group {
	group := &engine.Group{Running: &send.device.background}
	if existing := slices.Concat(*send.groups.Load(), *recv.groups.Load()); len(existing) > 0 {
		group = existing[0]
	}
	for _, cq := range []*CQ{send, recv} {
		if groups := *cq.groups.Load(); !slices.Contains(groups, group) {
			cq.groups.Store(new(append(slices.Clip(groups), group)))
		}
	}
	return group
}

func (cq *CQ) checkOpen() error {
	select {
	case <-cq.closed:
		return fmt.Errorf("the CQ is %w", ErrClosed)
	default:
		return nil
	}
}

// Close destroys a CQ that no QP uses, and wakes those who wait on it.
func (cq *CQ) Close() error {
	cq.device.mu.Lock()
	defer cq.device.mu.Unlock()
	err := inUse("CQ", child{cq.qps, "QP"})
	if err == nil && cq.checkOpen() == nil {
		close(cq.closed)
		cq.device.cqs--
	}
	return err
}
