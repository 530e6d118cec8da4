//go:build !linux

package udpsctp

import (
	"errors"
	"net"
	"net/netip"
	"syscall"
)

const controlSize = 0

func askForDestinations(*net.UDPConn) {}

// destinationOf leaves the choice of a source address to the system.
func destinationOf([]byte) (local netip.Addr, source []byte) { return local, nil }

func askForRefusals(*net.UDPConn) {}

// refused believes only this host itself, since the system hides what an ICMP message quotes.
func refused(socket *net.UDPConn, err error, _ func(quoted []byte) bool) bool {
	return errors.Is(err, syscall.ECONNREFUSED) && socket.RemoteAddr().(*net.UDPAddr).IP.IsLoopback()
}
