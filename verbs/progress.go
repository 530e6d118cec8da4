package verbs

import (
	"github.com/iwarp/iwarp/internal/engine"
	"github.com/iwarp/iwarp/rdmap"
)

// bulkBytes in one read suggest that more follow.
const bulkBytes = 2 << 10

// transmit sends what is ready and brings everything else up to date with the stream. Every
// change to the stream ends with it. It needs qp.mu.
func (qp *QP) transmit() (activity engine.Activity) {
	qp.endBurst()
	// RFC 5040 5.5, RFC 7306 7: a Send has completed before a request behind it is answered.
	if len(qp.recv.done) > 0 && qp.publish() {
		activity = engine.Completed
	}
	for qp.stream.Transmit() {
		activity |= engine.Moved
		qp.stirred, qp.lastWrite, qp.streamed = true, engine.Now(), 0
		if _, more := qp.stream.Wants(); !more {
			break
		}
		// With a descriptor the rest waits for the next pass, so that other QPs get their turn.
		if qp.member != nil {
			activity |= engine.Bulk
			qp.member.Backlog(qp.lastWrite)
			break
		}
	}
	if qp.publish() {
		activity |= engine.Completed
	}
	if qp.stream.Stalled() {
		qp.awaitReceive()
	} else if qp.receiveTimer != nil {
		qp.endWait()
	}
	if qp.stream.State() > rdmap.Running {
		qp.windDown()
	} else if qp.stream.Waiting() {
		qp.awaitPeer()
	}
	if qp.member != nil {
		qp.member.Want(qp.stream.Wants())
	}
	return activity
}

// driver is the QP as the engine sees it.
type driver QP

func (d *driver) Progress() (activity engine.Activity) {
	qp := (*QP)(d)
	qp.mu.Lock()
	n := qp.stream.Receive()
	if n > 0 {
		activity, qp.lastWrite = engine.Moved, 0
	}
	activity |= qp.transmit()
	if n >= bulkBytes && qp.member != nil {
		activity |= engine.Bulk
		if _, backlogged := qp.stream.Wants(); !backlogged {
			qp.member.Rest(qp.restAfter(n, qp.stream.ReadsBehind(), engine.Now()))
		}
	}
	qp.mu.Unlock()
	return activity
}

func (d *driver) Flush() { (*QP)(d).change(func() {}) }

func (d *driver) Fail(cause error) {
	qp := (*QP)(d)
	qp.change(func() { qp.reset(cause) })
}
