// Package socket turns a net.Conn into a byte stream on which no call blocks.
package socket

import (
	"net"
	"net/netip"
	"syscall"
	"time"
)

// Conn is a non-blocking byte stream. The caller makes one call at a time.
type Conn interface {
	// Read returns 0 and no error when nothing is waiting.
	Read(p []byte) (int, error)
	// Write takes all of pieces, copying what it cannot send at once. Earlier writes must
	// have drained.
	Write(pieces [][]byte) (drained bool, err error)
	// Flush goes on sending what Write copied.
	Flush() (drained bool, err error)
	// Failure takes the error that has ended the connection, if that shows ahead of the unread bytes.
	Failure() error
	// MSS is TCP's current segment size.
	MSS() int

	// The remaining methods are those of llp.Stream.
	Descriptor() int
	Notify(ready func())
	CloseWrite() error
	Close(abort bool)
}

// assumedMSS serves where TCP does not tell: an Ethernet packet less IPv6, TCP and timestamps.
const assumedMSS = 1500 - 40 - 20 - 12

// keepAliveProbes go unanswered, in the second half of a peer's time, before it is given up.
const keepAliveProbes = 5

// Prepare sets up a TCP socket that is about to connect to address, or to listen there. Adopt comes
// too late for some of that: a connection that has begun with BBR stays paced.
func Prepare(address string, raw syscall.RawConn) {
	if parsed, _ := netip.ParseAddrPort(address); parsed.Addr().IsLoopback() {
		_ = raw.Control(avoidPacing)
	}
}

// Adopt takes conn over. Unless peerTimeout is 0, the connection fails once the peer has answered
// nothing for that long, or has taken none of the bytes that wait for it.
func Adopt(conn net.Conn, peerTimeout time.Duration) Conn {
	// Errors are passed over: not every net.Conn has these settings, and the next call reports
	// one that is broken.
	_ = conn.SetDeadline(time.Time{})
	tcp, ok := innermost(conn).(*net.TCPConn)
	if !ok {
		return newPumped(conn, nil, peerTimeout)
	}
	// RFC 5044 5.1: without Nagle's delay, segments tend to start with an FPDU.
	_ = tcp.SetNoDelay(true)
	// An application's linger time would make a graceful close block, or lose its last bytes.
	_ = tcp.SetLinger(-1)
	if peerTimeout > 0 {
		_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{
			Enable: true, Idle: peerTimeout / 2, Interval: peerTimeout / 2 / keepAliveProbes, Count: keepAliveProbes,
		})
	}
	return adoptTCP(conn, tcp, peerTimeout)
}

// innermost looks through wrappers such as TLS.
func innermost(conn net.Conn) net.Conn {
	for {
		wrapper, ok := conn.(interface{ NetConn() net.Conn })
		if !ok {
			return conn
		}
		conn = wrapper.NetConn()
	}
}

// control calls use with tcp's descriptor.
func control(tcp *net.TCPConn, use func(fd int) error) error {
	raw, err := tcp.SyscallConn()
	if err != nil {
		return err
	}
	var useErr error
	if err := raw.Control(func(fd uintptr) { useErr = use(int(fd)) }); err != nil {
		return err
	}
	return useErr
}
