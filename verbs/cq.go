package verbs

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/iwarp/iwarp/internal/engine"
	"github.com/iwarp/iwarp/internal/ring"
)

// CQ is a completion queue.
type CQ struct {
	device *Device
	qps    int
	// groups drive the connections of the CQ's QPs. There is one, unless a QP joined two CQs
	// that each had their own.
	groups atomic.Pointer[[]*engine.Group]

	mu      sync.Mutex
	size    int
	entries ring.Ring[completion]
	length  atomic.Int64 // of entries
	spin    engine.Helper
	closed  chan struct{}

	// urgentUntil is the position behind the last entry that counts as solicited.
	urgentUntil               uint64
	waiters, solicitedWaiters waiters
	notification              notification
}

// completion is a WC, and the slots of its work queue that polling it frees.
type completion struct {
	WC
	slots uint32
}

// CreateCQ makes a completion queue for size completions. A QP that adds one more fails with
// [ErrOverflow]; the sum of the depths of the work queues that use the CQ is always enough.
func (d *Device) CreateCQ(size int) (*CQ, error) {
	if err := d.within("the CQ's size", size, 1, maxCQE); err != nil {
		return nil, err
	}
	if err := d.adopt(&d.cqs); err != nil {
		return nil, err
	}
	cq := &CQ{device: d, size: size, closed: make(chan struct{})}
	cq.waiters.arrived, cq.solicitedWaiters.arrived = make(chan struct{}, 1), make(chan struct{}, 1)
	cq.groups.Store(new([]*engine.Group))
	d.options.Auditor.opened(cq, kindCQ)
	return cq, nil
}

// Size is how many completions the CQ is made for.
func (cq *CQ) Size() int {
	cq.mu.Lock()
	defer cq.mu.Unlock()
	return cq.size
}

// Resize changes the CQ's size, to no less than the completions that it holds.
func (cq *CQ) Resize(size int) error {
	cq.mu.Lock()
	defer cq.mu.Unlock()
	err := cmp.Or(cq.checkOpen(), cq.device.within("the CQ's size", size, max(1, cq.entries.Len()), maxCQE))
	if err == nil {
		cq.size = size
	}
	return err
}

// Poll fills wcs with the oldest completions and returns their number, without blocking. If
// there are none it moves the connections' bytes itself, which gives the lowest latency.
func (cq *CQ) Poll(wcs []WC) (int, error) { return cq.poll(wcs, true) }

// poll is one function because each return after a system call is mispredicted.
func (cq *CQ) poll(wcs []WC, spinning bool) (int, error) {
	supply := engine.Plenty
	if waiting := int(cq.length.Load()); waiting == 0 {
		supply = engine.None
	} else if waiting < len(wcs) {
		supply = engine.Some
	}
	var activity engine.Activity
	for _, g := range *cq.groups.Load() {
		activity |= g.Poll(supply)
	}
	if cq.length.Load() > 0 {
		if n := cq.take(wcs); n > 0 {
			cq.spin.Hit()
			return n, nil
		}
	}
	if activity != 0 {
		cq.spin.Hit()
	} else if spinning {
		cq.spin.Miss(&cq.device.engine)
	}
	return 0, cq.checkOpen()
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
	if a := cq.device.options.Auditor; a != nil {
		a.polled(wcs[:n])
	}
	return n
}

// add appends completions, and returns an error if they do not fit. None is lost either way.
func (cq *CQ) add(completions []completion) (err error) {
	cq.mu.Lock()
	urgent := false
	for i := range completions {
		*cq.entries.Push() = completions[i]
		if completions[i].urgent() {
			urgent, cq.urgentUntil = true, cq.entries.Tail()
		}
	}
	if cq.entries.Len() > cq.size {
		err = fmt.Errorf("%w: it was made for %d completions; poll it sooner or make it larger", ErrOverflow, cq.size)
		cq.device.events.add(Event{Type: EventCQOverflow, CQ: cq, Err: err})
	}
	cq.publish()
	cq.notification.answer(urgent)
	cq.mu.Unlock()
	return err
}

// publish shows the entries to pollers and waiters. It needs cq.mu.
func (cq *CQ) publish() {
	cq.length.Store(int64(cq.entries.Len()))
	if cq.holdsLocked(false) {
		cq.waiters.wake()
	}
	if cq.holdsLocked(true) {
		cq.solicitedWaiters.wake()
	}
}

// groupFor gives the group for a QP on two CQs, and makes both poll it. It needs the device's lock.
func groupFor(send, recv *CQ) *engine.Group {
	group := &engine.Group{Engine: &send.device.engine}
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
		cq.device.options.Auditor.closed(cq)
		cq.device.events.drop(Event{CQ: cq})
		cq.mu.Lock()
		defer cq.mu.Unlock()
		cq.notification.withdraw()
		// Nobody need poll what is left, and an SRQ must not lose its slots to that.
		for i := cq.entries.Head(); i != cq.entries.Tail(); i++ {
			entry := cq.entries.At(i)
			entry.QP.queueOf(entry.Op).free(entry.slots)
			entry.slots = 0
		}
	}
	return err
}
