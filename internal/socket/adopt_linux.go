package socket

import (
	"fmt"
	"net"

	"golang.org/x/sys/unix"
)

// adoptTCP takes a bare socket out of Go's network poller, where every packet would wake a
// thread even while the application polls.
func adoptTCP(conn net.Conn, tcp *net.TCPConn) (Conn, error) {
	if peer, ok := tcp.RemoteAddr().(*net.TCPAddr); ok && peer.IP.IsLoopback() {
		// Pacing only slows loopback down. Failure costs speed and nothing else.
		_ = control(tcp, func(fd int) error {
			return unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
		})
	}
	if conn != net.Conn(tcp) {
		return newPumped(conn, tcp), nil
	}
	direct := new(direct)
	err := control(tcp, func(fd int) (err error) {
		direct.fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		return err
	})
	_ = tcp.Close()
	if err != nil {
		return nil, fmt.Errorf("take over the socket: %w", err)
	}
	return direct, nil
}
