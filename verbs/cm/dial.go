package cm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/verbs"
)

// errHungUp is how a responder without RFC 6581 answers revision 2 (RFC 6581 10).
var errHungUp = errors.New("it hung up without an MPA Reply")

// Dial connects an idle QP to the responder at "HOST:PORT" or "tcp://HOST:PORT". Post receives
// first: the responder may send as soon as it has accepted.
//
// After an error the QP is still idle, unless the two ends failed to agree after the responder
// had accepted, which ends the connection with a Terminate.
func Dial(ctx context.Context, address string, qp *verbs.QP, options Options) (*Conn, error) {
	hostPort, addressErr := parseAddress(address)
	options, err := options.forInitiator(qp)
	if err := cmp.Or(addressErr, err); err != nil {
		return nil, err
	}
	conn, err := dialTCP(ctx, hostPort, qp, &options)
	if errors.Is(err, errHungUp) && options.Revision == 0 {
		options.Revision = 1
		// A server that takes one connection and leaves is better described by the first error.
		if again, againErr := dialTCP(ctx, hostPort, qp, &options); !errors.Is(againErr, ErrRefused) {
			conn, err = again, againErr
		}
	}
	if err != nil {
		return nil, fmt.Errorf("dial %s: %w", hostPort, err)
	}
	return conn, nil
}

func (o Options) forInitiator(qp *verbs.QP) (Options, error) {
	o, err := o.resolved()
	if err != nil {
		return o, err
	}
	request := o.mpaConfig(true).Request(o.PrivateData)
	if _, err := request.Append(nil); err != nil {
		return o, invalid("%v", err)
	}
	return o, qp.Connectable()
}

func dialTCP(ctx context.Context, hostPort string, qp *verbs.QP, options *Options) (*Conn, error) {
	dialer := net.Dialer{Timeout: options.ConnectTimeout}
	socket, err := dialer.DialContext(ctx, "tcp", hostPort)
	if err != nil {
		return nil, connectError(ctx, err, options)
	}
	conn, err := initiate(ctx, socket, qp, options)
	if isRejection(err) {
		_ = socket.Close()
	}
	return conn, err
}

func connectError(ctx context.Context, err error, options *Options) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err // without the address, which the caller adds
	}
	timeout, _ := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, errnoRefused):
		return fmt.Errorf("%w: nothing listens there", ErrRefused)
	case ctx.Err() != nil:
		return ctx.Err()
	case timeout != nil && timeout.Timeout() && !expired(ctx):
		return &TimeoutError{Option: "ConnectTimeout", Limit: options.ConnectTimeout, Err: err}
	}
	return err
}

// Client starts RDMA as the initiator on a connection that the application has made, and may
// have used (RFC 5044 7.1.3). It can be any net.Conn, TLS included. Both ends must have read
// all that came before. After a [RejectedError] or a wrong argument the connection is still
// the application's; otherwise it is the QP's, or closed.
func Client(ctx context.Context, conn net.Conn, qp *verbs.QP, options Options) (*Conn, error) {
	options, err := options.forInitiator(qp)
	if err != nil {
		return nil, err
	}
	if conn == nil {
		return nil, invalid("the connection is nil")
	}
	return initiate(ctx, conn, qp, &options)
}

// initiate leaves socket open only for the QP, or after a rejection (RFC 5044 7.1.2).
func initiate(ctx context.Context, socket net.Conn, qp *verbs.QP, options *Options) (*Conn, error) {
	config := options.mpaConfig(true)
	request := config.Request(options.PrivateData)
	var reply mpa.Frame
	err := within(ctx, socket, "ReplyTimeout", options.ReplyTimeout, func() (err error) {
		if err = mpa.WriteFrame(socket, &request); err == nil {
			reply, err = mpa.ReadFrame(socket, mpa.Reply)
		}
		return explainSilence(err, &request)
	})
	if err == nil {
		err = config.Check(&reply)
	}
	switch {
	case err != nil:
		_ = socket.Close()
		return nil, err
	case reply.Reject:
		return nil, &RejectedError{PrivateData: reply.PrivateData, Terms: reply.Terms, askedForMarkers: request.Markers}
	}
	session, disagreement := config.Conclude(&reply)
	conn, err := startMPA(socket, qp, peerOf(socket, &reply), session, options)
	if err == nil && disagreement != nil {
		qp.Terminate(disagreement)
		return nil, disagreement
	}
	return conn, err
}

// explainSilence gives the likely causes when no byte of a Reply came.
func explainSilence(err error, request *mpa.Frame) error {
	switch {
	case !errors.Is(err, mpa.ErrNoFrame):
		return err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return &explained{"no MPA Reply came: either the responder is slow to accept, or " + ErrNotIWARP.Error(), err}
	case request.Revision > 1:
		return fmt.Errorf("%w, or else it knows only MPA revision 1: %w", ErrNotIWARP, errHungUp)
	default:
		return fmt.Errorf("%w: %w", ErrNotIWARP, errHungUp)
	}
}

func isRejection(err error) bool {
	_, rejected := errors.AsType[*RejectedError](err) //nolint:errcheck // only its presence matters
	return rejected
}
