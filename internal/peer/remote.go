package peer

import "net"

// RemoteAddr is the other end's address.
func (t Transport) RemoteAddr() net.Addr {
	if t.Conn != nil {
		return t.Conn.RemoteAddr()
	}
	return t.Association.Info().RemoteAddr
}
