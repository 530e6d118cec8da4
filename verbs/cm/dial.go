package cm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"

	"github.com/iwarp/iwarp/verbs"
)

// Dial connects an idle QP to the responder at "HOST:PORT", which is over TCP unless "sctp://" or
// "sctp+udp://" comes before it. Post receives first: the responder may send as soon as it has
// accepted. Over SCTP, the connections from one device to one address share an association, which
// has the [SCTPOptions] of the first.
//
// After an error the QP is still idle, unless the two ends failed to agree after the responder
// had accepted, which ends the connection with a Terminate.
func Dial(ctx context.Context, address string, qp *verbs.QP, options Options) (*Conn, error) {
	to, addressErr := parseAddress(address)
	options, err := options.forInitiator(qp)
	if err := cmp.Or(addressErr, err); err != nil {
		return nil, err
	}
	if options.PortMapper != 0 && to.scheme != TCP {
		return nil, invalid("the port mapper knows only TCP, and %v is not that", to)
	}
	conn, err := transports[to.scheme].dial(ctx, to, qp, &options)
	if err != nil {
		return nil, fmt.Errorf("dial %v: %w", to, err)
	}
	return conn, nil
}

func (o Options) forInitiator(qp *verbs.QP) (Options, error) {
	o, profileErr := o.on(deviceOf(qp))
	o, err := o.resolved()
	if err := cmp.Or(err, profileErr); err != nil {
		return o, err
	}
	return o, cmp.Or(o.checkOwnData(o.PrivateData, o.Revision != 1), qp.Connectable())
}

func connectError(ctx context.Context, err error, options *Options) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err // without the address, which the caller adds
	}
	timeout, _ := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, errnoRefused), errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("%w: nothing listens there", ErrRefused)
	case ctx.Err() != nil:
		return ctx.Err()
	case timeout != nil && timeout.Timeout() && !expired(ctx):
		return &TimeoutError{Option: "ConnectTimeout", Limit: options.ConnectTimeout, Err: err}
	}
	return err
}
