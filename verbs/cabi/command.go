//go:build cabi

package main

/*
#include <netinet/in.h>
#include <rdma/rdma_user_cm.h>
#include "calls.h"
*/
import "C"

import (
	"encoding/binary"
	"net/netip"
	"strconv"
	"syscall"
	"unsafe"
)

// command is one of librdmacm's to the kernel, on the channel fd.
type command struct {
	fd                  C.int
	body                []byte
	room                int // for the response
	loopbackHasNoDevice bool
}

// decode pads the command, since an older library knows fewer fields.
func decode[T any](c *command) *T {
	var value T
	copy(bytesOf(&value), c.body)
	return &value
}

func respond[T any](c *command, address C.ulonglong, response T) error {
	if address == 0 {
		return syscall.EFAULT
	}
	copy(unsafe.Slice(pointerAt[byte](&address), c.room), bytesOf(&response))
	return nil
}

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

//export iwarp_cm_command
func iwarp_cm_command(fd C.int, bytes unsafe.Pointer, size C.size_t, loopbackHasNoDevice C.bool) C.int {
	if size < C.sizeof_struct_rdma_ucm_cmd_hdr {
		return status(syscall.EINVAL)
	}
	header := (*C.struct_rdma_ucm_cmd_hdr)(bytes)
	c := &command{fd, unsafe.Slice((*byte)(bytes), size)[C.sizeof_struct_rdma_ucm_cmd_hdr:], int(header.out), bool(loopbackHasNoDevice)}
	control.Lock()
	defer control.Unlock()
	return status(c.run(header.cmd))
}

func (c *command) run(kind C.uint) error {
	switch kind {
	case C.RDMA_USER_CM_CMD_CREATE_ID:
		return c.createID(decode[C.struct_rdma_ucm_create_id](c))
	case C.RDMA_USER_CM_CMD_GET_EVENT:
		return c.getEvent(decode[C.struct_rdma_ucm_get_event](c))
	case C.RDMA_USER_CM_CMD_DESTROY_ID:
		in := decode[C.struct_rdma_ucm_destroy_id](c)
		return withID(in.id, func(id *identifier) error { return respond(c, in.response, id.destroy()) })
	case C.RDMA_USER_CM_CMD_MIGRATE_ID:
		in := decode[C.struct_rdma_ucm_migrate_id](c)
		return withID(in.id, func(id *identifier) error {
			_, taken := id.events.moveTo(channelOf(c.fd))
			return respond(c, in.response, taken)
		})
	case C.RDMA_USER_CM_CMD_SET_OPTION:
		in := decode[C.struct_rdma_ucm_set_option](c)
		return withID(in.id, func(id *identifier) error { return id.setOption(in) })
	case C.RDMA_USER_CM_CMD_QUERY_ROUTE:
		in := decode[C.struct_rdma_ucm_query](c)
		return withID(in.id, func(id *identifier) error { return respond(c, in.response, id.route(c.loopbackHasNoDevice)) })
	case C.RDMA_USER_CM_CMD_INIT_QP_ATTR:
		in := decode[C.struct_rdma_ucm_init_qp_attr](c)
		return withID(in.id, func(id *identifier) error { return respond(c, in.response, id.qpAttributes(in.qp_state)) })
	default:
		return c.runOnConnection(kind)
	}
}

func (c *command) runOnConnection(kind C.uint) error {
	switch kind {
	case C.RDMA_USER_CM_CMD_BIND_IP:
		in := decode[C.struct_rdma_ucm_bind_ip](c)
		return withID(in.id, func(id *identifier) error { return id.bind(fromSockaddr(&in.addr)) })
	case C.RDMA_USER_CM_CMD_RESOLVE_IP:
		in := decode[C.struct_rdma_ucm_resolve_ip](c)
		return withID(in.id, func(id *identifier) error {
			return id.resolveAddress(fromSockaddr(&in.src_addr), fromSockaddr(&in.dst_addr))
		})
	case C.RDMA_USER_CM_CMD_RESOLVE_ROUTE:
		return withID(decode[C.struct_rdma_ucm_resolve_route](c).id, (*identifier).resolveRoute)
	case C.RDMA_USER_CM_CMD_LISTEN:
		in := decode[C.struct_rdma_ucm_listen](c)
		return withID(in.id, func(id *identifier) error { return id.listen(int(int32(in.backlog))) })
	case C.RDMA_USER_CM_CMD_CONNECT:
		in := decode[C.struct_rdma_ucm_connect](c)
		return withID(in.id, func(id *identifier) error { return id.connect(&in.conn_param) })
	case C.RDMA_USER_CM_CMD_ACCEPT:
		in := decode[C.struct_rdma_ucm_accept](c)
		return withID(in.id, func(id *identifier) error { return id.accept(in.uid, &in.conn_param) })
	case C.RDMA_USER_CM_CMD_REJECT:
		in := decode[C.struct_rdma_ucm_reject](c)
		return withID(in.id, func(id *identifier) error { return id.reject(bytesOf(&in.private_data)[:in.private_data_len]) })
	case C.RDMA_USER_CM_CMD_DISCONNECT:
		return withID(decode[C.struct_rdma_ucm_disconnect](c).id, (*identifier).disconnect)
	case C.RDMA_USER_CM_CMD_NOTIFY: // for InfiniBand's handshake alone
		return syscall.EINVAL
	case C.RDMA_USER_CM_CMD_BIND, C.RDMA_USER_CM_CMD_RESOLVE_ADDR:
		// librdmacm needs these only for AF_IB, and tries one to learn whether there is that.
		return syscall.EAFNOSUPPORT
	default:
		return syscall.EOPNOTSUPP
	}
}

func withID(handle C.uint, call func(*identifier) error) error {
	id, err := ids.get(handle)
	if err != nil {
		return err
	}
	return call(id)
}

// fromSockaddr reads a sockaddr_in or sockaddr_in6. Anything else gives the zero value.
func fromSockaddr(in *C.struct_sockaddr_in6) netip.AddrPort {
	var address netip.Addr
	switch in.sin6_family {
	case syscall.AF_INET:
		address = netip.AddrFrom4([4]byte(bytesOf(&(*C.struct_sockaddr_in)(unsafe.Pointer(in)).sin_addr)))
	case syscall.AF_INET6:
		if address = netip.AddrFrom16([16]byte(bytesOf(&in.sin6_addr))); in.sin6_scope_id != 0 {
			address = address.WithZone(strconv.Itoa(int(in.sin6_scope_id)))
		}
	}
	return netip.AddrPortFrom(address.Unmap(), binary.BigEndian.Uint16(bytesOf(&in.sin6_port)))
}

func toSockaddr(at netip.AddrPort) (out C.struct_sockaddr_in6) {
	binary.BigEndian.PutUint16(bytesOf(&out.sin6_port), at.Port())
	switch address := at.Addr(); {
	case address.Is4():
		out.sin6_family = syscall.AF_INET
		copy(bytesOf(&(*C.struct_sockaddr_in)(unsafe.Pointer(&out)).sin_addr), address.AsSlice())
	case address.Is6():
		out.sin6_family, out.sin6_scope_id = syscall.AF_INET6, C.uint32_t(scopeOf(address))
		copy(bytesOf(&out.sin6_addr), address.AsSlice())
	}
	return out
}
