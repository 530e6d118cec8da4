package verbs

import (
	"errors"
	"fmt"
	"time"

	"github.com/iwarp/iwarp/rdmap"
)

// Misuse of the API gives an error that wraps one of these. A failure on the wire is a
// *rule.Error instead.
var (
	// ErrInvalid reports a wrong argument, or a call that the object's state does not allow.
	ErrInvalid = errors.New("invalid request")
	// ErrQueueFull reports a work queue without a free slot.
	ErrQueueFull = errors.New("queue is full")
	// ErrClosed reports the use of an object after its Close.
	ErrClosed = errors.New("closed")
	// ErrInUse reports the Close of an object that others depend on.
	ErrInUse = errors.New("in use")
)

// Why a connection ended, besides a *rule.Error.
var (
	// ErrDisconnected is a graceful close, by either end.
	ErrDisconnected = rdmap.ErrDisconnected
	// ErrAborted is an abrupt close by this end.
	ErrAborted = errors.New("the connection was aborted by this end")
	// ErrOverflow is more completions than a CQ was made for.
	ErrOverflow = errors.New("the completion queue overflowed")
)

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// inRange checks a size that the application asks for.
func inRange(name string, value, least, most int) error {
	if value < least || value > most {
		return invalid("%s is %d, but must be from %d to %d", name, value, least, most)
	}
	return nil
}

func notNegative(name string, d time.Duration) error {
	if d < 0 {
		return invalid("%s is %v, but cannot be negative", name, d)
	}
	return nil
}

// child is a kind of object that keeps its parent from closing.
type child struct {
	count int
	kind  string
}

func inUse(parent string, children ...child) error {
	for _, c := range children {
		if c.count > 0 {
			return fmt.Errorf("the %s is %w by %d %s(s); close those first", parent, ErrInUse, c.count, c.kind)
		}
	}
	return nil
}
