package udpsctp

import (
	"encoding/binary"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"
)

// controlSize holds any ancillary data that is asked for here.
const controlSize = 128

// enable turns on an option of IPv4 and its twin of IPv6. A socket may have only one of them.
func enable(socket *net.UDPConn, v4, v6 int) {
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, v4, 1)
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IPV6, v6, 1)
		})
	}
}

func askForDestinations(socket *net.UDPConn) { enable(socket, unix.IP_PKTINFO, unix.IPV6_RECVPKTINFO) }

// destinationOf reads a datagram's ancillary data. It gives the address that the datagram came
// to, and the ancillary data that sends one from there.
func destinationOf(control []byte) (local netip.Addr, source []byte) {
	messages, _ := unix.ParseSocketControlMessage(control) // the kernel's are well formed
	for _, m := range messages {
		switch {
		case m.Header.Level == unix.IPPROTO_IP && m.Header.Type == unix.IP_PKTINFO:
			address := [4]byte(m.Data[4:]) // ipi_spec_dst
			return netip.AddrFrom4(address), unix.PktInfo4(&unix.Inet4Pktinfo{Spec_dst: address})
		case m.Header.Level == unix.IPPROTO_IPV6 && m.Header.Type == unix.IPV6_PKTINFO:
			address := [16]byte(m.Data)
			local, source = netip.AddrFrom16(address), unix.PktInfo6(&unix.Inet6Pktinfo{Addr: address})
		}
	}
	return local, source
}

func askForRefusals(socket *net.UDPConn) { enable(socket, unix.IP_RECVERR, unix.IPV6_RECVERR) }

// refused takes the ICMP messages that the socket has kept, and reports whether one is a Port
// Unreachable that quotes a packet which is ours.
func refused(socket *net.UDPConn, _ error, ours func(quoted []byte) bool) (found bool) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) { // fails only if the socket is closed
		quoted, control := make([]byte, headerSize+initFixedSize), make([]byte, controlSize)
		for {
			n, controlLen, _, _, err := unix.Recvmsg(int(fd), quoted, control, unix.MSG_ERRQUEUE)
			if err != nil {
				return
			}
			messages, _ := unix.ParseSocketControlMessage(control[:controlLen])
			for _, m := range messages {
				isError := m.Header.Type == unix.IP_RECVERR || m.Header.Type == unix.IPV6_RECVERR
				found = found || isError && unix.Errno(binary.NativeEndian.Uint32(m.Data)) == unix.ECONNREFUSED && ours(quoted[:n])
			}
		}
	})
	return found
}
