package record

import (
	"encoding/binary"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/iwarp/iwarp/internal/inet"
)

const (
	protocolTCP  = 6
	protocolSCTP = 132

	ipv4HeaderSize = 20
	hopLimit       = 64
	dontFragment   = 0x4000

	// maxTransport is the most that follows an IP header of either version.
	maxTransport = 1<<16 - 1 - ipv4HeaderSize
)

var big = binary.BigEndian

// route has the addresses of a connection, by [Role].
type route [2]netip.AddrPort

// routeOf reports false unless both ends have an IP address and a port.
func routeOf(local, remote net.Addr, role Role) (r route, ok bool) {
	here, there := addrPort(local), addrPort(remote)
	// A UDP socket on a wildcard address stays there, and may serve both versions of IP.
	if wildcard := here.Addr().IsUnspecified(); wildcard && there.Addr().IsLoopback() {
		here = netip.AddrPortFrom(there.Addr(), here.Port())
	} else if wildcard && there.Addr().Is4() {
		here = netip.AddrPortFrom(netip.IPv4Unspecified(), here.Port())
	}
	r[role], r[role.other()] = here, there
	return r, r[0].IsValid() && r[1].IsValid() && r[0].Addr().Is4() == r[1].Addr().Is4()
}

func addrPort(addr net.Addr) netip.AddrPort {
	if addr == nil {
		return netip.AddrPort{}
	}
	text := addr.String()
	if _, rest, found := strings.Cut(text, "://"); found {
		text = rest
	}
	parsed, _ := netip.ParseAddrPort(text) // an error leaves it invalid
	return netip.AddrPortFrom(parsed.Addr().Unmap().WithZone(""), parsed.Port())
}

// inventRoute names a connection that has no addresses, from the ranges of RFC 2544 and RFC 5737.
// The ports are none that Wireshark gives to another protocol.
func (r *Recorder) inventRoute() route {
	r.invented++
	n := r.invented
	return route{
		netip.AddrPortFrom(netip.AddrFrom4([4]byte{198, 18 | byte(n>>16&1), byte(n >> 8), byte(n)}), 61000),
		netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, 2, 1}), 7174),
	}
}

// packet adds an IP packet. It begins the transport's header with the ports, and fill appends the
// other size-4 bytes. The result is all that follows the IP header, for its checksum to be set.
func (r *Recorder) packet(route *route, from Role, protocol byte, size int, fill func([]byte) []byte) (transport []byte) {
	source, destination := route[from], route[from.other()]
	var at int
	r.blocks = appendPacket(r.blocks, time.Now(), func(b []byte) []byte {
		b = appendIPHeader(b, source.Addr(), destination.Addr(), protocol, size)
		at = len(b)
		return fill(big.AppendUint16(big.AppendUint16(b, source.Port()), destination.Port()))
	})
	return r.blocks[at : at+size]
}

func appendIPHeader(b []byte, source, destination netip.Addr, protocol byte, size int) []byte {
	if !source.Is4() {
		b = append(big.AppendUint16(big.AppendUint32(b, 6<<28), uint16(size)), protocol, hopLimit)
		return appendAddresses(b, source, destination)
	}
	start := len(b)
	b = big.AppendUint16(append(b, 4<<4|ipv4HeaderSize/4, 0), uint16(ipv4HeaderSize+size))
	b = append(big.AppendUint32(b, dontFragment), hopLimit, protocol, 0, 0)
	b = appendAddresses(b, source, destination)
	big.PutUint16(b[start+10:], inet.Checksum(inet.Sum(b[start:])))
	return b
}

func appendAddresses(b []byte, source, destination netip.Addr) []byte {
	b, _ = source.AppendBinary(b) // never fails
	b, _ = destination.AppendBinary(b)
	return b
}
