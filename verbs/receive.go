package verbs

import (
	"fmt"
	"time"
)

// PostRecv adds requests to the receive queue and returns how many it accepted. An error is
// about the first of the others. Each Send from the peer takes the oldest receive.
func (qp *QP) PostRecv(wrs ...RecvWR) (n int, err error) {
	qp.mu.Lock()
	for ; n < len(wrs); n++ {
		wr := &wrs[n]
		if err = qp.checkRecv(wr); err != nil {
			break
		}
		qp.recv.posted++
		b := qp.stream.PostReceive()
		b.ID = wr.ID
		addList(b, wr.SGL)
		if a := qp.pd.device.options.Auditor; a != nil {
			a.postedReceive(qp, &qp.recv.slots, wr)
		}
	}
	if qp.stream.Err() != nil || qp.stream.Stalled() {
		qp.resume(false)
		qp.transmit()
	}
	qp.mu.Unlock()
	return n, err
}

func (qp *QP) checkRecv(wr *RecvWR) error {
	switch {
	case qp.closed:
		return fmt.Errorf("the QP is %w", ErrClosed)
	case qp.config.SRQ != nil:
		return invalid("the QP takes its receives from an SRQ; post them there")
	}
	return qp.pd.checkRecv(wr, &qp.recv.slots, qp.config.MaxRecvSGE)
}

func (pd *PD) checkRecv(wr *RecvWR, queue *slots, maxSGE int) error {
	switch {
	case len(wr.SGL) > maxSGE:
		return invalid("the list has %d elements, but the queue's MaxRecvSGE is %d", len(wr.SGL), maxSGE)
	case queue.full():
		return queue.fullError(errRecvQueueFull, "MaxRecvWR")
	}
	_, err := pd.checkList(wr.SGL, AccessLocalWrite, false)
	return err
}

// SetReceiveWait changes the QP's [QPConfig].ReceiveWait, for the Sends that have yet to arrive.
func (qp *QP) SetReceiveWait(wait time.Duration) error {
	if err := notNegative("ReceiveWait", wait); err != nil {
		return err
	}
	qp.mu.Lock()
	defer qp.mu.Unlock()
	qp.config.ReceiveWait = wait
	if !qp.stream.Stalled() { // or else endWait does it
		qp.stream.Receives().Patient = wait > 0
	}
	return nil
}

// awaitReceive gives a Send that has found no receive its deadline.
func (qp *QP) awaitReceive() {
	if qp.receiveTimer != nil {
		return
	}
	var timer *time.Timer
	timer = qp.after(qp.config.ReceiveWait, func() {
		if qp.receiveTimer == timer {
			qp.resume(true)
		}
	})
	qp.receiveTimer = timer
}

// resume lets a Send that waits for a receive try again. transmit must follow.
func (qp *QP) resume(giveUp bool) {
	if qp.stream.Resume(giveUp) {
		qp.endWait()
	}
}

func (qp *QP) retryReceive() { qp.change(func() { qp.resume(false) }) }

// endWait follows a Send that waits no more, whether it has its receive or the stream has stopped.
func (qp *QP) endWait() {
	qp.receiveTimer.Stop()
	qp.receiveTimer, qp.stream.Receives().Patient = nil, qp.config.ReceiveWait > 0
	// Without a descriptor, nothing announces again what arrived meanwhile.
	for more := qp.member == nil; more; {
		more = qp.stream.Receive() > 0
		qp.transmit()
	}
}
