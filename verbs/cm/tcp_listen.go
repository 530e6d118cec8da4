package cm

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/netip"

	"github.com/iwarp/iwarp/internal/record"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/verbs"
)

func (overTCP) listen(ctx context.Context, at address, l *Listener) (port, error) {
	network := "tcp"
	if host, err := netip.ParseAddr(at.host); err == nil && host.Is4() {
		network = "tcp4" // or else 0.0.0.0 would open IPv6 too
	}
	socket, err := (&net.ListenConfig{Control: l.options.control}).Listen(ctx, network, at.hostPort())
	if err == nil {
		l.workers.Go(func() { l.acceptTCP(socket) })
	}
	return socket, err
}

// acceptTCP reads the clients' requests side by side, so that a slow or silent one holds up no
// other. Beyond the backlog, they wait in the system's queue.
func (l *Listener) acceptTCP(listener net.Listener) {
	for {
		select {
		case l.backlog <- struct{}{}:
		case <-l.closing.Done():
			return
		}
		socket, err := listener.Accept()
		l.workers.Go(func() {
			defer func() { <-l.backlog }()
			if err != nil {
				return
			}
			if request, err := readRequest(l.closing, socket, true, &l.options); err == nil {
				l.offer(request, nil)
			} else {
				l.dropped(socket.RemoteAddr(), err)
			}
		})
		if !l.goOn(err) {
			return
		}
	}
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
	r.socket = device.Recorder().LateConn(r.socket, record.Responder, r.heard.Bytes())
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
