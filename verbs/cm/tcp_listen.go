package cm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/iwarp/iwarp/internal/record"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/verbs"
)

func (overTCP) listen(ctx context.Context, at address, l *Listener) (port, error) {
	network := "tcp"
	if host, err := netip.ParseAddr(at.host); err == nil && host.Is4() {
		network = "tcp4" // or else 0.0.0.0 would open IPv6 too
	}
	config := net.ListenConfig{Control: l.options.controlTCP}
	config.SetMultipathTCP(false) // Go's default, on which Linux lacks socket options that we set
	socket, err := config.Listen(ctx, network, at.hostPort())
	if err == nil {
		l.workers.Go(func() { l.acceptTCP(socket) })
	}
	return socket, err
}

// graceShare is the part of the RequestTimeout for which a client's place in the backlog is safe.
const graceShare = 10

// acceptTCP reads the clients' requests side by side, so that a slow or silent one holds up no
// other. Beyond the backlog, they wait in the system's queue.
func (l *Listener) acceptTCP(listener net.Listener) {
	// The clients whose grace is over receive from crowded, the oldest first.
	crowded := make(chan struct{})
	for {
		socket, err := listener.Accept()
		switch {
		case err != nil:
			for evictOne(crowded) { // they hold the descriptors that have run out
			}
		case l.makeRoom(crowded):
			l.workers.Go(func() {
				l.greet(socket, crowded)
				<-l.backlog
			})
		default:
			_ = socket.Close()
		}
		if !l.goOn(err) {
			return
		}
	}
}

func evictOne(crowded chan<- struct{}) bool {
	select {
	case crowded <- struct{}{}:
		return true
	default:
		return false
	}
}

// makeRoom takes a place in the backlog, if need be from a silent client. It fails only when the
// listener closes.
func (l *Listener) makeRoom(crowded chan<- struct{}) bool {
	select {
	case l.backlog <- struct{}{}:
		return true
	default:
	}
	for {
		select {
		case l.backlog <- struct{}{}:
			return true
		case crowded <- struct{}{}:
			crowded = nil // one is enough
		case <-l.closing.Done():
			return false
		}
	}
}

// greet reads a client's request and offers it, unless a newer client needs the place first.
func (l *Listener) greet(socket net.Conn, crowded <-chan struct{}) {
	ctx, stop := context.WithCancelCause(l.closing)
	grace := l.options.RequestTimeout / graceShare
	timer := time.AfterFunc(grace, func() {
		select {
		case <-crowded:
			stop(fmt.Errorf("no MPA Request came in %v, and other clients are waiting: %w", grace, os.ErrDeadlineExceeded))
		case <-ctx.Done():
		}
	})
	request, err := readRequest(ctx, socket, true, &l.options)
	timer.Stop()
	if errors.Is(err, context.Canceled) {
		err = context.Cause(ctx)
	}
	if stop(nil); err != nil {
		l.dropped(socket.RemoteAddr(), err)
		return
	}
	l.offer(request, nil)
}

// Server waits for the initiator's request on a connection that the application has made, and
// may have used (RFC 5044 7.1.3). It can be any net.Conn, TLS included. Both ends must have read
// all that came before. After [Request.Reject] or a wrong argument the connection is still the
// application's; otherwise it becomes the QP's, or is closed.
func Server(ctx context.Context, conn net.Conn, options Options) (*Request, error) {
	options, err := options.forResponder()
	if err != nil {
		return nil, err
	}
	if conn == nil {
		return nil, invalid("the connection is nil")
	}
	return readRequest(ctx, conn, false, &options)
}

// readRequest closes socket unless it brings a valid request (RFC 5044 7.1.2).
func readRequest(ctx context.Context, socket net.Conn, ownSocket bool, options *Options) (*Request, error) {
	r := &mpaRequest{bare: socket, socket: options.recorder.Conn(socket, record.Responder), ownSocket: ownSocket}
	socket = r.socket
	err := within(ctx, socket, "RequestTimeout", options.RequestTimeout, func() (err error) {
		r.frame, err = mpa.ReadFrame(io.TeeReader(socket, &r.heard), mpa.Request)
		return err
	})
	if err == nil {
		err = options.mpaConfig(false).Check(&r.frame)
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	return &Request{Peer: peerOf(socket, &r.frame), lower: r, options: *options}, nil
}

// mpaRequest is a connection whose MPA Request has been read.
type mpaRequest struct {
	bare      net.Conn
	socket    net.Conn // bare, or what records it
	ownSocket bool     // it came from a Listener, not from the application
	frame     mpa.Frame
	heard     bytes.Buffer // for a recording that starts only with the Accept
}

func (r *mpaRequest) admit(device *verbs.Device, peer *Peer, options *Options) error {
	r.socket = record.Of(device).LateConn(r.socket, record.Responder, r.heard.Bytes())
	err := options.screen(peer, r.frame.Markers, false)
	if err != nil {
		r.refuse(options)
	}
	return err
}

func (r *mpaRequest) answer(ctx context.Context, qp *verbs.QP, reply *reply) (*Conn, error) {
	frame, session := reply.options.mpaConfig(false).Reply(&r.frame, reply.privateData)
	frame.Reject, frame.Terms, session.Params = qp == nil, reply.terms, reply.params
	err := within(ctx, r.socket, "RequestTimeout", reply.options.RequestTimeout, func() error { return mpa.WriteFrame(r.socket, &frame) })
	switch {
	case err != nil:
		_ = r.socket.Close()
		return nil, err
	case qp != nil:
		return startMPA(r.socket, qp, peerOf(r.socket, &r.frame), session, &reply.options, nil)
	case r.ownSocket:
		return nil, r.socket.Close()
	}
	record.Unwrap(r.socket, r.bare)
	return nil, nil
}

func (r *mpaRequest) hangUp() error { return r.socket.Close() }
