package cm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/mpa"
)

var (
	// ErrRefused reports that nothing listens at the address, or that an SCTP responder turned the
	// request away without its application's rejection. The QP can be dialled again.
	ErrRefused = errors.New("connection refused")
	// ErrNotIWARP reports a peer that answered with something else than iWARP, or hung up on it.
	ErrNotIWARP = mpa.ErrNotIWARP
)

// RejectedError reports that the responder rejected the request. The QP can be dialled again.
type RejectedError struct {
	// PrivateData is the responder's reason, in the application's own format.
	PrivateData []byte
	// Terms has the Read depths that the responder would have used; nil with revision 1.
	Terms *llp.Terms

	askedForMarkers bool
}

func (e *RejectedError) Error() string {
	switch {
	case len(e.PrivateData) > 0:
		return fmt.Sprintf("the peer rejected the connection, with private data %+q", e.PrivateData)
	case e.askedForMarkers:
		return "the peer rejected the connection, perhaps because we asked for markers, which Linux's siw refuses"
	default:
		return "the peer rejected the connection"
	}
}

// TimeoutError reports that one of the time limits of [Options] ran out.
type TimeoutError struct {
	// Option is the name of the limit, such as "ReplyTimeout".
	Option string
	Limit  time.Duration
	// Err says what was being waited for.
	Err error
}

func (e *TimeoutError) Error() string {
	return fmt.Sprintf("the %s of %v ran out: %v", e.Option, e.Limit, e.Err)
}

// Unwrap makes the error match [os.ErrDeadlineExceeded] too.
func (e *TimeoutError) Unwrap() []error { return []error{e.Err, os.ErrDeadlineExceeded} }

// Timeout is true, as in [net.Error].
func (e *TimeoutError) Timeout() bool { return true }

// within runs an exchange on conn under a context and a named time limit.
func within(ctx context.Context, conn net.Conn, option string, limit time.Duration, exchange func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	_ = conn.SetDeadline(time.Now().Add(limit)) // the exchange reports a broken conn
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = conn.SetDeadline(time.Unix(1, 0))
		close(interrupted)
	})
	err := exchange()
	if !stop() {
		<-interrupted
	}
	_ = conn.SetDeadline(time.Time{})
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return timedOut(ctx, option, limit, err)
	}
	return err
}

// timedOut blames the end of a wait on the caller's context, or else on a limit of the options.
func timedOut(ctx context.Context, option string, limit time.Duration, awaited error) error {
	if ctx.Err() != nil {
		return fmt.Errorf("%w: %w", ctx.Err(), awaited)
	}
	return &TimeoutError{Option: option, Limit: limit, Err: awaited}
}

// expired reports that ctx's deadline has passed, which a dial can notice before ctx does.
func expired(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ok && !time.Now().Before(deadline)
}

// explained replaces an error's text, and keeps its chain.
type explained struct {
	text  string
	cause error
}

func (e *explained) Error() string { return e.text }
func (e *explained) Unwrap() error { return e.cause }
