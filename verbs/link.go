package verbs

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/iwarp/iwarp/internal/engine"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

// link is a QP's connection.
type link struct {
	lower  llp.Stream     // nil before Start and after the end
	member *engine.Member // nil if lower has goroutines of its own
	params llp.Params

	disconnecting bool // this end asked for the graceful close
	abort         bool // the close is to be a reset
	closeTimer    *time.Timer
	readyTimer    *time.Timer
	receiveTimer  *time.Timer   // runs while a Send waits for a receive
	peerTimer     *time.Timer   // runs while requests wait for the connection
	patience      time.Duration // for that; 0 unless the QP emulates InfiniBand
	stirred       bool          // bytes were sent since closeTimer was set
	// stopped is closed when the requests have been flushed, and ended when lower has been closed.
	stopped, ended chan struct{}
	hasStopped     bool

	pacing
	moderation
}

// StartOptions configure [QP.Start].
type StartOptions struct {
	// ReadyTimeout, unless 0, is how long a responder waits for the ready-to-receive message.
	ReadyTimeout time.Duration
	// Nudge makes an initiator send up to three zero-length Writes in the next few seconds, for as
	// long as it has heard nothing. The peer's application does not see them. Linux's siw needs
	// that: it sends its MPA Reply before it watches its socket, and what arrives in between stays
	// unread until more follows.
	Nudge bool
}

// Start connects an idle QP to a lower layer whose start-up is complete, and takes that over
// unless it fails. Package cm calls it; an application does only to bring its own transport.
func (qp *QP) Start(lower llp.Stream, params llp.Params, options StartOptions) error {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	if err := qp.checkIdle(); err != nil {
		return err
	}
	if lower == nil {
		return invalid("the lower layer is nil")
	}
	if fd := lower.Descriptor(); fd >= 0 {
		var err error
		if qp.member, err = qp.group.Add(fd, (*driver)(qp)); err != nil {
			return err
		}
	}
	qp.pd.device.engine.Running.Add(1)
	qp.lower, qp.params = lower, params
	qp.stream.Start(lower, params)
	lower.Notify(func() { (*driver)(qp).Progress() })
	if qp.stream.AwaitsRTR() && options.ReadyTimeout > 0 {
		qp.readyTimer = qp.after(options.ReadyTimeout, func() {
			if qp.stream.AwaitsRTR() {
				qp.stream.Abandon(fmt.Errorf("%w: %w", rule.ConnectionLost.Errorf(
					"peer sent no ready-to-receive message within the ReadyTimeout of %v", options.ReadyTimeout), os.ErrDeadlineExceeded))
			}
		})
	}
	if options.Nudge {
		qp.nudge(nudgePauses)
	}
	qp.transmit()
	return nil
}

// Connectable returns nil if the QP can be connected, and otherwise says why not.
func (qp *QP) Connectable() error {
	if qp == nil {
		return invalid("the QP is nil")
	}
	qp.mu.Lock()
	defer qp.mu.Unlock()
	return qp.checkIdle()
}

func (qp *QP) checkIdle() error {
	switch {
	case qp.closed:
		return fmt.Errorf("the QP is %w", ErrClosed)
	case qp.state() != StateIdle:
		return invalid("the QP is in state %v, but only an idle one can be connected", qp.state())
	}
	return nil
}

// Disconnect closes the connection gracefully. It finishes what has been posted, waits for the
// peer to close too, and flushes the receives. If ctx ends first, the connection is reset. The
// result is nil if the connection has ended without a failure, now or before. A peer that closes
// first answers no more Reads: those, and the requests behind them, are flushed all the same.
func (qp *QP) Disconnect(ctx context.Context) error {
	var stream *rdmap.Stream
	var ended <-chan struct{}
	qp.change(func() {
		if qp.state() != StateIdle {
			stream, ended = qp.stream, qp.ended
			qp.disconnect()
		}
	})
	if stream == nil {
		return invalid("the QP is not connected")
	}
	select {
	case <-ended:
	case <-ctx.Done():
		qp.changeIf(stream, func() { qp.reset(fmt.Errorf("%w: the graceful close did not finish: %w", ErrAborted, ctx.Err())) })
	}
	if err := stream.Err(); err != ErrDisconnected { //nolint:errorlint // only the bare value is no failure
		return err
	}
	return nil
}

func (qp *QP) disconnect() {
	qp.disconnecting = true
	qp.stream.Disconnect()
}

// Abort resets the connection and flushes the requests. Bytes on their way may be lost.
func (qp *QP) Abort() { qp.change(func() { qp.reset(ErrAborted) }) }

func (qp *QP) reset(cause error) {
	qp.abort = true
	qp.stream.Abort(cause)
}

// Terminate fails the connection with a Terminate message, and flushes the requests with cause.
// The peer gets the code of a *rule.Error, and otherwise that of a local failure.
func (qp *QP) Terminate(cause error) {
	if cause == nil {
		cause = ErrAborted
	}
	qp.change(func() { qp.stream.Terminate(cause) })
}

// change makes a change to the stream, and lets it take effect.
func (qp *QP) change(apply func()) {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	apply()
	qp.transmit()
}

// changeIf is change, unless the QP has gone on to another connection than that of stream.
func (qp *QP) changeIf(stream *rdmap.Stream, apply func()) {
	qp.change(func() {
		if qp.stream == stream {
			apply()
		}
	})
}

func (qp *QP) after(d time.Duration, apply func()) *time.Timer {
	stream := qp.stream
	return time.AfterFunc(d, func() { qp.changeIf(stream, apply) })
}

// windDown follows a stream that has left full operation.
func (qp *QP) windDown() {
	state := qp.stream.State()
	if state >= rdmap.Draining && !qp.hasStopped {
		qp.hasStopped = true
		if a := qp.pd.device.options.Auditor; a != nil {
			a.stopped(qp)
		}
		qp.announceStop()
		close(qp.stopped)
		if qp.lower == nil {
			close(qp.ended)
		}
	}
	switch {
	case qp.lower == nil:
	case state == rdmap.Ended:
		qp.release()
	case qp.closeTimer == nil && (state == rdmap.Draining || !qp.disconnecting):
		qp.closeTimer = qp.after(qp.pd.device.options.CloseTimeout, qp.closeTimedOut)
	}
}

// closeTimedOut gives up on a peer that has taken nothing for a whole CloseTimeout.
func (qp *QP) closeTimedOut() {
	timeout := qp.pd.device.options.CloseTimeout
	if qp.stirred && qp.stream.State() == rdmap.Closing {
		qp.stirred = false
		qp.closeTimer.Reset(timeout)
		return
	}
	// A reset would discard what the transport still holds, so it is only for a message cut short.
	_, qp.abort = qp.stream.Wants()
	qp.stream.Abort(fmt.Errorf("%w: the peer closed its half, and then read nothing for %v", ErrAborted, timeout))
}

func (qp *QP) release() {
	for _, timer := range []*time.Timer{qp.closeTimer, qp.readyTimer, qp.receiveTimer, qp.peerTimer} {
		if timer != nil {
			timer.Stop()
		}
	}
	if qp.member != nil {
		qp.member.Remove()
	}
	qp.lower.Close(qp.abort)
	if lower, ok := qp.lower.(llp.Lingerer); ok {
		qp.pd.device.engine.Running.Go(lower.Linger)
	}
	qp.lower, qp.member = nil, nil
	close(qp.ended)
	qp.pd.device.engine.Running.Done()
}
