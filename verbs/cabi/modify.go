//go:build cabi

package main

// #include "calls.h"
import "C"

import (
	"syscall"

	"github.com/iwarp/iwarp/verbs"
)

// What ibv_modify_qp(3) requires of a reliable QP. The connection manager of iWARP gives none of it.
const (
	requiredForRTR = C.IBV_QP_AV | C.IBV_QP_PATH_MTU | C.IBV_QP_DEST_QPN | C.IBV_QP_RQ_PSN |
		C.IBV_QP_MAX_DEST_RD_ATOMIC | C.IBV_QP_MIN_RNR_TIMER
	requiredForRTS = C.IBV_QP_SQ_PSN | C.IBV_QP_MAX_QP_RD_ATOMIC | C.IBV_QP_RETRY_CNT | C.IBV_QP_RNR_RETRY | C.IBV_QP_TIMEOUT
)

const remoteFlags = C.IBV_ACCESS_REMOTE_READ | C.IBV_ACCESS_REMOTE_WRITE | C.IBV_ACCESS_REMOTE_ATOMIC

var stateNames = [...]string{"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"}

//export iwarp_modify_qp
func iwarp_modify_qp(public *C.struct_ibv_qp, attr *C.struct_ibv_qp_attr, mask C.int) C.int {
	return explained("ibv_modify_qp", controlled(&qps, public.handle, func(qp *queuePair) error {
		if err := checkAttributes(attr, mask); err != nil {
			return err
		}
		before := qp.attr
		copyAttributes(&qp.attr, attr, mask)
		if mask&C.IBV_QP_STATE != 0 {
			if err := qp.move(attr.qp_state, mask); err != nil {
				qp.attr = before
				return err
			}
		}
		if qp.direct != nil { // iWARP's connection manager grants everything
			permitted, _ := accessOf(qp.attr.qp_access_flags & remoteFlags)
			qp.direct.qp.SetPeerAccess(permitted)
			qp.pd.direct = true
		}
		return nil
	}))
}

func checkAttributes(attr *C.struct_ibv_qp_attr, mask C.int) error {
	switch {
	case mask&(C.IBV_QP_CAP|C.IBV_QP_ALT_PATH|C.IBV_QP_RATE_LIMIT) != 0:
		return refuse(syscall.EOPNOTSUPP, "a QP cannot be resized, and has no alternate path or rate limit")
	case mask&C.IBV_QP_STATE != 0 && attr.qp_state > C.IBV_QPS_ERR:
		return refuse(syscall.EINVAL, "there is no state %d", attr.qp_state)
	case mask&C.IBV_QP_PORT != 0 && attr.port_num != C.IWARP_PORT:
		return refuse(syscall.EINVAL, "port_num is %d, but the only port is %d", attr.port_num, C.IWARP_PORT)
	case mask&C.IBV_QP_PKEY_INDEX != 0 && attr.pkey_index != 0:
		return refuse(syscall.EINVAL, "pkey_index is %d, but the only P_Key is at 0", attr.pkey_index)
	case mask&C.IBV_QP_AV != 0 && attr.ah_attr.is_global != 0 && attr.ah_attr.grh.sgid_index != 0:
		return refuse(syscall.EINVAL, "sgid_index is %d, but the only GID is at 0", attr.ah_attr.grh.sgid_index)
	case mask&C.IBV_QP_MAX_QP_RD_ATOMIC != 0 && attr.max_rd_atomic > maxReadDepth,
		mask&C.IBV_QP_MAX_DEST_RD_ATOMIC != 0 && attr.max_dest_rd_atomic > maxReadDepth:
		return refuse(syscall.EINVAL, "max_rd_atomic and max_dest_rd_atomic are at most %d", maxReadDepth)
	}
	return nil
}

func copyIf[T any](set C.int, to, from *T) {
	if set != 0 {
		*to = *from
	}
}

func copyAttributes(to, from *C.struct_ibv_qp_attr, mask C.int) {
	copyIf(mask&C.IBV_QP_ACCESS_FLAGS, &to.qp_access_flags, &from.qp_access_flags)
	copyIf(mask&C.IBV_QP_PORT, &to.port_num, &from.port_num)
	copyIf(mask&C.IBV_QP_AV, &to.ah_attr, &from.ah_attr)
	copyIf(mask&C.IBV_QP_PATH_MTU, &to.path_mtu, &from.path_mtu)
	copyIf(mask&C.IBV_QP_DEST_QPN, &to.dest_qp_num, &from.dest_qp_num)
	copyIf(mask&C.IBV_QP_RQ_PSN, &to.rq_psn, &from.rq_psn)
	copyIf(mask&C.IBV_QP_SQ_PSN, &to.sq_psn, &from.sq_psn)
	copyIf(mask&C.IBV_QP_TIMEOUT, &to.timeout, &from.timeout)
	copyIf(mask&C.IBV_QP_RETRY_CNT, &to.retry_cnt, &from.retry_cnt)
	copyIf(mask&C.IBV_QP_RNR_RETRY, &to.rnr_retry, &from.rnr_retry)
	copyIf(mask&C.IBV_QP_MIN_RNR_TIMER, &to.min_rnr_timer, &from.min_rnr_timer)
	copyIf(mask&C.IBV_QP_MAX_QP_RD_ATOMIC, &to.max_rd_atomic, &from.max_rd_atomic)
	copyIf(mask&C.IBV_QP_MAX_DEST_RD_ATOMIC, &to.max_dest_rd_atomic, &from.max_dest_rd_atomic)
}

func (qp *queuePair) move(to uint32, mask C.int) (err error) {
	from, current := qp.presentState(), qp.current.Load()
	switch {
	case to == C.IBV_QPS_RESET:
		return qp.open(current.Config())
	case to == C.IBV_QPS_ERR:
		qp.direct.stop()
		current.Abandon()
	case to == C.IBV_QPS_SQD && qp.direct != nil:
		return refuse(syscall.EOPNOTSUPP, "iWARP has no state in which the send queue pauses")
	case to == C.IBV_QPS_SQD: // iWARP's Closing, which rdma_disconnect asks for in any state
		if current.State() == verbs.StateRTS {
			_ = current.Modify(verbs.StateClosing) // fails if the connection has just ended
		}
		return nil
	case qp.managed && to != C.IBV_QPS_SQE: // the connection decides
		return nil
	case from == C.IBV_QPS_INIT && to == C.IBV_QPS_RTR && mask&(C.IBV_QP_AV|C.IBV_QP_DEST_QPN) != 0:
		if err = require(to, mask, requiredForRTR); err == nil {
			qp.direct, err = qp.link()
		}
	case from == C.IBV_QPS_RTR && to == C.IBV_QPS_RTS && qp.direct != nil:
		if err = require(to, mask, requiredForRTS); err == nil {
			qp.direct.readyToSend()
		}
	case to <= C.IBV_QPS_RTS && (to == from+1 || to == from && to != C.IBV_QPS_RTR):
	default:
		err = refuse(syscall.EINVAL, "a QP cannot move from %s to %s", stateNames[from], stateNames[to])
	}
	if err == nil {
		qp.state.Store(to)
	}
	return err
}

func require(state uint32, mask, required C.int) error {
	if missing := required &^ mask; missing != 0 {
		return refuse(syscall.EINVAL, "the move to %s needs the attributes %#x too; see ibv_modify_qp(3)", stateNames[state], missing)
	}
	return nil
}
