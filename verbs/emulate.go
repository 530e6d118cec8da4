package verbs

import (
	"fmt"
	"time"

	"github.com/iwarp/iwarp/ddp"
)

// This file has what the drop-in libibverbs needs beyond the verbs of iWARP.

// UnusableMR is a region that any list may name, but that fails its request in its turn with
// [StatusLocalProtection]. It stands for a bad lkey, which hardware reports in the completion
// where PostSend would refuse the list.
var UnusableMR = func() *MR {
	mr := new(MR)
	region := new(ddp.Region)
	region.Revoke()
	mr.region.Store(region)
	return mr
}()

// EmulateInfiniBand gives an idle QP, until it is next made idle, the manners that programs
// without a connection manager count on:
//
//   - Requests can be posted at once, and wait up to patience for the connection.
//   - A Send or Write completes when the peer has it, as after [QP.ConfirmPlacement].
//   - The QP stays in RTS when the peer leaves, until a request fails with [StatusPeerGone].
func (qp *QP) EmulateInfiniBand(patience time.Duration) error {
	if patience <= 0 {
		return invalid("the patience is %v, but must be positive", patience)
	}
	qp.mu.Lock()
	defer qp.mu.Unlock()
	err := qp.checkIdle()
	if err == nil {
		qp.patience = patience
		qp.stream.Emulate()
	}
	return err
}

// ConfirmPlacement makes the Sends and Writes of an idle QP's next connection complete only when
// the peer has placed them, as on InfiniBand. A zero-length Read behind them finds that out,
// unless ORD is 0.
func (qp *QP) ConfirmPlacement() error {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	err := qp.checkIdle()
	if err == nil {
		qp.stream.Confirm()
	}
	return err
}

// awaitPeer gives the requests of a QP that is not connected yet their deadline.
func (qp *QP) awaitPeer() {
	if qp.peerTimer == nil {
		qp.peerTimer = qp.after(qp.patience, func() {
			if qp.stream.Waiting() {
				qp.stream.Lose(fmt.Errorf("no connection to it came about within %v", qp.patience))
			}
		})
	}
}

// SetPeerAccess limits what the peer of this connection may do, whatever the regions grant.
// It is libibverbs' qp_access_flags.
func (qp *QP) SetPeerAccess(access Access) {
	qp.change(func() { qp.stream.Scope().Denied = accessRemote &^ access })
}

// CheckSend returns the error with which PostSend would refuse one of the requests, if any.
// It lets a caller post all of them or none, as ibv_wr_complete does.
func (qp *QP) CheckSend(wrs ...SendWR) error {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	for i := range wrs {
		if _, err := qp.checkSend(&wrs[i]); err != nil {
			return err
		}
	}
	if len(wrs) > int(qp.send.depth-qp.send.used()) {
		return errSendQueueFull
	}
	return nil
}

// Abandon flushes the requests as [QP.Abort] does, but what has completed still reaches the peer.
// That is what libibverbs programs expect of a move to IBV_QPS_ERR.
func (qp *QP) Abandon() {
	qp.change(func() {
		qp.transmit() // what was gathered would have left hardware by now
		qp.stream.Abandon(ErrDisconnected)
	})
}

// Discard is Close, but leaves no completion of the QP's in its CQs, as ibv_destroy_qp does.
func (qp *QP) Discard() error {
	// This also sends what was gathered, which would have left hardware by now.
	qp.change(func() { qp.send.discarding, qp.recv.discarding = true, true })
	err := qp.Close()
	qp.send.cq.purge(qp)
	qp.recv.cq.purge(qp)
	return err
}

func (cq *CQ) purge(qp *QP) {
	cq.mu.Lock()
	defer cq.mu.Unlock()
	for range cq.entries.Len() {
		entry := *cq.entries.Front()
		*cq.entries.Front() = completion{}
		cq.entries.Pop()
		if entry.QP == qp {
			qp.queueOf(entry.Op).free(entry.slots)
			continue
		}
		if *cq.entries.Push() = entry; entry.urgent() {
			cq.urgentUntil = cq.entries.Tail()
		}
	}
	cq.publish()
}
