package verbstest

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// pipeCapacity is how much one direction holds before its writer has to wait.
const pipeCapacity = 256 << 10

var errReset = errors.New("connection reset by peer")

// pipe is one end of a connection in memory. Unlike a net.Pipe it acts as TCP does: it buffers,
// closes one half at a time, and can be reset. It blocks only in ways that synctest knows.
type pipe struct {
	changed *sync.Cond // shared with the peer; its lock guards both ends
	peer    *pipe

	input                       bytes.Buffer
	writeClosed, closed, abrupt bool
	readDeadline, writeDeadline time.Time
}

func newPipe() (a, b *pipe) {
	changed := sync.NewCond(new(sync.Mutex))
	a, b = &pipe{changed: changed}, &pipe{changed: changed}
	a.peer, b.peer = b, a
	return a, b
}

// change makes a change that either end may be waiting for.
func (p *pipe) change(apply func()) error {
	p.changed.L.Lock()
	defer p.changed.L.Unlock()
	apply()
	p.changed.Broadcast()
	return nil
}

// await needs the lock, and waits until ready holds or the call has to fail.
func (p *pipe) await(deadline *time.Time, ready func() bool) error {
	for {
		switch {
		case p.closed:
			return net.ErrClosed
		case p.peer.closed && p.peer.abrupt && p.input.Len() == 0:
			return errReset
		case !deadline.IsZero() && time.Until(*deadline) <= 0:
			return os.ErrDeadlineExceeded
		case ready():
			return nil
		case deadline.IsZero():
			p.changed.Wait()
		default:
			timer := time.AfterFunc(time.Until(*deadline), func() { _ = p.change(func() {}) })
			p.changed.Wait()
			timer.Stop()
		}
	}
}

func (p *pipe) Read(b []byte) (n int, err error) {
	_ = p.change(func() {
		if err = p.await(&p.readDeadline, func() bool { return p.input.Len() > 0 || p.peer.writeClosed }); err == nil {
			n, err = p.input.Read(b) // io.EOF if it is empty
		}
	})
	return n, err
}

func (p *pipe) Write(b []byte) (n int, err error) {
	room := func() int { return pipeCapacity - p.peer.input.Len() }
	for n < len(b) && err == nil {
		_ = p.change(func() {
			switch err = p.await(&p.writeDeadline, func() bool { return room() > 0 || p.peer.closed }); {
			case err != nil:
			case p.writeClosed || p.peer.closed:
				err = io.ErrClosedPipe
			default:
				taken, _ := p.peer.input.Write(b[n:min(len(b), n+room())])
				n += taken
			}
		})
	}
	return n, err
}

func (p *pipe) CloseWrite() error { return p.change(func() { p.writeClosed = true }) }

func (p *pipe) Close() error { return p.change(func() { p.writeClosed, p.closed = true, true }) }

// SetLinger makes Close a reset if seconds is 0, as that of a net.TCPConn does.
func (p *pipe) SetLinger(seconds int) error { return p.change(func() { p.abrupt = seconds == 0 }) }

func (p *pipe) SetDeadline(t time.Time) error {
	return p.change(func() { p.readDeadline, p.writeDeadline = t, t })
}

func (p *pipe) SetReadDeadline(t time.Time) error  { return p.change(func() { p.readDeadline = t }) }
func (p *pipe) SetWriteDeadline(t time.Time) error { return p.change(func() { p.writeDeadline = t }) }

func (p *pipe) LocalAddr() net.Addr  { return pipeAddress{} }
func (p *pipe) RemoteAddr() net.Addr { return pipeAddress{} }

type pipeAddress struct{}

func (pipeAddress) Network() string { return Memory.String() }
func (pipeAddress) String() string  { return Memory.String() }
