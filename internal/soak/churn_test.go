package soak

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/iwarp/iwarp/fault"
	"github.com/iwarp/iwarp/internal/rping"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

var errGaveUp = errors.New("the client gave up on a stalled link")

type tally struct{ made, broken atomic.Int64 }

// visit is one short connection.
type visit struct {
	options     cm.Options
	size, pings int
	graceful    bool
}

// churn makes connections one after the other: a third through a relay with a fault, a few over SCTP.
func (s *site) churn(t *testing.T, random *rand.Rand, count int) {
	for ; count > 0 && !t.Failed(); count-- {
		v := visit{options: patient, size: 1 + random.IntN(rping.MaxSize>>random.IntN(12)), pings: 1 + random.IntN(3), graceful: random.IntN(2) == 0}
		v.options.Revision, v.options.Markers = 1+random.IntN(2), random.IntN(4) == 0
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		var f fault.Fault
		var err error
		switch way := random.IntN(30); {
		case way == 0:
			err = s.visit(ctx, s.sctp, v)
		case way <= 10:
			f = drawFault(random)
			err = s.visitThrough(ctx, fault.Relay{Faults: []fault.Fault{f}, Seed: random.Uint64()}, v)
		default:
			err = s.visit(ctx, s.tcp, v)
		}
		cancel()
		if s.made.Add(1); err != nil && f.Action >= fault.Stall && endsConnection(err) {
			s.broken.Add(1)
		} else if err != nil {
			t.Errorf("%d pings of %d bytes with the fault %v: %v", v.pings, v.size, f, err)
		}
	}
}

// endsConnection is false for an echo that differs, and for a hang.
func endsConnection(err error) bool {
	_, broken := errors.AsType[*rule.Error](err)
	_, reset := errors.AsType[*net.OpError](err) // during the start-up
	return broken || reset || errors.Is(err, verbs.ErrDisconnected) || errors.Is(err, cm.ErrNotIWARP) || errors.Is(err, errGaveUp)
}

func drawFault(random *rand.Rand) fault.Fault {
	f := fault.Fault{Action: fault.Split + fault.Action(random.IntN(int(fault.BadMSN))), From: fault.Side(random.IntN(3)), At: 1 + random.IntN(4)}
	if f.Action == fault.Delay {
		f.Duration = time.Millisecond
	}
	if f.Action <= fault.Reset && random.IntN(4) == 0 {
		f.Startup, f.At = true, 1
	}
	return f
}

func (s *site) visit(ctx context.Context, address string, v visit) error {
	client, err := rping.Dial(ctx, s.clients, address, v.options, v.size)
	if err != nil {
		return err
	}
	for i := 0; i < v.pings && err == nil; i++ {
		_, err = client.Ping(ctx)
	}
	if err == nil && v.graceful {
		err = client.Disconnect(ctx)
	}
	return errors.Join(err, client.Close())
}

func (s *site) visitThrough(ctx context.Context, relay fault.Relay, v visit) error {
	ctx, cancel := context.WithCancelCause(ctx)
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	relay.Struck = func(strike fault.Strike) {
		if strike.Fault.Action == fault.Stall {
			time.AfterFunc(time.Millisecond, func() { cancel(errGaveUp) })
		}
	}
	var running sync.WaitGroup
	running.Go(func() {
		if client, err := listener.Accept(); err == nil {
			relay.Streams(ctx, client, must(net.Dial("tcp", s.tcp)))
		}
	})
	err := s.visit(ctx, listener.Addr().String(), v)
	if errors.Is(err, context.Canceled) {
		err = context.Cause(ctx)
	}
	cancel(nil)
	_ = listener.Close()
	running.Wait()
	return err
}
