//go:build cabi

package main

/*
#include "calls.h"

// cgo does not look into unions.
typedef __typeof__(((struct ibv_send_wr *)0)->wr.rdma) rdma_operands;
typedef __typeof__(((struct ibv_send_wr *)0)->wr.atomic) atomic_operands;
typedef __typeof__(((struct ibv_send_wr *)0)->bind_mw) bind_operands;
*/
import "C"

import (
	"cmp"
	"encoding/binary"
	"math"
	"syscall"
	"unsafe"

	"github.com/iwarp/iwarp/verbs"
)

type sendList struct {
	lists
	requests []verbs.SendWR
	atomics  []verbs.Atomic
}

type receiveList struct {
	lists
	requests []verbs.RecvWR
}

//export iwarp_post_send
func iwarp_post_send(handle C.uint32_t, first *C.struct_ibv_send_wr, bad **C.struct_ibv_send_wr, asOne C.bool) C.int {
	qp, err := qps.get(handle)
	if err == nil {
		qp.sends.Lock()
		var posted int
		posted, err = qp.postSend(first, bool(asOne))
		if qp.sends.Unlock(); err == nil {
			return 0
		}
		for range posted {
			first = first.next
		}
		setPointer(bad, first)
	}
	return explained("ibv_post_send", err)
}

func (qp *queuePair) postSend(first *C.struct_ibv_send_wr, asOne bool) (posted int, err error) {
	l, current := &qp.sends, qp.current.Load()
	// iWARP does not tell RTR from RTS, and perftest's server sends its credits in RTR.
	if state := qp.state.Load(); state < C.IBV_QPS_RTR && current.Err() == nil {
		return 0, refuse(syscall.EINVAL, "the QP is in state %s, not RTS", stateNames[state])
	}
	l.requests, l.elements, l.atomics = l.requests[:0], l.elements[:0], l.atomics[:0]
	for wr := first; wr != nil && err == nil; wr = wr.next {
		l.requests = append(l.requests, verbs.SendWR{})
		if err = l.convertSend(&l.requests[len(l.requests)-1], wr); err != nil {
			l.requests = l.requests[:len(l.requests)-1]
		}
	}
	if asOne && (err != nil || len(l.requests) > 1) {
		if err := cmp.Or(err, current.CheckSend(l.requests...)); err != nil {
			return 0, err
		}
	}
	posted, refused := current.PostSend(l.requests...)
	if refused != nil && qp.state.Load() == C.IBV_QPS_SQD {
		// After rdma_disconnect, programs post a request to learn from its flush that all is over.
		<-current.Done()
		more, again := current.PostSend(l.requests[posted:]...)
		posted, refused = posted+more, again
	}
	if refused != nil {
		return posted, refused
	}
	return posted, err
}

var sendFlags = func() (table [16]verbs.SendFlags) {
	for flags := range table {
		for theirs, ours := range map[int]verbs.SendFlags{
			C.IBV_SEND_FENCE: verbs.Fence, C.IBV_SEND_SIGNALED: verbs.Signaled,
			C.IBV_SEND_SOLICITED: verbs.Solicited, C.IBV_SEND_INLINE: verbs.Inline,
		} {
			if flags&theirs != 0 {
				table[flags] |= ours
			}
		}
	}
	return table
}()

func (l *sendList) convertSend(out *verbs.SendWR, wr *C.struct_ibv_send_wr) error {
	if int(wr.send_flags) >= len(sendFlags) {
		return refuse(syscall.EINVAL, "send_flags %#x have bits that are not for a reliable QP", wr.send_flags)
	}
	out.ID, out.Flags = uint64(wr.wr_id), sendFlags[wr.send_flags]
	rdma, written := (*C.rdma_operands)(unsafe.Pointer(&wr.wr)), false
	remote := verbs.RemoteBuffer{STag: verbs.STag(rdma.rkey), Offset: uint64(rdma.remote_addr)}
	switch wr.opcode {
	case C.IBV_WR_SEND:
		out.Op = verbs.OpSend
	case C.IBV_WR_SEND_WITH_INV:
		out.Op, out.Invalidate = verbs.OpSendWithInvalidate, wireKey(binary.NativeEndian.Uint32(wr.anon0[:]))
	case C.IBV_WR_RDMA_WRITE:
		out.Op, out.Remote = verbs.OpWrite, remote
	case C.IBV_WR_RDMA_WRITE_WITH_IMM:
		out.Op, out.Remote, out.Immediate = verbs.OpWriteWithImmediate, remote, uint64(binary.BigEndian.Uint32(wr.anon0[:]))
	case C.IBV_WR_RDMA_READ:
		out.Op, out.Remote, written = verbs.OpRead, remote, true
	case C.IBV_WR_ATOMIC_FETCH_AND_ADD, C.IBV_WR_ATOMIC_CMP_AND_SWP:
		written = true
		l.convertAtomic(out, wr)
	case C.IBV_WR_LOCAL_INV:
		out.Op, out.Invalidate = verbs.OpLocalInvalidate, wireKey(binary.NativeEndian.Uint32(wr.anon0[:]))
		out.Flags &^= verbs.Inline
		return nil
	case C.IBV_WR_BIND_MW:
		return convertBind(out, (*C.bind_operands)(unsafe.Pointer(&wr.anon1)))
	case C.IBV_WR_SEND_WITH_IMM:
		return refuse(syscall.EINVAL, "iWARP has no Send with immediate data (RFC 7306 6), only a Write with it")
	default:
		return refuse(syscall.EINVAL, "iWARP has no operation for opcode %d", wr.opcode)
	}
	out.Remote.STag = wireKey(uint32(out.Remote.STag))
	list, err := elementsOf(wr.sg_list, wr.num_sge)
	if written {
		out.Flags &^= verbs.Inline // "valid only for Send and RDMA Write", and hardware ignores it
	}
	var problem string
	if out.Flags&verbs.Inline != 0 {
		out.SGL = l.inline(list)
	} else if out.SGL, problem = l.convert(list, written); problem != "" {
		out.SGL = unusable(wr.wr_id, problem, len(nowhere))
	}
	return err
}

