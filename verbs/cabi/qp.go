//go:build cabi

package main

// #include "calls.h"
import "C"

import (
	"cmp"
	"errors"
	"net/netip"
	"sync/atomic"
	"syscall"

	"github.com/iwarp/iwarp/verbs"
)

// minInline is granted unasked, as by hardware.
const minInline = 64

type queuePair struct {
	object
	public *C.struct_ibv_qp
	number C.uint32_t
	pd     *domain
	// current is replaced by a reset.
	current  atomic.Pointer[verbs.QP]
	events   source
	sends    sendList
	receives receiveList
	// state is the one that the program asked for last. The connection may have moved on.
	state     atomic.Uint32
	explained atomic.Bool

	// The control lock guards the rest.
	attr    C.struct_ibv_qp_attr
	port    *reservation // which number names
	managed bool         // by the connection manager
	direct  *directLink  // nil unless the program has named the peer's QP itself
}

var (
	qps         table[queuePair]
	qpsByNumber = map[C.uint32_t]*queuePair{}
)

func queuePairOf(qp *verbs.QP) *queuePair { return qp.Context().(*queuePair) }

// explain says once what made the connection fail.
func (qp *queuePair) explain(err error) {
	ordinary := errors.Is(err, verbs.ErrDisconnected) || errors.Is(err, verbs.ErrAborted)
	if err != nil && !ordinary && !qp.explained.Swap(true) {
		say("QP %#06x failed: %v", qp.number, err)
	}
}

//export iwarp_create_qp
func iwarp_create_qp(public *C.struct_ibv_qp, capacity *C.struct_ibv_qp_cap, signalAll C.bool) C.int {
	return status(controlled(&pds, public.pd.handle, func(pd *domain) (err error) {
		qp := &queuePair{object: object{context: public.context}, public: public, pd: pd}
		config := verbs.QPConfig{
			MaxSendWR: int(capacity.max_send_wr), MaxSendSGE: int(capacity.max_send_sge), SignalAll: bool(signalAll),
			MaxInline: max(int(capacity.max_inline_data), min(minInline, device.Limits().MaxInline)), Context: qp,
		}
		if public.srq == nil {
			config.MaxRecvWR, config.MaxRecvSGE = int(capacity.max_recv_wr), int(capacity.max_recv_sge)
		}
		if err := findQueues(&config, public); err != nil {
			return err
		}
		if len(qpsByNumber) >= maxQueuePairs {
			return syscall.ENOMEM
		}
		if qp.port, err = reserve(netip.AddrPortFrom(settings.Address, 0), socketOptions{}); err != nil {
			return err
		}
		if err := qp.open(config); err != nil {
			qp.port.release()
			return err
		}
		qp.number, qp.handle = numberOf(qp.port.at), qps.add(qp)
		qp.sends.pd, qp.receives.pd, qp.events.channel = pd, pd, channelOf(public.context.async_fd)
		qpsByNumber[qp.number] = qp
		qp.state.Store(C.IBV_QPS_INIT) // iWARP's Idle, as siw reports it
		public.handle, public.qp_num, *capacity = qp.handle, qp.number, qp.attr.cap
		return nil
	}))
}

func findQueues(config *verbs.QPConfig, public *C.struct_ibv_qp) error {
	send, sendErr := cqs.get(public.send_cq.handle)
	recv, recvErr := cqs.get(public.recv_cq.handle)
	if err := cmp.Or(sendErr, recvErr); err != nil {
		return err
	}
	config.SendCQ, config.RecvCQ = send.CQ, recv.CQ
	owner := public.context
	if public.srq != nil {
		s, err := srqs.get(public.srq.handle)
		if err != nil {
			return err
		}
		config.SRQ, owner = s.SRQ, s.context
	}
	if send.context != public.context || recv.context != public.context || owner != public.context {
		return syscall.EINVAL
	}
	return nil
}

// open puts the queue pair into the reset state, on a new QP.
func (qp *queuePair) open(config verbs.QPConfig) error {
	config.ReceiveWait = 0
	fresh, err := qp.pd.CreateQP(config)
	if err != nil {
		return err
	}
	qp.close()
	config = fresh.Config()
	qp.attr = C.struct_ibv_qp_attr{cap: C.struct_ibv_qp_cap{
		max_send_wr: C.uint32_t(config.MaxSendWR), max_send_sge: C.uint32_t(config.MaxSendSGE), max_inline_data: C.uint32_t(config.MaxInline),
	}}
	if config.SRQ == nil {
		qp.attr.cap.max_recv_wr, qp.attr.cap.max_recv_sge = C.uint32_t(config.MaxRecvWR), C.uint32_t(config.MaxRecvSGE)
	}
	qp.managed = false
	qp.state.Store(C.IBV_QPS_RESET)
	qp.explained.Store(false)
	qp.current.Store(fresh)
	return nil
}

// close ends the present QP. As on hardware, its completions go with it.
func (qp *queuePair) close() {
	qp.direct.stop()
	qp.direct = nil
	if old := qp.current.Load(); old != nil {
		qp.explain(old.Err())
		_ = old.Discard() // never fails
	}
}

func (qp *queuePair) destroy() error {
	qp.events.close()
	qp.close()
	qp.port.release()
	delete(qpsByNumber, qp.number)
	return qps.release(qp.handle, nil)
}

//export iwarp_destroy_qp
func iwarp_destroy_qp(public *C.struct_ibv_qp, events *C.uint) C.int {
	return status(controlled(&qps, public.handle, func(qp *queuePair) error {
		*events = qp.events.close()
		return qp.destroy()
	}))
}

func (qp *queuePair) presentState() uint32 {
	switch state := qp.current.Load().State(); {
	case state >= verbs.StateTerminate:
		return C.IBV_QPS_ERR
	case state == verbs.StateClosing:
		return C.IBV_QPS_SQD
	case state == verbs.StateRTS && qp.managed:
		return C.IBV_QPS_RTS
	default:
		return qp.state.Load()
	}
}

//export iwarp_query_qp
func iwarp_query_qp(public *C.struct_ibv_qp, attr *C.struct_ibv_qp_attr, signalAll *C.int) C.int {
	return status(controlled(&qps, public.handle, func(qp *queuePair) error {
		*attr = qp.attr
		attr.qp_state = qp.presentState()
		attr.cur_qp_state = attr.qp_state
		if params := qp.current.Load().Params(); qp.managed {
			attr.max_rd_atomic, attr.max_dest_rd_atomic = depthOf(params.ORD), depthOf(params.IRD)
			attr.path_mtu = C.IBV_MTU_4096
		}
		if qp.current.Load().Config().SignalAll {
			*signalAll = 1
		}
		return nil
	}))
}

func depthOf(depth int) C.uint8_t { return C.uint8_t(min(depth, maxReadDepth)) }
