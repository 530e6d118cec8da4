package fault

import (
	"context"
	"fmt"
	"time"

	"github.com/iwarp/iwarp/sctpadapt"
)

// drainTime is how long the ends have to take their last bytes, once a connection has failed.
const drainTime = 10 * time.Second

// Relay passes what each of two ends sends on to the other. Without faults it changes nothing.
// One Relay may serve many connections at once; each has its own counts, and the same seed.
type Relay struct {
	// Faults must have passed [Fault.Check].
	Faults []Fault
	// Seed decides chances, places and wrong values.
	Seed uint64
	Observer
}

// Observer hears what a relay does. Any function may be nil. They are called from several
// goroutines, hold up the traffic, and only borrow their arguments.
type Observer struct {
	// Struck comes before the message is passed on.
	Struck func(Strike)
	// Unfit says why faults have no effect on a connection.
	Unfit func(why string)
	// Bytes and Chunk give what is passed on, after the faults, as if from had sent it so.
	Bytes func(from Side, b []byte)
	Chunk func(from Side, chunk sctpadapt.Chunk)
	// Ended tells that a side's close or reset is passed on.
	Ended func(from Side, reset bool)
}

// Strike is one use of a fault.
type Strike struct {
	Fault Fault
	From  Side
	// Message names the kind of message, which is number Count of those that the fault admits.
	Message string
	Count   int
}

func (s Strike) String() string {
	return fmt.Sprintf("%v strikes the %v's %s, number %d of those it counts", s.Fault, s.From, s.Message, s.Count)
}

func (o *Observer) struck(strikes []Strike) {
	for _, strike := range strikes {
		if o.Struck != nil {
			o.Struck(strike)
		}
	}
}

func (o *Observer) unfit(why string) {
	if o.Unfit != nil {
		o.Unfit(why)
	}
}

func (o *Observer) ended(from Side, reset bool) {
	if o.Ended != nil {
		o.Ended(from, reset)
	}
}

func pause(ctx context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// progress is how far a direction has got, for the opposite one to wait on.
type progress struct {
	// done is closed once its sender has hung up, and stuck once it is in a stall without a length.
	done, stuck chan struct{}
}

func newProgress() progress { return progress{make(chan struct{}), make(chan struct{})} }

// hold carries out a stall, and reports whether the direction goes on. One without a length lasts
// until the receiver has hung up, since nothing else would ever free the connection. If the opposite
// direction is stuck too, nobody would see that, so hold returns: both then drop what they read.
func (p progress) hold(ctx context.Context, length time.Duration, opposite progress) (resumes bool) {
	if length > 0 {
		pause(ctx, length)
		return true
	}
	close(p.stuck)
	select {
	case <-opposite.done:
	case <-opposite.stuck:
	case <-ctx.Done():
	}
	return false
}

// ending waits until the sender has hung up.
func (p progress) ending(ctx context.Context) {
	select {
	case <-p.done:
	case <-ctx.Done():
	}
}