// wireKey lets a key of 0 fail at its target like any other that names nothing, not in the post.
func wireKey(key uint32) verbs.STag { return verbs.STag(max(key, 1)) }

func (l *sendList) convertAtomic(out *verbs.SendWR, wr *C.struct_ibv_send_wr) {
	operands := (*C.atomic_operands)(unsafe.Pointer(&wr.wr))
	atomic := verbs.Atomic{Add: uint64(operands.compare_add)}
	if out.Op = verbs.OpFetchAdd; wr.opcode == C.IBV_WR_ATOMIC_CMP_AND_SWP {
		out.Op, atomic = verbs.OpCmpSwap, verbs.Atomic{Compare: uint64(operands.compare_add), Swap: uint64(operands.swap)}
	}
	l.atomics = append(l.atomics, atomic)
	out.Atomic = &l.atomics[len(l.atomics)-1]
	out.Remote = verbs.RemoteBuffer{STag: verbs.STag(operands.rkey), Offset: uint64(operands.remote_addr)}
}

func convertBind(out *verbs.SendWR, operands *C.bind_operands) error {
	info := &operands.bind_info
	if operands.mw == nil || info.mr == nil && info.length > 0 {
		return refuse(syscall.EINVAL, "a bind needs a window and a region")
	}
	w, windowErr := mws.get(operands.mw.handle)
	access, accessErr := accessOf(info.mw_access_flags &^ C.IBV_ACCESS_LOCAL_WRITE)
	if err := cmp.Or(windowErr, accessErr); err != nil {
		return err
	}
	// Only the low byte of the new rkey is the program's to choose.
	bind := &verbs.Bind{MW: w.MW, Access: access, STag: w.STag().WithKey(uint8(operands.rkey))}
	out.Op, out.Bind, out.Flags = verbs.OpBindMW, bind, out.Flags&^verbs.Inline
	if info.length == 0 {
		return nil
	}
	r, err := mrs.get(info.mr.handle)
	if err != nil {
		return err
	}
	var inside bool
	if bind.Buf, inside = r.slice(uint64(info.addr), uint64(info.length)); !inside {
		return refuse(syscall.EINVAL, "the window would not be inside its region")
	}
	if bind.MR = r.MR; info.mw_access_flags&C.IBV_ACCESS_ZERO_BASED == 0 {
		bind.Base = uint64(info.addr)
	}
	return nil
}

//export iwarp_post_recv
func iwarp_post_recv(handle C.uint32_t, first *C.struct_ibv_recv_wr, bad **C.struct_ibv_recv_wr) C.int {
	qp, err := qps.get(handle)
	switch {
	case err != nil:
	case qp.state.Load() == C.IBV_QPS_RESET:
		err = refuse(syscall.EINVAL, "the QP is in state RESET; move it to INIT first")
	default:
		err = qp.receives.post(qp.current.Load(), first, bad)
	}
	return explained("ibv_post_recv", err)
}

type receiveQueue interface {
	PostRecv(...verbs.RecvWR) (int, error)
}

func (l *receiveList) post(queue receiveQueue, first *C.struct_ibv_recv_wr, bad **C.struct_ibv_recv_wr) (err error) {
	l.Lock()
	defer l.Unlock()
	l.requests, l.elements = l.requests[:0], l.elements[:0]
	for wr := first; wr != nil; wr = wr.next {
		var list []C.struct_ibv_sge
		if list, err = elementsOf(wr.sg_list, wr.num_sge); err != nil {
			break
		}
		converted, problem := l.convert(list, true)
		if problem != "" {
			converted = unusable(wr.wr_id, problem, math.MaxInt32) // whatever arrives is to fit
		}
		l.requests = append(l.requests, verbs.RecvWR{ID: uint64(wr.wr_id), SGL: converted})
	}
	posted, refused := queue.PostRecv(l.requests...)
	if err = cmp.Or(refused, err); err != nil {
		for range posted {
			first = first.next
		}
		setPointer(bad, first)
	}
	return err
}
