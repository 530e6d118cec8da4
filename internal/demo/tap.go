package demo

import (
	"context"
	"net"
	"slices"
	"sync"
)

// tap is a TCP socket that keeps a copy of what arrives. It hides the socket's segment size,
// so the stack cuts messages as it would for Ethernet, and not as for loopback.
type tap struct {
	*net.TCPConn

	mu      sync.Mutex
	unseen  []byte
	end     error
	changed chan struct{}
}

func newTap(conn *net.TCPConn) *tap { return &tap{TCPConn: conn, changed: make(chan struct{}, 1)} }

func (t *tap) Read(p []byte) (int, error) {
	n, err := t.TCPConn.Read(p)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.unseen = append(t.unseen, p[:n]...); t.end == nil {
		t.end = err
	}
	select {
	case t.changed <- struct{}{}:
	default:
	}
	return n, err
}

// take waits for the next packet and gives its bytes, or the error that ended the stream. parse
// gets a copy of what has arrived, and returns the packet's size, or 0 if it is incomplete.
func (t *tap) take(ctx context.Context, parse func([]byte) (int, error)) ([]byte, error) {
	for {
		if packet, err := t.tryTake(parse); packet != nil || err != nil {
			return packet, err
		}
		select {
		case <-t.changed:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (t *tap) tryTake(parse func([]byte) (int, error)) (packet []byte, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	size, err := parse(slices.Clone(t.unseen))
	switch {
	case err != nil:
		return nil, err
	case size == 0:
		return nil, t.end
	}
	packet, t.unseen = t.unseen[:size:size], t.unseen[size:]
	return packet, nil
}

// socketPair makes a TCP connection over loopback.
func socketPair(ctx context.Context) (client, server *net.TCPConn, err error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	dialled, err := new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String())
	if err != nil {
		return nil, nil, err
	}
	for {
		if server, err = listener.AcceptTCP(); err != nil {
			_ = dialled.Close()
			return nil, nil, err
		}
		if server.RemoteAddr().String() == dialled.LocalAddr().String() {
			return dialled.(*net.TCPConn), server, nil
		}
		_ = server.Close() // another program found the port
	}
}
