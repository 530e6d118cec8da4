package verbs

import (
	"errors"
	"fmt"

	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rdmap"
)

// State is the state of a QP.
type State uint8

const (
	// StateIdle is a QP that is not connected. Receives can be posted.
	StateIdle State = iota
	// StateRTS is a connected QP, ready to send.
	StateRTS
	// StateClosing is a QP that finishes its work before a graceful close.
	StateClosing
	// StateTerminate is a QP that has sent or received a Terminate and flushed its requests. It
	// moves on to StateError when the connection has closed.
	StateTerminate
	// StateError is a QP whose connection has ended, gracefully too, for the reason that [QP.Err]
	// gives. Whatever is posted to it is flushed.
	StateError
)

// String gives the state's name.
func (s State) String() string {
	return nameOf([]string{"Idle", "RTS", "Closing", "Terminate", "Error"}, s, "state")
}

// State is the QP's state now.
func (qp *QP) State() State {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	return qp.state()
}

func (qp *QP) state() State {
	switch state := qp.stream.State(); {
	case state == rdmap.Idle:
		return StateIdle
	case state == rdmap.Running:
		return StateRTS
	case state == rdmap.Closing:
		return StateClosing
	case state == rdmap.Draining && (qp.stream.OwnTerminate() != nil || qp.stream.PeerTerminate() != nil):
		return StateTerminate
	default:
		return StateError
	}
}

// Done is closed when the QP enters [StateTerminate] or [StateError], after its requests have
// been flushed. A QP that returns to [StateIdle] has a new channel.
func (qp *QP) Done() <-chan struct{} {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	return qp.stopped
}

// Err is why the QP is done, and nil before: [ErrDisconnected] if nothing failed.
func (qp *QP) Err() error {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	return qp.stream.Err()
}

// Activity is a count that grows while whole segments pass in either direction, those of the
// peer's Writes and Reads too. A server finds its idle clients by it.
func (qp *QP) Activity() uint64 {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	return qp.stream.Activity()
}

// Params is what the start-up negotiated, or the zero value while the QP is idle.
func (qp *QP) Params() llp.Params {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	return qp.params
}

var errTerminated = errors.New("the connection was terminated by this end's application")

// Modify moves the QP to another state, without waiting. The legal moves are:
//
//   - from RTS to Closing, which starts what [QP.Disconnect] does;
//   - from RTS or Closing to Terminate, as [QP.Terminate];
//   - from any state to Error, as [QP.Abort];
//   - from Error to Idle, after which the QP can be connected again;
//   - from any state to the same.
//
// Only a connection leads from Idle to RTS.
func (qp *QP) Modify(to State) (err error) {
	qp.change(func() {
		switch from := qp.state(); {
		case qp.closed:
			err = fmt.Errorf("the QP is %w", ErrClosed)
		case from == to:
		case from == StateRTS && to == StateClosing:
			qp.disconnect()
		case (from == StateRTS || from == StateClosing) && to == StateTerminate:
			qp.stream.Terminate(errTerminated)
		case to == StateError:
			qp.reset(ErrAborted)
		case from == StateError && to == StateIdle:
			qp.stream.Abort(nil) // of a close that is still under way
			qp.transmit()
			qp.renew()
		case to == StateRTS:
			err = invalid("the QP cannot move from %v to RTS; package cm connects an idle one", from)
		default:
			err = invalid("the QP cannot move from %v to %v", from, to)
		}
	})
	return err
}

// renew makes the QP idle, with a stream that has no past.
func (qp *QP) renew() {
	qp.stream = rdmap.NewStream(&qp.pd.domain, (*owner)(qp))
	if p := qp.pd.device.Profile(); p != nil && p.RefusesRFC7306 {
		qp.stream.RefuseExtensions(p.String())
	}
	qp.link = link{stopped: make(chan struct{}), ended: make(chan struct{})}
	qp.send.free(qp.send.silent)
	qp.send.silent = 0
	receives := qp.stream.Receives()
	if receives.Patient = qp.config.ReceiveWait > 0; qp.config.SRQ != nil {
		receives.Refill = qp.refill
	}
}
