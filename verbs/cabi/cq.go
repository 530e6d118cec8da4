//go:build cabi

package main

// #include "calls.h"
import "C"

import (
	"encoding/binary"
	"math/bits"
	"sync"
	"syscall"
	"unsafe"

	"github.com/iwarp/iwarp/verbs"
)

type completionQueue struct {
	object
	*verbs.CQ
	public              *C.struct_ibv_cq
	events, completions source
	notify              func()

	polling sync.Mutex
	polled  [64]verbs.WC
}

var cqs table[completionQueue]

// roomFor rounds a CQ's size up as devices do, on which programs have come to rely.
func roomFor(size C.int) int {
	if limit := device.Limits().MaxCQE; size > 0 && int(size) < limit {
		return min(1<<bits.Len(uint(size)), limit)
	}
	return int(size)
}

//export iwarp_create_cq
func iwarp_create_cq(public *C.struct_ibv_cq) C.int {
	control.Lock()
	defer control.Unlock()
	queue, err := device.CreateCQ(roomFor(public.cqe))
	if err != nil {
		return status(err)
	}
	cq := &completionQueue{object: object{context: public.context}, CQ: queue, public: public}
	cq.events.channel = channelOf(public.context.async_fd)
	if public.channel != nil {
		cq.completions.channel = channelOf(public.channel.fd)
	}
	cq.notify = func() { cq.completions.raise(public) }
	cq.handle = cqs.add(cq)
	public.handle, public.cqe = cq.handle, C.int(cq.Size())
	return 0
}

//export iwarp_resize_cq
func iwarp_resize_cq(public *C.struct_ibv_cq, size C.int) C.int {
	return status(controlled(&cqs, public.handle, func(cq *completionQueue) error {
		err := cq.Resize(roomFor(size))
		public.cqe = C.int(cq.Size())
		return err
	}))
}

func (cq *completionQueue) destroy() error {
	err := cqs.release(cq.handle, cq.Close())
	if err == nil {
		cq.events.close()
		cq.completions.close()
	}
	return err
}

//export iwarp_destroy_cq
func iwarp_destroy_cq(public *C.struct_ibv_cq, completionEvents, events *C.uint) C.int {
	return status(controlled(&cqs, public.handle, func(cq *completionQueue) error {
		err := cq.destroy()
		if err == nil {
			*completionEvents, *events = cq.completions.taken, cq.events.taken
		}
		return err
	}))
}

//export iwarp_req_notify_cq
func iwarp_req_notify_cq(handle C.uint32_t, solicitedOnly C.bool) C.int {
	cq, err := cqs.get(handle)
	// Without a channel nobody can wait, and the request would only slow polling down.
	if err == nil && cq.public.channel != nil {
		err = cq.Notify(bool(solicitedOnly), cq.notify)
	}
	return status(err)
}

//export iwarp_get_cq_event
func iwarp_get_cq_event(fd C.int, out **C.struct_ibv_cq) C.int {
	public, err := takeEvent[*C.struct_ibv_cq](fd)
	setPointer(out, public)
	return status(err)
}

// setPointer stores one of C's pointers in C's memory, whose old content the collector must not see.
func setPointer[T any](place **T, value *T) {
	*(*uintptr)(unsafe.Pointer(place)) = uintptr(unsafe.Pointer(value))
}

//export iwarp_poll_cq
func iwarp_poll_cq(handle C.uint32_t, room C.int, first *C.struct_ibv_wc) C.int {
	cq, err := cqs.get(handle)
	switch {
	case err != nil:
		return -status(err)
	case room < 0:
		return -C.int(syscall.EINVAL)
	}
	out, count := unsafe.Slice(first, room), 0
	cq.polling.Lock()
	for more := room > 0; more; {
		n, _ := cq.Poll(cq.polled[:min(len(cq.polled), len(out)-count)]) // fails only once destroyed
		for i := range n {
			convertCompletion(&out[count+i], &cq.polled[i])
		}
		count += n
		more = n == len(cq.polled) && count < len(out)
	}
	cq.polling.Unlock()
	return C.int(count)
}

var completionOpcodes = [...]uint32{
	verbs.OpSend: C.IBV_WC_SEND, verbs.OpSendWithInvalidate: C.IBV_WC_SEND,
	verbs.OpWrite: C.IBV_WC_RDMA_WRITE, verbs.OpWriteWithImmediate: C.IBV_WC_RDMA_WRITE, verbs.OpRead: C.IBV_WC_RDMA_READ,
	verbs.OpFetchAdd: C.IBV_WC_FETCH_ADD, verbs.OpCmpSwap: C.IBV_WC_COMP_SWAP,
	verbs.OpBindMW: C.IBV_WC_BIND_MW, verbs.OpLocalInvalidate: C.IBV_WC_LOCAL_INV,
	verbs.OpRecv: C.IBV_WC_RECV, verbs.OpRecvImmediate: C.IBV_WC_RECV_RDMA_WITH_IMM,
}

var completionStatuses = [...]uint32{
	verbs.StatusSuccess: C.IBV_WC_SUCCESS, verbs.StatusFlushed: C.IBV_WC_WR_FLUSH_ERR,
	verbs.StatusLocalLength: C.IBV_WC_LOC_LEN_ERR, verbs.StatusLocalProtection: C.IBV_WC_LOC_PROT_ERR,
	verbs.StatusLocalAccess: C.IBV_WC_LOC_ACCESS_ERR, verbs.StatusLocalOperation: C.IBV_WC_LOC_QP_OP_ERR,
	verbs.StatusBadResponse: C.IBV_WC_BAD_RESP_ERR, verbs.StatusBindError: C.IBV_WC_MW_BIND_ERR,
	verbs.StatusRemoteAccess: C.IBV_WC_REM_ACCESS_ERR, verbs.StatusRemoteInvalidRequest: C.IBV_WC_REM_INV_REQ_ERR,
	verbs.StatusRemoteOperation: C.IBV_WC_REM_OP_ERR, verbs.StatusReceiverNotReady: C.IBV_WC_RNR_RETRY_EXC_ERR,
	verbs.StatusPeerGone: C.IBV_WC_RETRY_EXC_ERR,
}

func convertCompletion(out *C.struct_ibv_wc, wc *verbs.WC) {
	qp := queuePairOf(wc.QP)
	*out = C.struct_ibv_wc{
		wr_id: C.uint64_t(wc.ID), status: completionStatuses[wc.Status], opcode: completionOpcodes[wc.Op],
		byte_len: C.uint32_t(wc.Len), qp_num: qp.number,
	}
	switch {
	case wc.Err != nil:
		qp.explain(wc.Err)
	case wc.Op == verbs.OpRecvImmediate:
		out.wc_flags = C.IBV_WC_WITH_IMM
		binary.BigEndian.PutUint32(out.anon0[:], uint32(wc.Immediate))
	case wc.Invalidated != 0:
		out.wc_flags = C.IBV_WC_WITH_INV
		binary.NativeEndian.PutUint32(out.anon0[:], uint32(wc.Invalidated))
	}
}
