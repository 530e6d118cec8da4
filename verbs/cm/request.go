package cm

import (
	"cmp"
	"context"
	"net"
	"sync"

	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/verbs"
)

// Request is an initiator's wish to connect. Answer it with Accept or Reject, or drop it with
// Close; the initiator waits for that under a timeout of its own.
type Request struct {
	Peer

	socket    net.Conn
	ownSocket bool // it came from a Listener, not from the application
	frame     mpa.Frame
	options   Options

	mu       sync.Mutex
	answered bool
}

// Answer is what a responder sends with its Accept or Reject.
type Answer struct {
	// PrivateData goes to the initiator: up to 508 bytes, or 512 if the request has no Terms.
	PrivateData []byte
	// Depths is nil for those of the listener's options.
	Depths *Depths
}

// Server waits for the initiator's request on a connection that the application has made, and
// may have used (RFC 5044 7.1.3). It can be any net.Conn, TLS included. Both ends must have read
// all that came before. After [Request.Reject] or a wrong argument the connection is still the
// application's; otherwise it becomes the QP's, or is closed.
func Server(ctx context.Context, conn net.Conn, options Options) (*Request, error) {
	options, err := options.resolved()
	if err != nil {
		return nil, err
	}
	if conn == nil {
		return nil, invalid("the connection is nil")
	}
	return readRequest(ctx, conn, &options)
}

// readRequest closes socket unless it brings a valid request (RFC 5044 7.1.2).
func readRequest(ctx context.Context, socket net.Conn, options *Options) (*Request, error) {
	r := &Request{socket: socket, options: *options}
	err := within(ctx, socket, "RequestTimeout", options.RequestTimeout, func() (err error) {
		r.frame, err = mpa.ReadFrame(socket, mpa.Request)
		return err
	})
	if err == nil {
		err = options.mpaConfig(false).Check(&r.frame)
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	r.Peer = peerOf(socket, &r.frame)
	return r, nil
}

// Accept connects an idle QP to the initiator. Post receives first: the initiator may send at
// once. Requests posted afterwards wait until the initiator has sent its first message, which
// in the peer-to-peer model it does unasked. After a wrong argument the request is still open.
func (r *Request) Accept(ctx context.Context, qp *verbs.QP, answer Answer) (*Conn, error) {
	if err := qp.Connectable(); err != nil {
		return nil, err
	}
	session, err := r.reply(ctx, answer, false)
	if err != nil {
		return nil, err
	}
	return startMPA(r.socket, qp, r.Peer, session, &r.options)
}

// Reject refuses the connection. The initiator gets a [RejectedError] with the answer.
func (r *Request) Reject(ctx context.Context, answer Answer) error {
	_, err := r.reply(ctx, answer, true)
	if err == nil && r.ownSocket {
		return r.socket.Close()
	}
	return err
}

// Close hangs up on a request that has not been answered, and otherwise does nothing.
func (r *Request) Close() error {
	if r.claim() != nil {
		return nil //nolint:nilerr // an answered request has nothing to close
	}
	return r.socket.Close()
}

func (r *Request) claim() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.answered {
		return invalid("the request has been answered already")
	}
	r.answered = true
	return nil
}

func (r *Request) reply(ctx context.Context, answer Answer, reject bool) (mpa.Session, error) {
	if err := answer.Depths.check(); err != nil {
		return mpa.Session{}, err
	}
	options := r.options
	options.Depths = cmp.Or(answer.Depths, options.Depths)
	frame, session := options.mpaConfig(false).Reply(&r.frame, answer.PrivateData)
	frame.Reject = reject
	if reject && answer.Depths != nil && frame.Terms != nil {
		// RFC 6581 9.1: a rejection may name the depths that the responder needs.
		frame.Terms.IRD, frame.Terms.ORD = answer.Depths.IRD, answer.Depths.ORD
	}
	if _, err := frame.Append(nil); err != nil {
		return session, invalid("%v", err)
	}
	if err := r.claim(); err != nil {
		return session, err
	}
	err := within(ctx, r.socket, "RequestTimeout", options.RequestTimeout, func() error { return mpa.WriteFrame(r.socket, &frame) })
	if err != nil {
		_ = r.socket.Close()
	}
	return session, err
}
