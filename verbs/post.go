package verbs

import (
	"encoding/binary"
	"fmt"
	"math"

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
		if a := qp.pd.device.options.Auditor; a != nil {
			a.postedSend(qp, &wrs[n])
		}
		size += int(min(length, gatherLimit)) + gatherOverhead
	}
	if n > 0 {
		qp.dispatch(size)
	}
	qp.mu.Unlock()
	return n, err
}

func (qp *QP) checkSend(wr *SendWR) (length uint32, err error) {
	state, fetches, inline := qp.stream.State(), fetchingOps.has(wr.Op), wr.Flags&Inline != 0
	switch {
	case qp.closed:
		return 0, fmt.Errorf("the QP is %w", ErrClosed)
	case state == rdmap.Idle && qp.patience == 0:
		return 0, invalid("the QP is not connected; only receives can be posted before that")
	case state == rdmap.Closing && qp.disconnecting: // RFC 5041 6.2.1
		return 0, invalid("the QP is disconnecting")
	case wr.Op >= OpRecv:
		return 0, invalid("%v is no operation for the send queue", wr.Op)
	case wr.Flags&^allSendFlags != 0:
		return 0, invalid("flags %#x have unknown bits", uint8(wr.Flags))
	case fetches && inline:
		return 0, invalid("a %v cannot be inline", wr.Op)
	case fetches && qp.params.ORD == 0 && state == rdmap.Running:
		return 0, invalid("this connection allows no Reads or atomics: its outbound Read depth (ORD) is 0")
	case len(wr.SGL) > qp.config.MaxSendSGE:
		return 0, invalid("the list has %d elements, but the QP's MaxSendSGE is %d", len(wr.SGL), qp.config.MaxSendSGE)
	case qp.send.full():
		return 0, qp.send.fullError(errSendQueueFull, "MaxSendWR")
	}
	var need Access
	if fetches {
		need = AccessLocalWrite
	}
	if length, err = qp.pd.checkList(wr.SGL, need, inline); err != nil {
		return 0, err
	}
	switch {
	case inline && int64(length) > int64(qp.config.MaxInline):
		return 0, invalid("the inline request has %d bytes, but the QP's MaxInline is %d", length, qp.config.MaxInline)
	case remoteOps.has(wr.Op) && wr.Remote.STag == 0 && length > 0:
		return 0, invalid("the %v has no Remote.STag", wr.Op)
	case wr.Op == OpSend || wr.Op == OpWrite:
		return length, nil
	}
	if err := qp.pd.device.checkProfile(wr); err != nil {
		return 0, err
	}
	return length, qp.checkOperands(wr, length)
}

// checkOperands makes the checks that only some operations need.
func (qp *QP) checkOperands(wr *SendWR, length uint32) error {
	switch {
	case listlessOps.has(wr.Op) && length > 0:
		return invalid("a request for %v takes no list", wr.Op)
	case (wr.Op == OpSendWithInvalidate || wr.Op == OpLocalInvalidate) && wr.Invalidate == 0:
		return invalid("the %v has no STag in Invalidate", wr.Op)
	case wr.Op == OpReadWithInvalidate && (len(wr.SGL) != 1 || length == 0):
		return invalid("a %v needs a list of one element that is not empty", wr.Op)
	case wr.Op == OpReadWithInvalidate:
		return checkInvalidation(wr.SGL[0].MR.region.Load())
	case atomicOps.has(wr.Op) && wr.Atomic == nil:
		return invalid("the %v has no operands in Atomic", wr.Op)
	case atomicOps.has(wr.Op) && length != rdmap.AtomicSize:
		return invalid("the list of a %v has %d bytes, but must have %d", wr.Op, length, rdmap.AtomicSize)
	case wr.Op == OpBindMW || wr.Op == OpFastRegister:
		return qp.checkBind(wr.Op, wr.Bind)
	}
	return nil
}

// A full queue is routine for an application that posts until it is told to stop, so its errors
// are made once.
var (
	errSendQueueFull = fmt.Errorf("the send %w: poll the completion of a signalled request to free slots", ErrQueueFull)
	errRecvQueueFull = fmt.Errorf("the receive %w: poll a completion to free its slot", ErrQueueFull)
)

func (q *slots) fullError(routine error, setting string) error {
	if q.depth == 0 {
		return fmt.Errorf("the %w: its %s is 0", ErrQueueFull, setting)
	}
	return routine
}

