package verbs

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/iwarp/iwarp/internal/engine"
	"github.com/iwarp/iwarp/rdmap"
)

// QPConfig describes a queue pair.
type QPConfig struct {
	// SendCQ and RecvCQ take the completions of the two queues, and may be the same.
	SendCQ, RecvCQ *CQ
	// MaxSendWR and MaxRecvWR are the depths of the two queues. 0 is a queue that takes nothing.
	MaxSendWR, MaxRecvWR int
	// MaxSendSGE and MaxRecvSGE are the longest lists that will be posted. 0 means 1.
	MaxSendSGE, MaxRecvSGE int
	// MaxInline is the largest [Inline] request, in bytes.
	MaxInline int
	// SignalAll treats every send request as [Signaled].
	SignalAll bool

	// SRQ, if set, supplies the receives, and MaxRecvWR and MaxRecvSGE have no effect.
	SRQ *SRQ
	// SRQShare is how many of the SRQ's receives the QP may hold until their completions are
	// polled, so that its peer cannot starve the others (RFC 5042 6.4.3.1). 0 is no limit.
	SRQShare int
	// ReceiveWait is how long a Send that finds no receive waits for one, holding up all that
	// follows it. 0 is the device's ReceiveWait.
	ReceiveWait time.Duration
	// Context is the application's own, for finding its state from a completion or an event.
	Context any
}

// QP is a reliable queue pair: one end of one connection.
type QP struct {
	pd     *PD
	number uint32
	config QPConfig
	group  *engine.Group

	mu         sync.Mutex
	stream     *rdmap.Stream
	send, recv workQueue
	closed     bool
	// leading is how the Write of an OpWriteWithImmediate ended.
	leading struct {
		length  uint32
		culprit bool
	}
	link
}

// slots counts a queue's slots. As on hardware, polling a completion is what frees them.
type slots struct {
	depth, posted uint32
	freed         atomic.Uint32
}

func (s *slots) used() uint32 { return s.posted - s.freed.Load() }

func (s *slots) full() bool { return s.used() >= s.depth }

// workQueue is a QP's send or receive queue, between the stream and the CQ.
type workQueue struct {
	slots
	shared *slots // of the SRQ
	// starved is the QP while a Send of its peer waits for a part of its SRQShare to be freed.
	starved atomic.Pointer[QP]
	cq      *CQ
	// silent counts the requests that have completed unsignalled since the last completion.
	silent uint32
	done   []completion // not yet in the CQ
	// discarding drops the completions instead.
	discarding bool
}

func (q *workQueue) free(slots uint32) {
	if slots == 0 {
		return
	}
	if q.freed.Add(slots); q.shared != nil {
		q.shared.freed.Add(slots)
		if qp := q.starved.Swap(nil); qp != nil {
			go qp.retryReceive() // the caller has the CQ's lock, which comes after the QP's
		}
	}
}

func (qp *QP) queueOf(op Opcode) *workQueue {
	if op >= OpRecv {
		return &qp.recv
	}
	return &qp.send
}

// CreateQP makes a queue pair in [StateIdle].
func (pd *PD) CreateQP(config QPConfig) (*QP, error) {
	config.MaxSendSGE, config.MaxRecvSGE = cmp.Or(config.MaxSendSGE, 1), cmp.Or(config.MaxRecvSGE, 1)
	device := pd.device
	config.ReceiveWait = cmp.Or(config.ReceiveWait, device.options.ReceiveWait)
	device.mu.Lock()
	defer device.mu.Unlock()
	if err := pd.checkQP(&config); err != nil {
		return nil, err
	}
	qp := &QP{pd: pd, number: device.lastQPN.Add(1), config: config, group: groupFor(config.SendCQ, config.RecvCQ)}
	qp.send.cq, qp.send.depth = config.SendCQ, uint32(config.MaxSendWR)
	qp.recv.cq, qp.recv.depth = config.RecvCQ, uint32(config.MaxRecvWR)
	if srq := config.SRQ; srq != nil {
		qp.recv.shared, qp.recv.depth = &srq.slots, uint32(config.SRQShare)
		srq.qps++
	}
	qp.renew()
	pd.domain.Streams.Add(1)
	config.SendCQ.qps++
	config.RecvCQ.qps++
	device.options.Auditor.opened(qp, kindQP)
	return qp, nil
}

func (pd *PD) checkQP(c *QPConfig) error {
	switch {
	case c.SendCQ == nil || c.RecvCQ == nil:
		return invalid("a QP needs a SendCQ and a RecvCQ")
	case c.SendCQ.device != pd.device || c.RecvCQ.device != pd.device:
		return invalid("the CQ belongs to another device than the PD")
	case c.SRQ != nil && c.SRQ.pd.device != pd.device:
		return invalid("the SRQ belongs to another device than the PD")
	case c.SRQ != nil && c.SRQ.closed.Load():
		return c.SRQ.checkOpen()
	}
	device := pd.device
	return cmp.Or(
		pd.checkOpen(),
		c.SendCQ.checkOpen(),
		c.RecvCQ.checkOpen(),
		device.within("MaxSendWR", c.MaxSendWR, 0, maxWR),
		device.within("MaxRecvWR", c.MaxRecvWR, 0, maxWR),
		device.within("MaxSendSGE", c.MaxSendSGE, 0, maxSendSGE),
		device.within("MaxRecvSGE", c.MaxRecvSGE, 0, maxRecvSGE),
		device.within("MaxInline", c.MaxInline, 0, maxInline),
		inRange("SRQShare", c.SRQShare, 0, defaultLimits.MaxWR),
		notNegative("ReceiveWait", c.ReceiveWait),
	)
}

// Number tells the QP from the others of its device.
func (qp *QP) Number() uint32 { return qp.number }

// PD is the QP's protection domain.
func (qp *QP) PD() *PD { return qp.pd }

// Context is the QP's [QPConfig].Context.
func (qp *QP) Context() any { return qp.config.Context }

// Config is the QP's configuration, with the defaults filled in.
func (qp *QP) Config() QPConfig {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	return qp.config
}

// Close destroys the QP and flushes its requests. A connection that is still up is closed in
// the background, and what has completed still reaches the peer.
func (qp *QP) Close() error {
	var wasClosed bool
	qp.change(func() {
		wasClosed, qp.closed = qp.closed, true
		qp.stream.Abandon(ErrDisconnected)
	})
	if !wasClosed {
		qp.pd.device.mu.Lock()
		defer qp.pd.device.mu.Unlock()
		qp.pd.domain.Streams.Add(-1)
		qp.send.cq.qps--
		qp.recv.cq.qps--
		qp.pd.device.options.Auditor.closed(qp)
		qp.pd.device.events.drop(Event{QP: qp})
		if srq := qp.config.SRQ; srq != nil {
			srq.forget(qp)
			srq.qps--
		}
	}
	return nil
}
