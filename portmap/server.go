package portmap

import (
	"errors"
	"net"
	"net/netip"
)

// maxDatagram is read whole, since Windows reports a datagram that does not fit as an error.
const maxDatagram = 1 << 16

// Mapping gives the TCP port that serves a listener's address, or false if there is no listener.
type Mapping func(asked netip.AddrPort) (port uint16, ok bool)

// Unmapped is the mapping of a host whose listeners stay at their own addresses.
func Unmapped(listeners ...netip.AddrPort) Mapping {
	return func(asked netip.AddrPort) (uint16, bool) {
		for _, l := range listeners {
			host := l.Addr().Unmap().WithZone("")
			if l.Port() == asked.Port() && (host.IsUnspecified() || host == asked.Addr().Unmap()) {
				return l.Port(), true
			}
		}
		return 0, false
	}
}

// Serve answers the requests that reach conn, and returns nil when that is closed. It keeps no
// state, since the initiator repeats a request whose answer is lost, and never sends more bytes
// than it was sent.
func Serve(conn net.PacketConn, mapping Mapping) error {
	b := make([]byte, maxDatagram)
	for {
		n, from, err := conn.ReadFrom(b)
		if errors.Is(err, net.ErrClosed) {
			return nil
		} else if err != nil {
			return err
		}
		if m, err := Parse(b[:n]); err == nil && m.Type == Request {
			m.Type = Reject
			if port, ok := mapping(m.Accepting); ok {
				m.Type, m.Accepting = Accept, netip.AddrPortFrom(m.Accepting.Addr(), port)
			}
			_, _ = conn.WriteTo(m.Append(b[:0]), from) // as good as lost on the way
		}
	}
}
