package verbs

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/iwarp/iwarp/ddp"
)

// This file has what the drop-in libibverbs needs beyond the verbs of iWARP.

// Unusable is a region that any list may name, but that fails its request in its turn with
// [StatusLocalProtection]. That is how hardware answers a list that PostSend would refuse.
var Unusable = func() *MR {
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
//   - A Send or Write completes when the peer has it, as after [QP.Confirm].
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

// Confirm makes the Sends and Writes of an idle QP's next connection complete only when the peer
// has placed them. A zero-length Read behind them finds that out, unless ORD is 0.
func (qp *QP) Confirm() error {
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

// Permit limits what the peer of this connection may do, whatever the regions grant.
func (qp *QP) Permit(access Access) {
	qp.change(func() { qp.stream.Scope().Denied = accessRemote &^ access })
}

// Reregister gives a region without windows another PD, memory or rights, under the same STag.
// It ends the old registration as Close would. No other call may use the MR meanwhile.
func (mr *MR) Reregister(pd *PD, buf []byte, base uint64, access Access) error {
	mr.mu.Lock()
	defer mr.mu.Unlock()
	device, old := mr.pd.device, mr.installed
	switch {
	case old == nil:
		return fmt.Errorf("the MR is %w", ErrClosed)
	case mr.fast || pd.device != device:
		return invalid("only an MR from RegisterMR can be registered again, and only on its own device")
	}
	device.mu.Lock()
	defer device.mu.Unlock()
	if err := cmp.Or(checkRegion(buf, base, access), pd.checkOpen(), inUse("MR", child{old.Windows(), "bound MW"})); err != nil {
		return err
	}
	region := &ddp.Region{STag: old.STag, Domain: &pd.domain, Access: access, Base: base, Bytes: slices.Clip(buf)}
	device.watch(region)
	old.Revoke()
	device.stags.Replace(region)
	mr.pd.mrs--
	pd.mrs++
	mr.pd, mr.installed = pd, region
	mr.region.Store(region)
	return nil
}

// Context is the QP's [QPConfig].Context.
func (qp *QP) Context() any { return qp.config.Context }

// CheckSend returns the error with which PostSend would refuse one of the requests, if any.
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
func (qp *QP) Abandon() {
	qp.change(func() {
		qp.transmit() // what was gathered would have left hardware by now
		qp.stream.Abandon(ErrDisconnected)
	})
}

// Discard is Close, but leaves no completion of the QP's in its CQs.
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