func (qp *QP) enqueueSend(wr *SendWR) {
	qp.send.posted++
	var w *rdmap.Work
	if atomicOps.has(wr.Op) {
		w = qp.stream.PostAtomic(atomicRequest(wr))
	} else {
		w = qp.stream.PostSend()
		w.Op = wireOpcode(wr.Op, wr.Flags)
	}
	w.Fence, w.STag, w.Offset = wr.Flags&Fence != 0, wr.Remote.STag, wr.Remote.Offset
	if wr.Flags&Inline != 0 {
		for i := range wr.SGL {
			w.AppendInline(wr.SGL[i].Buf)
		}
	} else {
		addList(&w.Local.Buffer, wr.SGL)
	}
	if wr.Op != OpSend && wr.Op != OpWrite {
		w = qp.addOperands(w, wr)
	}
	w.Local.ID, w.Kind, w.Signaled = wr.ID, uint8(wr.Op), wr.Flags&Signaled != 0 || qp.config.SignalAll
}

// addOperands finishes what only some operations need, and returns the work that will complete wr.
func (qp *QP) addOperands(w *rdmap.Work, wr *SendWR) *rdmap.Work {
	switch wr.Op {
	case OpSendWithInvalidate:
		w.STag = wr.Invalidate
	case OpRead, OpReadWithInvalidate:
		if w.Local.Size == 0 {
			break
		}
		// The wire has room for one sink. The response is matched to the Read and scattered here.
		first := &w.Local.Spans[0]
		offset, _ := offsetIn(first.Region, first.Bytes)
		w.Local.STag, w.Local.Offset = first.Region.STag, first.Region.Base+offset
		if wr.Op == OpReadWithInvalidate {
			w.Task = (*revocation)(first.Region)
		}
	case OpWriteWithImmediate: // RFC 7306 6
		w.Kind = uint8(opLeadingWrite)
		w = qp.stream.PostSend()
		w.Op = wireOpcode(OpImmediate, wr.Flags)
		fallthrough
	case OpImmediate:
		var value [rdmap.ImmediateSize]byte
		binary.BigEndian.PutUint64(value[:], wr.Immediate)
		w.AppendInline(value[:])
	case OpBindMW, OpFastRegister:
		w.Task = qp.prepareBind(wr.Op, wr.Bind)
	case OpLocalInvalidate:
		w.Task = &invalidation{qp.pd, wr.Invalidate}
	default:
	}
	return w
}

// wireOpcodes has each operation's first message: plain, and solicited.
var wireOpcodes = [...][2]rdmap.Opcode{
	OpSend:               {rdmap.OpSend, rdmap.OpSendSolicited},
	OpSendWithInvalidate: {rdmap.OpSendInvalidate, rdmap.OpSendSolicitedInvalidate},
	OpWrite:              {rdmap.OpWrite, rdmap.OpWrite},
	OpRead:               {rdmap.OpReadRequest, rdmap.OpReadRequest},
	OpReadWithInvalidate: {rdmap.OpReadRequest, rdmap.OpReadRequest},
	OpImmediate:          {rdmap.OpImmediate, rdmap.OpImmediateSolicited},
	OpWriteWithImmediate: {rdmap.OpWrite, rdmap.OpWrite},
	OpFetchAdd:           {rdmap.OpAtomicRequest, rdmap.OpAtomicRequest},
	OpCmpSwap:            {rdmap.OpAtomicRequest, rdmap.OpAtomicRequest},
	OpBindMW:             {rdmap.NoMessage, rdmap.NoMessage},
	OpFastRegister:       {rdmap.NoMessage, rdmap.NoMessage},
	OpLocalInvalidate:    {rdmap.NoMessage, rdmap.NoMessage},
}

func wireOpcode(op Opcode, flags SendFlags) rdmap.Opcode {
	return wireOpcodes[op][flags&Solicited/Solicited]
}

func atomicRequest(wr *SendWR) rdmap.AtomicRequest {
	a := wr.Atomic
	// RFC 7306 5.2.1 gives the values of the fields that a FetchAdd does not use.
	request := rdmap.AtomicRequest{Op: rdmap.FetchAdd, Data: a.Add, Mask: a.AddMask, CompareMask: math.MaxUint64}
	if wr.Op == OpCmpSwap {
		request = rdmap.AtomicRequest{Op: rdmap.CmpSwap, Data: a.Swap, Mask: ^a.Keep, Compare: a.Compare, CompareMask: ^a.Ignore}
	}
	request.STag, request.Offset = wr.Remote.STag, wr.Remote.Offset
	return request
}
