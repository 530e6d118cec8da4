package socket

import (
	"math"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// adoptTCP takes a bare socket out of Go's network poller, where every packet would wake a
// thread even while the application polls. Without a descriptor to spare for that, it stays there.
func adoptTCP(conn net.Conn, tcp *net.TCPConn, peerTimeout time.Duration) Conn {
	peer, _ := tcp.RemoteAddr().(*net.TCPAddr)
	direct := &direct{fd: -1}
	_ = control(tcp, func(fd int) (err error) {
		if peer != nil && peer.IP.IsLoopback() {
			avoidPacing(uintptr(fd))
		}
		// Keep-alive stops while data is unacknowledged or the window is closed; this covers both.
		milliseconds := int(min(peerTimeout.Milliseconds(), math.MaxInt32))
		if milliseconds > 0 && unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, milliseconds) == nil {
			peerTimeout = 0
		}
		if conn == net.Conn(tcp) {
			direct.fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		}
		return err
	})
	if direct.fd < 0 {
		return newPumped(conn, tcp, peerTimeout)
	}
	_ = tcp.Close()
	return direct
}

// avoidPacing serves loopback, which pacing only slows down. Failure costs speed and nothing else.
func avoidPacing(fd uintptr) {
	_ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
}
