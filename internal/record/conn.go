package record

import (
	"errors"
	"net"
	"sync/atomic"

	"github.com/iwarp/iwarp/mpa"
)

// Conn is a connection whose traffic is recorded. Around TLS, that is the plaintext.
type Conn struct {
	net.Conn
	stream *Stream
	abort  atomic.Bool
}

var _ mpa.Watched = (*Conn)(nil)

// Conn gives a [*Conn] to use in place of conn, or conn if r records that already. A QP that is
// given it runs on conn as it would otherwise, and goes on recording.
func (r *Recorder) Conn(conn net.Conn, role Role) net.Conn { return r.LateConn(conn, role, nil) }

// LateConn is Conn for a connection from which some bytes have been read.
func (r *Recorder) LateConn(conn net.Conn, role Role, received []byte) net.Conn {
	if recorded, ok := conn.(*Conn); r == nil || ok && recorded.stream.recorder == r {
		return conn
	}
	stream := r.Stream(conn.LocalAddr(), conn.RemoteAddr(), role)
	stream.Received(received, nil)
	return &Conn{Conn: conn, stream: stream}
}

// Unwrap ends the recording that wrapped has added to conn, if any, and leaves conn open.
func Unwrap(wrapped, conn net.Conn) {
	if recorded, ok := wrapped.(*Conn); ok && net.Conn(recorded) != conn {
		recorded.stream.do(nil, recorded.stream.leave)
	}
}

func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.stream.Received(p[:n], err)
	return n, err
}

func (c *Conn) Write(p []byte) (int, error) {
	c.stream.Sending(p)
	n, err := c.Conn.Write(p)
	if err != nil {
		c.stream.SendFailed(len(p)-n, err)
	}
	return n, err
}

// CloseWrite ends the sending half, if the connection can.
func (c *Conn) CloseWrite() error {
	conn, ok := c.Conn.(interface{ CloseWrite() error })
	if !ok {
		return errors.ErrUnsupported
	}
	c.stream.CloseWrite()
	return conn.CloseWrite()
}

// SetLinger is that of [net.TCPConn]: with 0, Close resets the connection.
func (c *Conn) SetLinger(seconds int) error {
	conn, ok := c.Conn.(interface{ SetLinger(int) error })
	if !ok {
		return errors.ErrUnsupported
	}
	c.abort.Store(seconds == 0)
	return conn.SetLinger(seconds)
}

// Close closes the connection.
func (c *Conn) Close() error {
	c.stream.Close(c.abort.Load())
	return c.Conn.Close()
}

// NetConn gives the connection itself, on which nothing is recorded.
func (c *Conn) NetConn() net.Conn { return c.Conn }

// Watcher is what records the connection.
func (c *Conn) Watcher() mpa.Watcher { return c.stream }
