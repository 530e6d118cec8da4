package socket

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/iwarp/iwarp/internal/buffer"
)

// pumpReadSize holds one TLS record, and is all that an idle pumped connection keeps.
const pumpReadSize = 16 << 10

// pumped leaves the blocking calls of any net.Conn to a reading and a writing goroutine.
type pumped struct {
	conn net.Conn
	tcp  *net.TCPConn // beneath conn, or nil
	// patience is how long a write may make no progress; 0 if the system sees to that.
	patience time.Duration

	mu       sync.Mutex
	changed  sync.Cond
	input    []byte
	readErr  error
	output   *buffer.Slab
	writeErr error
	finish   bool // CloseWrite was called
	closed   bool
}

func newPumped(conn net.Conn, tcp *net.TCPConn, patience time.Duration) *pumped {
	p := &pumped{conn: conn, tcp: tcp, patience: patience}
	p.changed.L = &p.mu
	return p
}

func (p *pumped) Notify(ready func()) {
	go p.readLoop(ready)
	go p.writeLoop(ready)
}

// await blocks until condition holds, and returns false if the connection was closed instead.
func (p *pumped) await(condition func() bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for !p.closed && !condition() {
		p.changed.Wait()
	}
	return !p.closed
}

// change makes a change that a loop may be waiting for.
func (p *pumped) change(apply func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	apply()
	p.changed.Broadcast()
}

func (p *pumped) readLoop(ready func()) {
	space := make([]byte, pumpReadSize)
	for p.await(func() bool { return len(p.input) == 0 }) {
		n, err := p.conn.Read(space)
		p.change(func() { p.input = space[:n] })
		ready()
		if err != nil {
			p.await(func() bool { return len(p.input) == 0 })
			p.change(func() { p.readErr = err })
			ready()
			return
		}
	}
}

func (p *pumped) writeLoop(ready func()) {
	var output *buffer.Slab
	for p.await(func() bool { output = p.output; return output != nil || p.finish }) {
		if output == nil {
			p.halfClose()
			return
		}
		err := p.write(output.Bytes)
		p.change(func() {
			buffer.Drop(&p.output)
			p.writeErr = err
		})
		ready()
	}
}

func (p *pumped) write(b []byte) error {
	for {
		if p.patience > 0 {
			_ = p.conn.SetWriteDeadline(time.Now().Add(p.patience)) // not every net.Conn has deadlines
		}
		n, err := p.conn.Write(b)
		if b = b[n:]; n == 0 || !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
	}
}

// halfClose ends the whole of a connection that cannot end one direction.
func (p *pumped) halfClose() {
	if conn, ok := p.conn.(interface{ CloseWrite() error }); ok {
		_ = conn.CloseWrite()
		return
	}
	_ = p.conn.Close()
}

func (p *pumped) Read(dst []byte) (n int, err error) {
	p.change(func() {
		n, err = copy(dst, p.input), p.readErr
		p.input = p.input[n:]
		if p.finish && (errors.Is(err, net.ErrClosed) || errors.Is(err, io.ErrClosedPipe)) {
			err = io.EOF // halfClose closed it
		}
	})
	return n, err
}

func (p *pumped) Write(pieces [][]byte) (drained bool, err error) {
	p.change(func() {
		if err = p.writeErr; err == nil {
			p.output = buffer.Keep(0, pieces...)
		}
	})
	return false, err
}

func (p *pumped) Flush() (bool, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output == nil && p.writeErr == nil, p.writeErr
}

// Failure knows of a failed read only if no bytes wait: the reader goes no further than those.
func (p *pumped) Failure() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.finish || errors.Is(p.readErr, io.EOF) {
		return nil
	}
	return p.readErr
}

func (p *pumped) MSS() int {
	mss := assumedMSS
	if p.tcp != nil {
		_ = control(p.tcp, func(fd int) error { mss = segmentSize(fd); return nil })
	}
	return mss
}

func (p *pumped) Descriptor() int { return -1 }

func (p *pumped) CloseWrite() error {
	p.change(func() { p.finish = true })
	return nil
}

func (p *pumped) Close(abort bool) {
	p.change(func() { p.closed = true })
	if conn, ok := innermost(p.conn).(interface{ SetLinger(int) error }); ok && abort {
		_ = conn.SetLinger(0)
		_ = innermost(p.conn).Close()
	}
	// TLS writes an alert when it closes, which can block.
	go func() { _ = p.conn.Close() }()
}
