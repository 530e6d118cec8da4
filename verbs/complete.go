package verbs

import (
	"fmt"

	"github.com/iwarp/iwarp/rdmap"
)

// owner is the QP as its RDMAP stream sees it.
type owner QP

func (o *owner) SendDone(w *rdmap.Work, outcome rdmap.Outcome) {
	queue := &o.send
	if outcome.Err == nil && !w.Signaled {
		queue.silent++
		return
	}
	op := OpSend
	switch {
	case w.Op == rdmap.OpWrite:
		op = OpWrite
	case w.Op == rdmap.OpReadRequest:
		op = OpRead
	case w.Op.Invalidates():
		op = OpSendWithInvalidate
	}
	wc := o.complete(queue, w.Local.ID, op, outcome)
	if outcome.Err == nil {
		wc.Len = int(w.Local.Size)
	}
}

func (o *owner) ReceiveDone(r *rdmap.Received) {
	wc := o.complete(&o.recv, r.ID, OpRecv, r.Outcome)
	wc.Len, wc.Solicited, wc.Invalidated = int(r.Size), r.Op.Solicited(), r.Invalidated
}

func (o *owner) complete(queue *workQueue, id uint64, op Opcode, outcome rdmap.Outcome) *WC {
	queue.done = append(queue.done, completion{})
	c := &queue.done[len(queue.done)-1]
	c.ID, c.QP, c.Op, c.Status, c.Err = id, (*QP)(o), op, statusOf(outcome, op), outcome.Err
	c.slots, queue.silent = queue.silent+1, 0
	return &c.WC
}

// publish moves the new completions into the CQs, and reports whether there were any.
func (qp *QP) publish() bool {
	if len(qp.send.done) == 0 && len(qp.recv.done) == 0 {
		return false
	}
	queues := [...]*workQueue{&qp.send, &qp.recv}
	// The request that failed goes ahead of those that its failure flushed.
	if done := qp.recv.done; len(done) > 0 && qp.stream.Err() != nil && hasCulprit(done) {
		queues[0], queues[1] = queues[1], queues[0]
	}
	var overflowed *CQ
	for _, queue := range queues {
		if len(queue.done) > 0 && !queue.cq.add(queue.done) {
			overflowed = queue.cq
		}
		queue.done = queue.done[:0]
	}
	if overflowed != nil && qp.stream.Err() == nil {
		qp.stream.Terminate(fmt.Errorf("%w: it was made for %d completions; poll it sooner or make it larger",
			ErrOverflow, overflowed.size))
		qp.stream.Transmit()
		qp.publish()
	}
	return true
}

func hasCulprit(done []completion) bool {
	for i := range done {
		if done[i].Status > StatusFlushed {
			return true
		}
	}
	return false
}
