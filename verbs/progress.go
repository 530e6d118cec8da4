package verbs

import (
	"time"

	"github.com/iwarp/iwarp/internal/engine"
	"github.com/iwarp/iwarp/rdmap"
)

const (
	// gatherWindow is how soon after a write a post counts as part of a burst. It is about the
	// cost of a write: an application that posts more slowly gains nothing from gathering.
	gatherWindow = 3 * time.Microsecond
	// gatherLimit is how many bytes are gathered before they go anyway.
	gatherLimit = 512 << 10
	// gatherOverhead is about what framing adds to a request.
	gatherOverhead = 24
	// bulkBytes in one read suggest that more follow.
	bulkBytes = 2 << 10
)

// pacing decides between writing a post at once, for latency, and gathering it, for throughput.
type pacing struct {
	gathered int
	// lastWrite is when the last write ended, or zero if anything has been received since.
	lastWrite time.Duration
}

var epoch = time.Now()

// dispatch gets size bytes of new requests on their way.
func (qp *QP) dispatch(size int) {
	inBurst := qp.gathered > 0 || qp.lastWrite != 0 && time.Since(epoch)-qp.lastWrite < gatherWindow
	// Without a member, the lower layer's own goroutine is busy during a burst, which gathers too.
	if qp.gathered += size; inBurst && qp.gathered < gatherLimit && qp.member != nil && qp.stream.Err() == nil {
		qp.member.Gather()
		return
	}
	qp.transmit()
}

// transmit sends what is ready and brings everything else up to date with the stream. Every
// change to the stream ends with it. It needs qp.mu.
func (qp *QP) transmit() (activity engine.Activity) {
	qp.gathered = 0
	// RFC 5040 5.5, RFC 7306 7: a Send has completed before a request behind it is answered.
	if len(qp.recv.done) > 0 && qp.publish() {
		activity = engine.Completed
	}
	for qp.stream.Transmit() {
		activity, qp.stirred, qp.lastWrite = activity|engine.Moved, true, time.Since(epoch)
		// With a descriptor the rest waits for the next pass, so that other QPs get their turn.
		if _, more := qp.stream.Wants(); !more || qp.member != nil {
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
	if n := qp.stream.Receive(); n > 0 {
		activity, qp.lastWrite = engine.Moved, 0
		if n >= bulkBytes {
			activity |= engine.Bulk
		}
	}
	activity |= qp.transmit()
	qp.mu.Unlock()
	return activity
}

func (d *driver) Flush() { (*QP)(d).change(func() {}) }

func (d *driver) Fail(cause error) {
	qp := (*QP)(d)
	qp.change(func() { qp.reset(cause) })
}
