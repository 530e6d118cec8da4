package verbs

import (
	"cmp"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/profile"
)

// SRQConfig describes a shared receive queue.
type SRQConfig struct {
	// MaxRecvWR is the queue's depth.
	MaxRecvWR int
	// MaxRecvSGE is the longest list that will be posted. 0 means 1.
	MaxRecvSGE int
}

// SRQ is a receive queue that several QPs share. Each receive completes on the CQ of the QP
// that took it, which [WC].QP names. A QP that fails flushes only those that it has taken.
type SRQ struct {
	pd     *PD
	qps    int // guarded by the device's lock
	closed atomic.Bool

	mu       sync.Mutex
	config   SRQConfig
	slots    slots
	receives ddp.Queue
	limit    int
	waiting  map[*QP]struct{} // with a Send that found no receive
}

// CreateSRQ makes a shared receive queue for memory of this PD. Its QPs may be of any PD.
func (pd *PD) CreateSRQ(config SRQConfig) (*SRQ, error) {
	config.MaxRecvSGE = cmp.Or(config.MaxRecvSGE, 1)
	pd.device.mu.Lock()
	defer pd.device.mu.Unlock()
	if err := cmp.Or(
		pd.checkOpen(),
		pd.device.need(profile.SRQ, "shared receive queues"),
		inRange("MaxRecvWR", config.MaxRecvWR, 1, defaultLimits.MaxWR),
		pd.device.within("MaxRecvSGE", config.MaxRecvSGE, 1, maxRecvSGE),
	); err != nil {
		return nil, err
	}
	pd.srqs++
	s := &SRQ{pd: pd, config: config, slots: slots{depth: uint32(config.MaxRecvWR)}, waiting: map[*QP]struct{}{}}
	pd.device.options.Auditor.opened(s, kindSRQ)
	return s, nil
}

// PostRecv is [QP.PostRecv] for the shared queue.
func (s *SRQ) PostRecv(wrs ...RecvWR) (n int, err error) {
	if err := s.checkOpen(); err != nil {
		return 0, err
	}
	s.mu.Lock()
	for ; n < len(wrs); n++ {
		wr := &wrs[n]
		if err = s.pd.checkRecv(wr, &s.slots, s.config.MaxRecvSGE); err != nil {
			break
		}
		s.slots.posted++
		b := s.receives.Post()
		b.ID = wr.ID
		addList(b, wr.SGL)
		if a := s.pd.device.options.Auditor; a != nil {
			a.postedReceive(nil, &s.slots, wr)
		}
	}
	var waiting map[*QP]struct{}
	if len(s.waiting) > 0 {
		waiting, s.waiting = s.waiting, map[*QP]struct{}{}
	}
	s.mu.Unlock()
	for qp := range waiting {
		qp.retryReceive()
	}
	return n, err
}

// refill moves a receive from the shared queue to the QP, or says why not. It needs qp.mu.
func (qp *QP) refill() (refusal string) {
	s := qp.config.SRQ
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case qp.holdsWholeShare(): // RFC 5042 6.4.3.1
		return fmt.Sprintf("the QP holds its whole SRQShare of %d receives", qp.config.SRQShare)
	case s.receives.Len() == 0:
		if qp.stream.Receives().Patient {
			s.waiting[qp] = struct{}{}
		}
		return "the shared receive queue is empty"
	}
	// Swapping keeps both buffers' storage in use.
	own, shared := qp.stream.PostReceive(), s.receives.Take()
	*own, *shared = *shared, *own
	qp.recv.posted++
	if s.receives.Len() < s.limit {
		s.limit = 0
		s.pd.device.events.add(Event{Type: EventSRQLimit, SRQ: s})
	}
	return ""
}

// holdsWholeShare also asks the poll that frees some of the share to let a waiting Send go on.
func (qp *QP) holdsWholeShare() bool {
	if qp.config.SRQShare == 0 || !qp.recv.full() {
		return false
	}
	if qp.stream.Receives().Patient {
		qp.recv.starved.Store(qp)
	}
	return qp.recv.full() // a poll may have come in between
}

// forget drops a QP that has closed.
func (s *SRQ) forget(qp *QP) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.waiting, qp)
}

// SetLimit asks for one [EventSRQLimit] when a Send leaves fewer than limit receives in the
// queue. 0 withdraws the request.
func (s *SRQ) SetLimit(limit int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := cmp.Or(s.checkOpen(), inRange("the limit", limit, 0, s.config.MaxRecvWR))
	if err == nil {
		s.limit = limit
	}
	return err
}

// Limit is the limit that is set, or 0 once its event has been raised.
func (s *SRQ) Limit() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.limit
}

// Resize changes the queue's depth, to no less than its limit and the slots now in use.
func (s *SRQ) Resize(depth int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := cmp.Or(s.checkOpen(), inRange("the depth", depth, max(1, s.limit, int(s.slots.used())), defaultLimits.MaxWR))
	if err == nil {
		s.config.MaxRecvWR, s.slots.depth = depth, uint32(depth)
	}
	return err
}

// Config is the queue's configuration now.
func (s *SRQ) Config() SRQConfig {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.config
}

func (s *SRQ) checkOpen() error {
	if s.closed.Load() {
		return fmt.Errorf("the SRQ is %w", ErrClosed)
	}
	return nil
}

// Close destroys a queue that no QP uses. The receives still in it end without a completion.
func (s *SRQ) Close() error {
	device := s.pd.device
	device.mu.Lock()
	defer device.mu.Unlock()
	err := inUse("SRQ", child{s.qps, "QP"})
	if err == nil && !s.closed.Swap(true) {
		s.pd.srqs--
		device.options.Auditor.closed(s)
		device.events.drop(Event{SRQ: s})
	}
	return err
}
