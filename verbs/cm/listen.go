package cm

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/iwarp/iwarp/verbs"
)

// acceptPause follows a failed accept, which mostly means that descriptors have run out.
const acceptPause = 50 * time.Millisecond

// Listener waits for initiators. It reads their requests side by side, so that a slow or silent
// one holds up no other.
type Listener struct {
	socket   net.Listener
	options  Options
	requests chan *Request
	backlog  chan struct{}

	closing context.Context //nolint:containedctx // the listener's lifetime
	close   context.CancelFunc
	workers sync.WaitGroup
}

// Listen listens on "HOST:PORT" or "tcp://HOST:PORT". An empty host means loopback; write
// 0.0.0.0 or [::] for every interface. ctx covers only the call itself.
func Listen(ctx context.Context, address string, options Options) (*Listener, error) {
	hostPort, addressErr := parseAddress(address)
	options, err := options.resolved()
	if err := cmp.Or(addressErr, err); err != nil {
		return nil, err
	}
	socket, err := new(net.ListenConfig).Listen(ctx, "tcp", hostPort)
	if err != nil {
		return nil, err
	}
	l := &Listener{socket: socket, options: options, requests: make(chan *Request), backlog: make(chan struct{}, options.Backlog)}
	l.closing, l.close = context.WithCancel(context.WithoutCancel(ctx))
	l.workers.Go(l.acceptLoop)
	return l, nil
}

// Addr is the address that the listener has, with the port that the system chose for port 0.
func (l *Listener) Addr() net.Addr { return l.socket.Addr() }

// Next waits for the next valid request.
func (l *Listener) Next(ctx context.Context) (*Request, error) {
	select {
	case request := <-l.requests:
		return request, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-l.closing.Done():
		return nil, fmt.Errorf("the listener is %w", verbs.ErrClosed)
	}
}

// Close stops listening and hangs up on the requests that Next has not returned.
func (l *Listener) Close() error {
	l.close()
	_ = l.socket.Close() // fails only if repeated
	l.workers.Wait()
	return nil
}

func (l *Listener) acceptLoop() {
	for {
		select {
		case l.backlog <- struct{}{}:
		case <-l.closing.Done():
			return
		}
		socket, err := l.socket.Accept()
		l.workers.Go(func() {
			defer func() { <-l.backlog }()
			if err == nil {
				l.offer(socket)
			}
		})
		if l.closing.Err() != nil {
			return
		}
		if err != nil {
			l.options.Logger.Warn("cannot accept a connection", "error", err)
			time.Sleep(acceptPause)
		}
	}
}

// offer reads a client's request and holds it until Next takes it.
func (l *Listener) offer(socket net.Conn) {
	request, err := readRequest(l.closing, socket, &l.options)
	if err != nil {
		if l.closing.Err() == nil {
			l.options.Logger.Warn("start-up failed", "peer", socket.RemoteAddr().String(), "error", err)
		}
		return
	}
	request.ownSocket = true
	select {
	case l.requests <- request:
	case <-l.closing.Done():
		_ = socket.Close()
	}
}
