//go:build cabi

package main

// #include "calls.h"
import "C"

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/iwarp/iwarp/verbs/cm"
)

// socketOptions are those that rdma_set_option reaches.
type socketOptions struct {
	tos    int
	reuse  bool
	v6Only *int // nil for the system's default
}

// apply also marks the socket as ours, for a forked child to close.
func (o socketOptions) apply(fd int) {
	// Each of these is refused only by a socket of the other address family.
	_ = unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &unix.Timeval{Sec: C.IWARP_SOCKET_MARK})
	if o.tos != 0 {
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_TOS, o.tos)
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_TCLASS, o.tos)
	}
	if o.v6Only != nil {
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, *o.v6Only)
	}
}

// reservation keeps a port of the transport's from others, until it is listened on or dialled from.
type reservation struct {
	fd int // -1 once released
	at netip.AddrPort
}

func reserve(at netip.AddrPort, options socketOptions) (*reservation, error) {
	family, kind, protocol := unix.AF_INET6, unix.SOCK_STREAM, 0
	if at.Addr().Is4() {
		family = unix.AF_INET
	}
	switch settings.Transport {
	case cm.SCTP:
		protocol = unix.IPPROTO_SCTP
	case cm.SCTPUDP:
		kind = unix.SOCK_DGRAM
	}
	fd, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC, protocol)
	if errors.Is(err, unix.EPROTONOSUPPORT) {
		say("this kernel has no SCTP; the transport sctp+udp needs none")
	}
	if err != nil {
		return nil, err
	}
	options.apply(fd)
	if options.reuse && settings.Transport == cm.TCP {
		_ = setFlag(fd, unix.SO_REUSEADDR, 1) // every socket has the option
	}
	r := &reservation{fd: fd}
	if r.at, err = bind(fd, at); err != nil {
		r.release()
		return nil, err
	}
	return r, nil
}

func bind(fd int, at netip.AddrPort) (netip.AddrPort, error) {
	var address unix.Sockaddr = &unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port()), ZoneId: scopeOf(at.Addr())}
	if at.Addr().Is4() {
		address = &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	err := unix.Bind(fd, address)
	if errors.Is(err, unix.EADDRINUSE) && settings.Transport == cm.TCP {
		// Connections in TIME-WAIT are no reason to refuse.
		err = cmp.Or(setFlag(fd, unix.SO_REUSEADDR, 1), unix.Bind(fd, address), setFlag(fd, unix.SO_REUSEADDR, 0))
	}
	bound, _ := unix.Getsockname(fd)
	switch bound := bound.(type) {
	case *unix.SockaddrInet4:
		at = netip.AddrPortFrom(at.Addr(), uint16(bound.Port))
	case *unix.SockaddrInet6:
		at = netip.AddrPortFrom(at.Addr(), uint16(bound.Port))
	}
	return at, err
}

func setFlag(fd, option, value int) error {
	return unix.SetsockoptInt(fd, unix.SOL_SOCKET, option, value)
}

func (r *reservation) release() {
	if r != nil && r.fd >= 0 {
		_ = unix.Close(r.fd)
		r.fd = -1
	}
}

// lend gives the options with which package cm can use the port. sharing is SO_REUSEADDR, or
// SO_REUSEPORT to keep other users out for as long as the reservation lasts.
func (r *reservation) lend(sharing int, socket socketOptions) cm.Options {
	shared := settings.Transport == cm.TCP || sharing == unix.SO_REUSEPORT && r.deafen()
	if shared {
		_ = setFlag(r.fd, sharing, 1) // or else the bind fails, which tells
	} else {
		r.release()
	}
	options := settings.Options
	options.Source = r.at
	options.Control = func(fd uintptr) {
		if socket.apply(int(fd)); shared {
			_ = setFlag(int(fd), sharing, 1)
		}
	}
	return options
}

// deafen keeps a UDP port's datagrams for the socket that shares it: one that is connected to
// itself gets nobody else's. It reports whether that worked.
func (r *reservation) deafen() bool {
	self, err := unix.Getsockname(r.fd)
	return settings.Transport == cm.SCTPUDP && err == nil && unix.Connect(r.fd, self) == nil
}

// dialable is an address as package cm takes it.
func dialable(at netip.AddrPort) string { return settings.Transport + "://" + at.String() }

// addrPortOf reads an address of package cm's, on any transport.
func addrPortOf(address net.Addr) netip.AddrPort {
	at, _ := netip.ParseAddrPort(strings.TrimPrefix(address.String(), address.Network()+"://"))
	return netip.AddrPortFrom(at.Addr().Unmap(), at.Port())
}

func scopeOf(address netip.Addr) uint32 {
	scope, err := strconv.ParseUint(address.Zone(), 10, 32)
	if err != nil && address.Zone() != "" {
		if link, err := net.InterfaceByName(address.Zone()); err == nil {
			return uint32(link.Index)
		}
	}
	return uint32(scope)
}

// sourceFor asks the routing table from which address a peer is reached. It sends nothing.
func sourceFor(peer netip.Addr) (netip.Addr, error) {
	const anyPort = 9
	probe, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(peer, anyPort)))
	if err != nil {
		return netip.Addr{}, err
	}
	defer probe.Close()
	return addrPortOf(probe.LocalAddr()).Addr(), nil
}
