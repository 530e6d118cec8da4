package conform

import (
	"context"
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/internal/rping"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// rpingTarget is our own rping in either role, without the agent.
func rpingTarget(t *testing.T, asInitiator bool) *Target {
	device, own := must(verbs.Open(verbs.DeviceOptions{})), newBackground(t.Context())
	options := cm.Options{Revision: 2, ReplyTimeout: time.Minute, RequestTimeout: time.Minute, ReadyTimeout: time.Minute}
	t.Cleanup(func() { own.stop(); _ = device.Close() })
	if asInitiator {
		target, address, err := Initiator(t.Context(), "127.0.0.1:0")
		t.Cleanup(must(target, err).Close)
		own.start(func(ctx context.Context) {
			for ctx.Err() == nil {
				client, err := rping.Dial(ctx, device, address.String(), options, rping.DefaultSize)
				if err == nil {
					for err == nil || errors.Is(err, rping.ErrMismatch) {
						_, err = client.Ping(ctx)
					}
					_ = client.Close()
				}
			}
		})
		return target
	}
	listener := must(cm.Listen(t.Context(), "127.0.0.1:0", options))
	own.start(func(ctx context.Context) {
		defer listener.Close()
		for request, err := listener.Next(ctx); err == nil; request, err = listener.Next(ctx) {
			_, _ = rping.Serve(ctx, device, request, func(*cm.Conn) {}) // the cases judge it
		}
	})
	return must(Responder(listener.Addr().String(), 0))
}

func TestManyCasesNeedOnlyRping(t *testing.T) {
	for role, asInitiator := range map[string]bool{"server": false, "client": true} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			r, passed := must(Start(t.Context(), rpingTarget(t, asInitiator), patient)), 0
			for _, c := range All() {
				if !c.Applies(false, asInitiator) {
					continue
				}
				switch result := must(r.Run(t.Context(), c)); {
				case result.Verdict == Fail, c.needs&withAgent != 0 && !strings.Contains(result.Observed, "needs the agent"):
					t.Errorf("%s: %s: %s", c.ID, result.Verdict, result.Observed)
				case result.Verdict == Pass:
					passed++
				}
			}
			if passed < 100 {
				t.Errorf("only %d cases ran", passed)
			}
		})
	}
}

func TestRunWaitsForRpingToComeBack(t *testing.T) {
	t.Parallel()
	target, attempts := rpingTarget(t, false), 0
	connect := target.connect
	// After each connection, rping takes one more as it exits, and is then gone for a moment.
	target.connect = func(ctx context.Context, wishes need, indication *uint32) (peer.Transport, error) {
		if attempts++; attempts%3 == 0 {
			return peer.Transport{}, syscall.ECONNREFUSED
		}
		transport, err := connect(ctx, wishes, indication)
		if attempts%3 == 2 {
			_ = transport.Conn.Close()
		}
		return transport, err
	}
	r := must(Start(t.Context(), target, patient))
	for _, c := range must(Select([]string{"rfc5041/7.2"}, nil)) {
		if result := must(r.Run(t.Context(), c)); result.Verdict != Pass {
			t.Errorf("%s: %s", c.ID, result.Observed)
		}
	}
	target.connect = func(context.Context, need, *uint32) (peer.Transport, error) {
		return peer.Transport{}, syscall.ECONNREFUSED
	}
	r.Wait = time.Millisecond
	if _, err := r.Run(t.Context(), named("rfc5041/7.2")); !errors.Is(err, ErrGone) {
		t.Errorf("with rping gone for good: %v", err)
	}
}

func TestInitiatorMayFallBackAndNudge(t *testing.T) {
	t.Parallel()
	r := own(t, cm.TCP, true, patient)
	calls := 0
	m := mutant{
		greetOut: editFrame(func(frame []byte) {
			if calls++; calls == 1 {
				frame[revisionAt] = 1
			}
		}),
		out: when(aSend.and(func(u *unit) bool { return u.MSN == 2 }), func(u *unit) { u.before = []peer.Segment{peer.Write(1, 0, nil)} }),
	}
	if result := r.against(t, m, named("rfc6581/9.2/flags-offered")); result.Verdict != Pass || calls != 2 {
		t.Errorf("after %d calls: %s, %s", calls, result.Verdict, result.Observed)
	}
}
