//go:build cabi

package main

/*
#include <netinet/in.h>
#include <rdma/rdma_user_cm.h>
#include "calls.h"
*/
import "C"

import (
	"context"
	"encoding/binary"
	"net/netip"
	"syscall"
	"unsafe"

	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// The events of <rdma/rdma_cma.h>, which cannot be included beside the kernel's header.
const (
	eventAddrResolved = iota
	eventAddrError
	eventRouteResolved
	_
	eventConnectRequest
	eventConnectResponse
	eventConnectError
	eventUnreachable
	eventRejected
	eventEstablished
	eventDisconnected
)

type idState uint8

const (
	idIdle idState = iota
	idBound
	idListening
	idAddrResolved
	idRouteResolved
	idConnecting
	idRequested
	idConnected // or was
	idFailed
)

// identifier is the kernel's half of an rdma_cm_id. The control lock guards it.
type identifier struct {
	handle C.uint32_t
	uid    C.ulonglong // librdmacm's name for it
	events source
	state  idState
	life   context.Context //nolint:containedctx // ends with the identifier
	end    context.CancelFunc

	local, remote netip.AddrPort
	port          *reservation
	socket        socketOptions
	ackTimeout    *byte

	listener *cm.Listener
	request  *cm.Request
	owner    *queuePair
	qp       *verbs.QP
}

var ids table[identifier]

// cmEvent is an event as librdmacm reads it.
type cmEvent struct {
	response C.struct_rdma_ucm_event_resp
	from     *identifier
	// child is the new identifier of a connection request, which takes a place in backlog.
	child   *identifier
	backlog chan struct{}
}

func newIdentifier() *identifier {
	id := new(identifier)
	id.life, id.end = context.WithCancel(context.Background())
	id.handle = ids.add(id)
	return id
}

func (c *command) createID(in *C.struct_rdma_ucm_create_id) error {
	// librdmacm makes an identifier of RDMA_PS_IB to probe the kernel, and does without.
	if in.ps != C.RDMA_PS_TCP {
		return syscall.EOPNOTSUPP
	}
	id := newIdentifier()
	id.uid, id.events.channel = in.uid, channelOf(c.fd)
	return respond(c, in.response, id.handle)
}

func (id *identifier) event(kind C.uint, errno syscall.Errno) *cmEvent {
	return &cmEvent{from: id, response: C.struct_rdma_ucm_event_resp{uid: id.uid, id: id.handle, event: kind, status: -C.uint(errno)}}
}

func (c *command) getEvent(in *C.struct_rdma_ucm_get_event) error {
	e, err := takeEvent[*cmEvent](c.fd)
	if err != nil {
		return err
	}
	if e.child != nil {
		e.child.events.moveTo(e.from.events.channel)
		<-e.backlog
	}
	return respond(c, in.response, e.response)
}

// destroy returns how many events the program has to acknowledge.
func (id *identifier) destroy() C.uint {
	id.end()
	waiting, taken := id.events.moveTo(nil)
	for _, e := range waiting {
		if child := e.value.(*cmEvent).child; child != nil && child.life.Err() == nil {
			child.destroy()
		}
	}
	// Closing a listener or request cannot fail in a way that matters.
	switch id.state {
	case idListening:
		_ = id.listener.Close()
	case idRequested:
		_ = id.request.Close()
	case idConnected:
		id.qp.Abandon()
	default:
	}
	id.port.release()
	ids.remove(id.handle)
	return taken
}

func (id *identifier) setOption(in *C.struct_rdma_ucm_set_option) error {
	if in.level != C.RDMA_OPTION_ID || in.optname > C.RDMA_OPTION_ID_ACK_TIMEOUT {
		return syscall.ENOSYS
	}
	size := C.uint(C.sizeof_int)
	if in.optname == C.RDMA_OPTION_ID_TOS || in.optname == C.RDMA_OPTION_ID_ACK_TIMEOUT {
		size = 1
	}
	if in.optlen != size || in.optval == 0 {
		return syscall.EINVAL
	}
	switch value := unsafe.Slice(pointerAt[byte](&in.optval), size); in.optname {
	case C.RDMA_OPTION_ID_TOS:
		id.socket.tos = int(value[0])
	case C.RDMA_OPTION_ID_ACK_TIMEOUT:
		id.ackTimeout = new(value[0])
	case C.RDMA_OPTION_ID_AFONLY:
		if id.state > idBound {
			return syscall.EINVAL
		}
		id.socket.v6Only = new(int(min(1, binary.NativeEndian.Uint32(value))))
	case C.RDMA_OPTION_ID_REUSEADDR:
		id.socket.reuse = binary.NativeEndian.Uint32(value) != 0
	}
	return nil
}

func (id *identifier) route(loopbackHasNoDevice bool) C.struct_rdma_ucm_query_route_resp {
	route := C.struct_rdma_ucm_query_route_resp{src_addr: toSockaddr(id.local), dst_addr: toSockaddr(id.remote)}
	// One that is bound to every address is on no device yet.
	address := id.local.Addr()
	vague := address.IsUnspecified() || loopbackHasNoDevice && address.IsLoopback() && !id.remote.IsValid()
	if address.IsValid() && !vague {
		route.node_guid, route.port_num, route.ibdev_index = guid(), C.IWARP_PORT, C.IWARP_DEVICE_INDEX
		copy(bytesOf(&route.ib_route[0].sgid), new(settings.Address.As16())[:])
	}
	return route
}

func (id *identifier) qpAttributes(state C.uint) C.struct_ib_uverbs_qp_attr {
	attr := C.struct_ib_uverbs_qp_attr{
		qp_attr_mask: C.IBV_QP_STATE | C.IBV_QP_PORT | C.IBV_QP_ACCESS_FLAGS, qp_state: state, port_num: C.IWARP_PORT,
		qp_access_flags: C.IBV_ACCESS_REMOTE_WRITE | C.IBV_ACCESS_REMOTE_READ | C.IBV_ACCESS_REMOTE_ATOMIC,
	}
	if id.ackTimeout != nil {
		attr.qp_attr_mask, attr.timeout = attr.qp_attr_mask|C.IBV_QP_TIMEOUT, C.uchar(*id.ackTimeout)
	}
	return attr
}

func (id *identifier) bind(at netip.AddrPort) (err error) {
	switch {
	case !at.IsValid():
		return syscall.EAFNOSUPPORT
	case id.state != idIdle:
		return syscall.EINVAL
	}
	if id.port, err = reserve(at, id.socket); err == nil {
		id.state, id.local = idBound, id.port.at
	}
	return err
}

func (id *identifier) resolveAddress(from, to netip.AddrPort) error {
	if id.state != idIdle {
		from = id.local
	}
	switch {
	case !to.IsValid():
		return syscall.EAFNOSUPPORT
	case id.state > idBound, from.IsValid() && from.Addr().Is4() != to.Addr().Is4():
		return syscall.EINVAL
	}
	source, err := sourceFor(to.Addr())
	if err != nil {
		say("cannot reach %v: %v", to.Addr(), errnoOf(err))
		id.events.raise(id.event(eventAddrError, errnoOf(err)))
		return nil
	}
	if to.Addr().IsUnspecified() {
		to = netip.AddrPortFrom(source, to.Port())
	}
	if from.IsValid() && !from.Addr().IsUnspecified() {
		source = from.Addr()
	}
	if id.state == idIdle {
		if err := id.bind(netip.AddrPortFrom(source, from.Port())); err != nil {
			return err
		}
	}
	id.state, id.local, id.remote = idAddrResolved, netip.AddrPortFrom(source, id.local.Port()), to
	id.events.raise(id.event(eventAddrResolved, 0))
	return nil
}

func (id *identifier) resolveRoute() error {
	if id.state != idAddrResolved {
		return syscall.EINVAL
	}
	id.state = idRouteResolved
	id.events.raise(id.event(eventRouteResolved, 0))
	return nil
}
