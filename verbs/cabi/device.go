//go:build cabi

package main

// #include "calls.h"
import "C"

import (
	"context"
	"encoding/binary"
	"math"
	"os"
	"unsafe"

	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
)

const (
	// maxQueuePairs is well inside the range of ephemeral ports, since each QP has one.
	maxQueuePairs = 8192
	// maxObjects stands for the limits that memory alone sets.
	maxObjects = 1 << 20
	// maxReadDepth is siw's.
	maxReadDepth = 128
)

func guid() C.ulonglong {
	return C.ulonglong(binary.NativeEndian.Uint64(binary.BigEndian.AppendUint64(nil, C.IWARP_GUID)))
}

//export iwarp_query_device
func iwarp_query_device(attr *C.struct_ibv_device_attr) C.int {
	limits := device.Limits()
	*attr = C.struct_ibv_device_attr{
		fw_ver: [64]C.char{'0', '.', '0', '.', '0'}, node_guid: guid(), sys_image_guid: guid(),
		vendor_id:   C.IWARP_GUID >> 40, // locally administered, so no maker's
		max_mr_size: math.MaxInt, page_size_cap: C.uint64_t(os.Getpagesize()),
		device_cap_flags: C.IBV_DEVICE_SYS_IMAGE_GUID | C.IBV_DEVICE_SRQ_RESIZE | C.IBV_DEVICE_MEM_MGT_EXTENSIONS,
		max_qp:           maxQueuePairs, max_qp_wr: C.int(limits.MaxWR),
		max_sge: C.int(min(limits.MaxSendSGE, limits.MaxRecvSGE)), max_sge_rd: C.int(limits.MaxReadSGE),
		max_cq: maxObjects, max_cqe: C.int(limits.MaxCQE), max_mr: C.int(limits.MaxMR), max_pd: maxObjects,
		max_qp_rd_atom: maxReadDepth, max_qp_init_rd_atom: maxReadDepth, max_res_rd_atom: maxReadDepth * maxQueuePairs,
		max_srq: maxObjects, max_srq_wr: C.int(limits.MaxWR), max_srq_sge: C.int(limits.MaxRecvSGE),
		max_pkeys: 1, phys_port_cnt: 1,
	}
	if device.Supports(verbs.OpFetchAdd) {
		attr.atomic_cap = C.IBV_ATOMIC_GLOB
	}
	if device.Supports(verbs.OpBindMW) {
		attr.max_mw = C.int(limits.MaxMR)
		attr.device_cap_flags |= C.IBV_DEVICE_MEM_WINDOW | C.IBV_DEVICE_MEM_WINDOW_TYPE_2B
	}
	return 0
}

//export iwarp_query_port
func iwarp_query_port(attr *C.struct_ibv_port_attr) C.int {
	const width4X, speed25G, linkUp = 2, 32, 5
	*attr = C.struct_ibv_port_attr{
		state: C.IBV_PORT_ACTIVE, phys_state: linkUp, link_layer: C.IBV_LINK_LAYER_ETHERNET,
		max_mtu: C.IBV_MTU_4096, active_mtu: C.IBV_MTU_4096, active_width: width4X, active_speed: speed25G, max_vl_num: 1,
		gid_tbl_len: 1, pkey_tbl_len: 1, port_cap_flags: C.IBV_PORT_CM_SUP,
		// As on hardware. Programs keep this in an int, or add to it.
		max_msg_sz: C.uint32_t(min(device.Limits().MaxMessage, math.MaxInt32)),
	}
	return 0
}

//export iwarp_query_gid
func iwarp_query_gid(gid *C.union_ibv_gid) C.int {
	*gid = settings.Address.As16()
	return 0
}

//export iwarp_close_device
func iwarp_close_device(owner *C.struct_ibv_context) C.int {
	control.Lock()
	defer control.Unlock()
	if left := destroyObjects(owner); left > 0 && settings.Check {
		say("mistake: %v: the context was closed with %d still open", verbs.ErrLeaked, left)
	}
	return 0
}

// destroyObjects destroys those of a context, or with nil of all, and counts them.
func destroyObjects(owner *C.struct_ibv_context) int {
	return destroyEach(&qps, owner) + destroyEach(&srqs, owner) + destroyEach(&mws, owner) +
		destroyEach(&mrs, owner) + destroyEach(&cqs, owner) + destroyEach(&pds, owner)
}

func destroyEach[T any, P interface {
	*T
	owner() *C.struct_ibv_context
	destroy() error
}](objects *table[T], owner *C.struct_ibv_context) (count int) {
	for o := range objects.all {
		if owner == nil || P(o).owner() == owner {
			_ = P(o).destroy() // nothing that depends on it is left
			count++
		}
	}
	return count
}

// asyncEvent is an ibv_async_event: a QP, SRQ or CQ of the program's, and what happened to it.
type asyncEvent struct {
	element unsafe.Pointer
	kind    uint32
}

//export iwarp_get_async_event
func iwarp_get_async_event(fd C.int, out *C.struct_ibv_async_event) C.int {
	e, err := takeEvent[asyncEvent](fd)
	*(*uintptr)(unsafe.Pointer(&out.element)), out.event_type = uintptr(e.element), e.kind
	return status(err)
}

func relayAsyncEvents() {
	for {
		e, err := device.NextEvent(context.Background())
		if err != nil {
			return
		}
		control.Lock()
		relay(&e)
		control.Unlock()
	}
}

func relay(e *verbs.Event) {
	switch e.Type {
	case verbs.EventSRQLimit:
		for s := range srqs.all {
			if s.SRQ == e.SRQ {
				s.events.raise(asyncEvent{unsafe.Pointer(s.public), C.IBV_EVENT_SRQ_LIMIT_REACHED})
			}
		}
	case verbs.EventCQOverflow:
		for cq := range cqs.all {
			if cq.CQ == e.CQ {
				cq.events.raise(asyncEvent{unsafe.Pointer(cq.public), C.IBV_EVENT_CQ_ERR})
			}
		}
	default:
		qp := queuePairOf(e.QP)
		qp.explain(e.Err)
		if kind, ok := qpEvent(e); ok {
			qp.events.raise(asyncEvent{unsafe.Pointer(qp.public), kind})
		}
	}
}

// qpEvent follows siw, which has no event for a connection that merely ends.
func qpEvent(e *verbs.Event) (kind uint32, ok bool) {
	const protection, operation = 1, 2 // also DDP's tagged and untagged buffer errors
	switch {
	case e.Type == verbs.EventLastReceive:
		return C.IBV_EVENT_QP_LAST_WQE_REACHED, true
	case e.Terminate == nil:
		return 0, false
	case e.Type == verbs.EventTerminateReceived || e.Terminate.Code.Layer == rule.LayerLLP:
	case e.Terminate.Code.Type == protection:
		return C.IBV_EVENT_QP_ACCESS_ERR, true
	case e.Terminate.Code.Type == operation:
		return C.IBV_EVENT_QP_REQ_ERR, true
	}
	return C.IBV_EVENT_QP_FATAL, true
}
