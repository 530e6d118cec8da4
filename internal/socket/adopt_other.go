//go:build !linux

package socket

import (
	"net"
	"time"
)

func adoptTCP(conn net.Conn, tcp *net.TCPConn, peerTimeout time.Duration) Conn {
	return newPumped(conn, tcp, peerTimeout)
}

func avoidPacing(uintptr) {}
