package verbs

import "github.com/iwarp/iwarp/rdmap"

// owner is the QP as its RDMAP stream sees it.
type owner QP

func (o *owner) SendDone(w *rdmap.Work, outcome rdmap.Outcome) {
	queue, op, length := &o.send, Opcode(w.Kind), w.Local.Size
	switch {
	case op == opLeadingWrite:
		o.leading.length, o.leading.culprit = length, outcome.Culprit
		return
	case outcome.Err == nil && !w.Signaled:
		queue.silent++
		return
	case op == OpWriteWithImmediate:
		length, outcome.Culprit = o.leading.length, outcome.Culprit || o.leading.culprit
	case op == OpImmediate:
		length = 0
	}
	wc := o.complete(queue, w.Local.ID, op, outcome)
	if outcome.Err == nil {
		wc.Len = int(length)
	} else if b, isBind := w.Task.(*binding); isBind {
		b.cancel()
	}
}

func (o *owner) ReceiveDone(r *rdmap.Received) {
	op := OpRecv
	if r.Op.Immediate() {
		op = OpRecvImmediate
	}
	wc := o.complete(&o.recv, r.ID, op, r.Outcome)
	wc.Len, wc.Solicited, wc.Invalidated, wc.Immediate = int(r.Size), r.Op.Solicited(), r.Invalidated, r.Immediate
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
	if len(qp.send.done)+len(qp.recv.done) == 0 {
		return false
	}
	qp.publishAll()
	return true
}

func (qp *QP) publishAll() {
	if qp.stream.Err() != nil {
		// Across the two queues too, successes go first, then the failure, then what it flushed.
		// An overflow can do no more harm.
		_ = qp.send.publish(qp.send.successes())
		_ = qp.recv.publish(qp.recv.successes())
		if done := qp.recv.done; len(done) > 0 && done[0].Status != StatusFlushed {
			_ = qp.recv.publish(len(done))
		}
	}
	var overflow error
	for _, queue := range [...]*workQueue{&qp.send, &qp.recv} {
		if n := len(queue.done); n > 0 {
			if err := queue.publish(n); overflow == nil {
				overflow = err
			}
		}
	}
	if overflow != nil && qp.stream.Err() == nil {
		qp.stream.Terminate(overflow)
		qp.stream.Transmit()
		qp.publish()
	}
}

// successes counts the new completions before the first failure.
func (q *workQueue) successes() (n int) {
	for n < len(q.done) && q.done[n].Err == nil {
		n++
	}
	return n
}

// publish moves the first n new completions into the CQ.
func (q *workQueue) publish(n int) (overflow error) {
	switch {
	case n == 0:
		return nil
	case q.discarding:
		for i := range n {
			q.free(q.done[i].slots)
		}
	default:
		overflow = q.cq.add(q.done[:n])
	}
	if n == len(q.done) {
		q.done = q.done[:0]
	} else {
		q.done = q.done[n:]
	}
	return overflow
}
