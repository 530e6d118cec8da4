package verbs

import (
	"cmp"
	"fmt"
	"sync"
	"sync/atomic"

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
}

// State is the state of a QP.
type State uint8

const (
	// StateIdle is a QP that is not connected. Receives can be posted.
	StateIdle State = iota
	// StateRTS is a connected QP, ready to send.
	StateRTS
	// StateClosing is a QP that finishes its work before a graceful close.
	StateClosing
	// StateError is a QP whose connection has ended, for the reason that [QP.Err] gives.
	// Whatever is posted to it is flushed.
	StateError
)

// String gives the state's name.
func (s State) String() string {
	return nameOf([]string{"Idle", "RTS", "Closing", "Error"}, s, "state")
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
	link
}

// workQueue counts a queue's slots. As on hardware, polling a completion is what frees them.
type workQueue struct {
	cq     *CQ
	depth  uint32
	posted uint32
	freed  atomic.Uint32
	// silent counts the requests that have completed unsignalled since the last completion.
	silent uint32
	done   []completion // not yet in the CQ
}

func (q *workQueue) full() bool { return q.posted-q.freed.Load() >= q.depth }

func (q *workQueue) free(slots uint32) {
	if slots > 0 {
		q.freed.Add(slots)
	}
}

func (qp *QP) queueOf(op Opcode) *workQueue {
	if op == OpRecv {
		return &qp.recv
	}
	return &qp.send
}

// CreateQP makes a queue pair in [StateIdle].
func (pd *PD) CreateQP(config QPConfig) (*QP, error) {
	config.MaxSendSGE, config.MaxRecvSGE = cmp.Or(config.MaxSendSGE, 1), cmp.Or(config.MaxRecvSGE, 1)
	device := pd.device
	device.mu.Lock()
	defer device.mu.Unlock()
	if err := pd.checkQP(&config); err != nil {
		return nil, err
	}
	qp := &QP{pd: pd, number: device.lastQPN.Add(1), config: config, group: groupFor(config.SendCQ, config.RecvCQ)}
	qp.send.cq, qp.send.depth = config.SendCQ, uint32(config.MaxSendWR)
	qp.recv.cq, qp.recv.depth = config.RecvCQ, uint32(config.MaxRecvWR)
	qp.stream = rdmap.NewStream(&pd.domain, (*owner)(qp))
	qp.stopped, qp.ended = make(chan struct{}), make(chan struct{})
	pd.domain.Streams.Add(1)
	config.SendCQ.qps++
	config.RecvCQ.qps++
	return qp, nil
}

func (pd *PD) checkQP(c *QPConfig) error {
	switch {
	case pd.closed:
		return fmt.Errorf("the PD is %w", ErrClosed)
	case c.SendCQ == nil || c.RecvCQ == nil:
		return invalid("a QP needs a SendCQ and a RecvCQ")
	case c.SendCQ.device != pd.device || c.RecvCQ.device != pd.device:
		return invalid("the CQ belongs to another device than the PD")
	}
	limits := &pd.device.limits
	return cmp.Or(
		c.SendCQ.checkOpen(),
		c.RecvCQ.checkOpen(),
		inRange("MaxSendWR", c.MaxSendWR, 0, limits.MaxWR),
		inRange("MaxRecvWR", c.MaxRecvWR, 0, limits.MaxWR),
		inRange("MaxSendSGE", c.MaxSendSGE, 0, limits.MaxSGE),
		inRange("MaxRecvSGE", c.MaxRecvSGE, 0, limits.MaxSGE),
		inRange("MaxInline", c.MaxInline, 0, limits.MaxInline),
	)
}

// Number tells the QP from the others of its device.
func (qp *QP) Number() uint32 { return qp.number }

// PD is the QP's protection domain.
func (qp *QP) PD() *PD { return qp.pd }

// State is the QP's state now.
func (qp *QP) State() State {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	return qp.state()
}

func (qp *QP) state() State {
	return [...]State{
		rdmap.Idle: StateIdle, rdmap.Running: StateRTS, rdmap.Closing: StateClosing,
		rdmap.Draining: StateError, rdmap.Ended: StateError,
	}[qp.stream.State()]
}

// Done is closed when the QP enters [StateError], after its requests have been flushed.
func (qp *QP) Done() <-chan struct{} { return qp.stopped }

// Err is why the QP is in [StateError], and nil before: [ErrDisconnected] if nothing failed.
func (qp *QP) Err() error {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	return qp.stream.Err()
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
	}
	return nil
}
