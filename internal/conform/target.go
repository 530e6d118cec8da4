package conform

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/iwarp/iwarp/internal/agent"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/internal/server"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// Target is the stack under test.
type Target struct {
	SCTP bool
	// Initiator is set if it calls us.
	Initiator bool

	release func()
	// connect makes or takes one connection. Only our own stack can heed the wishes.
	connect func(ctx context.Context, wishes need, indication *uint32) (peer.Transport, error)
}

// Close releases what the target has opened.
func (t *Target) Close() { t.release() }

// Responder is a stack that listens at the address. If mapperPort is not 0, iwpmd is asked there,
// on the same host, for the real TCP port.
func Responder(address string, mapperPort uint16) (*Target, error) {
	to, err := peer.ParseAddress(address)
	return &Target{SCTP: to.SCTP(), release: func() {},
		connect: func(ctx context.Context, _ need, indication *uint32) (peer.Transport, error) {
			to := to
			if to.Indication = indication; mapperPort != 0 {
				to = to.Mapped(ctx, mapperPort)
			}
			return to.Dial(ctx)
		},
	}, err
}

// Initiator is a stack that calls the address, once for each case. It also gives where we listen.
func Initiator(ctx context.Context, address string) (*Target, net.Addr, error) {
	at, err := peer.ParseAddress(address)
	if err != nil {
		return nil, nil, err
	}
	listener, err := at.Listen(ctx)
	if err != nil {
		return nil, nil, err
	}
	return &Target{SCTP: at.SCTP(), Initiator: true, release: func() { _ = listener.Close() },
		connect: func(ctx context.Context, _ need, _ *uint32) (peer.Transport, error) { return listener.Accept(ctx) },
	}, listener.Addr(), nil
}

// wished gives the options that let a case run. A profile has a handshake of its own.
func wished(device *verbs.Device, options cm.Options, wishes need) cm.Options {
	if device.Profile() != nil {
		return options
	}
	options.Markers = options.Markers || wishes&wantsMarkers != 0
	options.NoCRC = options.NoCRC || wishes&wantsNoCRC != 0
	if wishes&offersAnyRTR != 0 {
		options.RTR = llp.RTRAny
	}
	return options
}

// OwnResponder is the server of `iwarpd serve`, on loopback.
func OwnResponder(ctx context.Context, scheme string, device *verbs.Device, options cm.Options) (*Target, error) {
	var listeners []*cm.Listener
	targets := map[need]*Target{}
	for _, wishes := range []need{0, wantsMarkers, wantsNoCRC} {
		listener, err := cm.Listen(ctx, scheme+"://127.0.0.1:0", wished(device, options, wishes))
		if err == nil {
			listeners = append(listeners, listener)
			targets[wishes], err = Responder(listener.Addr().String(), 0)
		}
		if err != nil {
			for _, listener := range listeners {
				err = errors.Join(err, listener.Close())
			}
			return nil, err
		}
	}
	own := newBackground(ctx)
	own.start(func(ctx context.Context) { server.Serve(ctx, device, server.Config{}, listeners...) })
	return &Target{SCTP: targets[0].SCTP, release: own.stop,
		connect: func(ctx context.Context, wishes need, indication *uint32) (peer.Transport, error) {
			return targets[wishes&(wantsMarkers|wantsNoCRC)].connect(ctx, wishes, indication)
		},
	}, nil
}

// OwnInitiator is the agent on our own stack, which calls over loopback.
func OwnInitiator(ctx context.Context, scheme string, device *verbs.Device, options cm.Options) *Target {
	own, caller := newBackground(ctx), new(agent.Agent)
	options.Revision = cmp.Or(options.Revision, 2) // or a hang-up would be answered with another call
	return &Target{SCTP: scheme != cm.TCP, Initiator: true, release: own.stop,
		connect: func(ctx context.Context, wishes need, _ *uint32) (peer.Transport, error) {
			// Each call has a port of its own, so that it shares no association.
			target, address, err := Initiator(ctx, scheme+"://127.0.0.1:0")
			if err != nil {
				return peer.Transport{}, err
			}
			defer target.Close()
			own.start(func(ctx context.Context) {
				_ = caller.Dial(ctx, device, address.String(), wished(device, options, wishes)) // the case judges it
			})
			return target.connect(ctx, wishes, nil)
		},
	}
}

// background runs our own stack. It outlasts a signal, so that no case takes its end for a fault.
type background struct {
	start func(func(context.Context))
	stop  func()
}

func newBackground(ctx context.Context) background {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	return background{
		start: func(work func(context.Context)) { running.Go(func() { work(ctx) }) },
		stop:  func() { cancel(); running.Wait() },
	}
}

// ErrGone is in the chain of the error of a run whose peer could not be reached.
var ErrGone = errors.New("no connection")

// reach connects. With patience, it allows the peer that long to be started again.
func (t *Target) reach(ctx context.Context, wishes need, indication *uint32, wait time.Duration, patience bool) (peer.Transport, error) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for {
		transport, err := t.connect(ctx, wishes, indication)
		switch {
		case err == nil:
			return transport, nil
		case t.Initiator:
			return transport, fmt.Errorf("%w: nobody called within %v", ErrGone, wait)
		case !patience || !pause(ctx):
			return transport, fmt.Errorf("%w: %w", ErrGone, err)
		}
	}
}

// pause separates two attempts, and returns false if ctx has ended.
func pause(ctx context.Context) bool {
	select {
	case <-time.After(50 * time.Millisecond):
		return true
	case <-ctx.Done():
		return false
	}
}
