//go:build !linux

package socket

// Failure is nil, since no connection has a descriptor here.
func Failure(Conn) error { return nil }
