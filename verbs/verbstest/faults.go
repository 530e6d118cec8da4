package verbstest

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/iwarp/iwarp/fault"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/internal/proxy"
)

// detour leads a pair's connection through a relay, if the pair has faults.
type detour struct {
	t     testing.TB
	relay fault.Relay
}

func newDetour(t testing.TB, options *Options) detour {
	t.Helper()
	for _, f := range options.Faults {
		if err := f.Check(options.Transport == SCTP || options.Transport == SCTPUDP); err != nil {
			t.Fatalf("verbstest: fault %q: %v", f, err)
		}
	}
	return detour{t, fault.Relay{Faults: options.Faults, Seed: options.Seed, Observer: fault.Observer{
		Struck: func(s fault.Strike) { t.Logf("verbstest: %v", s) },
		Unfit:  func(why string) { t.Errorf("verbstest: %s", why) },
	}}}
}

// run runs work until the test ends.
func (d detour) run(work func(ctx context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	d.t.Cleanup(func() {
		cancel()
		running.Wait()
	})
}

// pipe gives the two ends of a connection in memory.
func (d detour) pipe() (client, server *pipe) {
	client, near := newPipe()
	if len(d.relay.Faults) == 0 {
		return client, near
	}
	far, server := newPipe()
	d.run(func(ctx context.Context) { d.relay.Streams(ctx, near, far) })
	return client, server
}

// address gives the address to dial for a server's. local is where a relay listens.
func (d detour) address(ctx context.Context, local, server string) (string, error) {
	if len(d.relay.Faults) == 0 {
		return server, nil
	}
	at, _ := peer.ParseAddress(local) // the server listens at the same
	to, err := peer.ParseAddress(server)
	if err != nil {
		return "", err
	}
	listener, err := at.Listen(ctx)
	if err != nil {
		return "", err
	}
	deadline, _ := ctx.Deadline()
	p := proxy.Proxy{
		To: to, Faults: d.relay.Faults, Seed: d.relay.Seed, Timeout: time.Until(deadline),
		Watch:   func(_, _ net.Addr) (fault.Observer, func()) { return d.relay.Observer, func() {} },
		Refused: func(_ net.Addr, why error) { d.t.Errorf("verbstest: %v", why) },
	}
	d.run(func(ctx context.Context) {
		defer listener.Close()
		_ = p.Serve(ctx, listener) // the client's dial reports a failure
	})
	return listener.Addr().String(), nil
}
