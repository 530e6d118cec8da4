package verbs

import (
	"fmt"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/rdmap"
)

// PostSend adds requests to the send queue and returns how many it accepted. An error is about
// the first of the others, which leave no trace. Each accepted request completes exactly once,
// in order, though one that is not [Signaled] shows that only if it fails.
func (qp *QP) PostSend(wrs ...SendWR) (n int, err error) {
	qp.mu.Lock()
	size := 0
	for ; n < len(wrs); n++ {
		var length uint32
		if length, err = qp.checkSend(&wrs[n]); err != nil {
			break
		}
		qp.enqueueSend(&wrs[n])
		size += int(min(length, gatherLimit)) + gatherOverhead
	}
	if n > 0 {
		qp.dispatch(size)
	}
	qp.mu.Unlock()
	return n, err
}

func (qp *QP) checkSend(wr *SendWR) (length uint32, err error) {
	state := qp.stream.State()
	switch {
	case qp.closed:
		return 0, fmt.Errorf("the QP is %w", ErrClosed)
	case state == rdmap.Idle:
		return 0, invalid("the QP is not connected; only receives can be posted before that")
	case state == rdmap.Closing && qp.disconnecting: // RFC 5041 6.2.1
		return 0, invalid("the QP is disconnecting")
	case wr.Op >= OpRecv:
		return 0, invalid("%v is no operation for the send queue", wr.Op)
	case wr.Flags&^allSendFlags != 0:
		return 0, invalid("flags %#x have unknown bits", uint8(wr.Flags))
	case wr.Op == OpRead && wr.Flags&Inline != 0:
		return 0, invalid("a Read cannot be inline")
	case wr.Op == OpRead && qp.params.ORD == 0 && state == rdmap.Running:
		return 0, invalid("this connection allows no Reads: its outbound Read depth (ORD) is 0")
	case len(wr.SGL) > qp.config.MaxSendSGE:
		return 0, invalid("the list has %d elements, but the QP's MaxSendSGE is %d", len(wr.SGL), qp.config.MaxSendSGE)
	case qp.send.full():
		return 0, qp.send.fullError(errSendQueueFull, "MaxSendWR")
	}
	var need Access
	if wr.Op == OpRead {
		need = AccessLocalWrite
	}
	if length, err = qp.pd.checkList(wr.SGL, need, wr.Flags&Inline != 0); err != nil {
		return 0, err
	}
	switch {
	case wr.Flags&Inline != 0 && int64(length) > int64(qp.config.MaxInline):
		return 0, invalid("the inline request has %d bytes, but the QP's MaxInline is %d", length, qp.config.MaxInline)
	case (wr.Op == OpWrite || wr.Op == OpRead) && wr.Remote.STag == 0 && length > 0:
		return 0, invalid("the %v has no Remote.STag", wr.Op)
	case wr.Op == OpSendWithInvalidate && wr.Invalidate == 0:
		return 0, invalid("the %v has no STag in Invalidate", wr.Op)
	}
	return length, nil
}

// A full queue is routine for an application that posts until it is told to stop, so its errors
// are made once.
var (
	errSendQueueFull = fmt.Errorf("the send %w: poll the completion of a signalled request to free slots", ErrQueueFull)
	errRecvQueueFull = fmt.Errorf("the receive %w: poll a completion to free its slot", ErrQueueFull)
)

func (q *workQueue) fullError(routine error, setting string) error {
	if q.depth == 0 {
		return fmt.Errorf("the %w: its %s is 0", ErrQueueFull, setting)
	}
	return routine
}

// checkList checks that the RNIC may use a list's memory, and returns its size.
func (pd *PD) checkList(list []SGE, need Access, inline bool) (uint32, error) {
	var length int64
	for i := range list {
		sge := &list[i]
		length += int64(len(sge.Buf))
		if inline || len(sge.Buf) == 0 {
			continue
		}
		if sge.MR == nil {
			return 0, invalid("list element %d has no MR", i)
		}
		region := sge.MR.region
		switch _, inside := offsetIn(region, sge.Buf); {
		case sge.MR.pd != pd:
			return 0, invalid("the MR of list element %d belongs to another PD", i)
		case !region.Valid():
			return 0, invalid("the MR of list element %d was deregistered or invalidated", i)
		case !inside:
			return 0, invalid("list element %d is not a slice of its MR's bytes", i)
		case region.Access&need != need:
			return 0, invalid("the MR of list element %d lacks AccessLocalWrite", i)
		}
	}
	if limit := pd.device.limits.MaxMessage; length > limit {
		return 0, invalid("the list has %d bytes, but a message has at most %d", length, limit)
	}
	return uint32(length), nil
}

func addList(b *ddp.Buffer, list []SGE) {
	for i := range list {
		if sge := &list[i]; len(sge.Buf) > 0 {
			b.Add(ddp.Span{Region: sge.MR.region, Bytes: sge.Buf})
		}
	}
}

func (qp *QP) enqueueSend(wr *SendWR) {
	qp.send.posted++
	w := qp.stream.PostSend()
	w.Local.ID, w.Op = wr.ID, wireOpcode(wr)
	w.Signaled, w.Fence = wr.Flags&Signaled != 0 || qp.config.SignalAll, wr.Flags&Fence != 0
	w.STag, w.Offset = wr.Remote.STag, wr.Remote.Offset
	if wr.Op == OpSendWithInvalidate {
		w.STag = wr.Invalidate
	}
	if wr.Flags&Inline != 0 {
		for i := range wr.SGL {
			w.AppendInline(wr.SGL[i].Buf)
		}
		return
	}
	addList(&w.Local.Buffer, wr.SGL)
	if wr.Op == OpRead && w.Local.Size > 0 {
		// The wire has room for one sink. The response is matched to the Read and scattered here.
		first := &w.Local.Spans[0]
		offset, _ := offsetIn(first.Region, first.Bytes)
		w.Local.STag, w.Local.Offset = first.Region.STag, first.Region.Base+offset
	}
}

func wireOpcode(wr *SendWR) rdmap.Opcode {
	solicited := wr.Flags&Solicited != 0
	switch {
	case wr.Op == OpWrite:
		return rdmap.OpWrite
	case wr.Op == OpRead:
		return rdmap.OpReadRequest
	case wr.Op == OpSendWithInvalidate && solicited:
		return rdmap.OpSendSolicitedInvalidate
	case wr.Op == OpSendWithInvalidate:
		return rdmap.OpSendInvalidate
	case solicited:
		return rdmap.OpSendSolicited
	default:
		return rdmap.OpSend
	}
}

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
	}
	if qp.stream.Err() != nil {
		qp.transmit()
	}
	qp.mu.Unlock()
	return n, err
}

func (qp *QP) checkRecv(wr *RecvWR) error {
	switch {
	case qp.closed:
		return fmt.Errorf("the QP is %w", ErrClosed)
	case len(wr.SGL) > qp.config.MaxRecvSGE:
		return invalid("the list has %d elements, but the QP's MaxRecvSGE is %d", len(wr.SGL), qp.config.MaxRecvSGE)
	case qp.recv.full():
		return qp.recv.fullError(errRecvQueueFull, "MaxRecvWR")
	}
	_, err := qp.pd.checkList(wr.SGL, AccessLocalWrite, false)
	return err
}
