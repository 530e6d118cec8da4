//go:build !linux

package socket

import "net"

func adoptTCP(conn net.Conn, tcp *net.TCPConn) (Conn, error) { return newPumped(conn, tcp), nil }
