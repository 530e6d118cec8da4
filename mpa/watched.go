package mpa

import (
	"net"
	"time"

	"github.com/iwarp/iwarp/internal/socket"
)

// Watcher hears of all that passes through a connection, as a recording must.
type Watcher interface {
	// Sending comes before a write, and SendFailed after one that failed.
	Sending(pieces ...[]byte)
	SendFailed(unsent int, err error)
	// Received has the result of a read.
	Received(b []byte, err error)
	CloseWrite()
	Close(abort bool)
}

// Watched is a wrapper that only tells a Watcher what passes. [NewStream] takes over the
// connection inside it, so that this behaves as it does unwatched.
type Watched interface {
	NetConn() net.Conn
	Watcher() Watcher
}

type watched struct {
	socket.Conn
	watcher Watcher
}

func adopt(outer net.Conn, peerTimeout time.Duration) socket.Conn {
	if wrapper, ok := outer.(Watched); ok {
		return &watched{adopt(wrapper.NetConn(), peerTimeout), wrapper.Watcher()}
	}
	return socket.Adopt(outer, peerTimeout)
}

func (w *watched) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	w.watcher.Received(p[:n], err)
	return n, err
}

func (w *watched) Write(pieces [][]byte) (bool, error) {
	w.watcher.Sending(pieces...)
	return w.sent(w.Conn.Write(pieces))
}

func (w *watched) Flush() (bool, error) { return w.sent(w.Conn.Flush()) }

func (w *watched) sent(drained bool, err error) (bool, error) {
	if err != nil {
		w.watcher.SendFailed(0, err)
	}
	return drained, err
}

func (w *watched) CloseWrite() error {
	w.watcher.CloseWrite()
	return w.Conn.CloseWrite()
}

func (w *watched) Close(abort bool) {
	w.watcher.Close(abort)
	w.Conn.Close(abort)
}
