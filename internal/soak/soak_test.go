package soak

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/iwarp/iwarp/internal/server"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

var (
	held    = flag.Int("held", 100, "connections that stay up throughout")
	churned = flag.Int("churned", 1000, "connections that come and go")
	seed    = flag.Uint64("seed", 1, "seed of the faults")
)

const (
	// patience ends a step that hangs. No run that passes waits for it.
	patience = 2 * time.Minute
	rounds   = 10
	workers  = 8
	// idleCost is the most that an idle QP may take, and slack what the heap may grow by after the first round.
	idleCost = 32 << 10
	slack    = 1 << 20
)

var patient = cm.Options{
	ConnectTimeout: patience, ReplyTimeout: patience, RequestTimeout: patience, ReadyTimeout: patience, PeerTimeout: patience,
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestSoak(t *testing.T) {
	must(cm.Listen(t.Context(), "127.0.0.1:0", patient)).Close() // Go's poller keeps its descriptors
	start := measure()
	s := newSite(t)
	empty := measure()
	standing := s.hold(t.Context(), *held)
	if err := standing.verify(t.Context()); err != nil {
		t.Fatal(err)
	}
	full := measure()
	each := (full.heap + full.stacks - empty.heap - empty.stacks) / int64(max(1, 2**held))
	if t.Logf("%d held: %v; an idle QP takes %d bytes", *held, full, each); each > idleCost {
		t.Errorf("that is more than %d", idleCost)
	}

	allowed := full
	allowed.heap = math.MaxInt64
	for round := range rounds {
		var running sync.WaitGroup
		for worker := range workers {
			random := rand.New(rand.NewPCG(*seed, uint64(round*workers+worker)))
			running.Go(func() { s.churn(t, random, (*churned+rounds*workers-1)/(rounds*workers)) })
		}
		if err := standing.verify(t.Context()); err != nil {
			t.Error(err)
		}
		if running.Wait(); t.Failed() {
			break
		}
		now := settle(t, allowed)
		if t.Logf("round %d: %v", round+1, now); round == 0 {
			allowed.heap = now.heap + slack
		}
	}
	if t.Logf("%d connections, of which faults ended %d", s.made.Load(), s.broken.Load()); s.broken.Load() == 0 {
		t.Error("no fault had any effect")
	}
	if err := errors.Join(standing.close(), s.close()); err != nil {
		t.Error(err)
	}
	start.heap = allowed.heap
	settle(t, start)
}

// site is the daemon, and the device of its clients.
type site struct {
	clients, device *verbs.Device
	tcp, sctp       string
	close           func() error
	tally
}

func newSite(t *testing.T) *site {
	s := &site{clients: must(verbs.Open(verbs.DeviceOptions{})), device: must(verbs.Open(verbs.DeviceOptions{}))}
	tcp, sctp := must(cm.Listen(t.Context(), "127.0.0.1:0", patient)), must(cm.Listen(t.Context(), "sctp+udp://127.0.0.1:0", patient))
	s.tcp, s.sctp = tcp.Addr().String(), sctp.Addr().String()
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { server.Serve(ctx, s.device, server.Config{IdleTimeout: time.Hour}, tcp, sctp) })
	s.close = func() error {
		cancel()
		running.Wait()
		return errors.Join(s.clients.Close(), s.device.Close())
	}
	return s
}

// usage is what the process holds. Only Linux shows its descriptors.
type usage struct {
	goroutines, descriptors int
	heap, stacks            int64
}

func (u usage) String() string {
	return fmt.Sprintf("%d goroutines, %d descriptors, %d KiB of heap", u.goroutines, u.descriptors, u.heap>>10)
}

func measure() usage {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	descriptors, _ := os.ReadDir("/proc/self/fd")
	return usage{runtime.NumGoroutine(), len(descriptors), int64(memory.HeapAlloc), int64(memory.StackInuse)}
}

// settle waits for the connections that end in the background.
func settle(t *testing.T, want usage) usage {
	t.Helper()
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		now := measure()
		if now.goroutines <= want.goroutines && now.descriptors <= want.descriptors && now.heap <= want.heap {
			return now
		}
		if time.Since(start) > patience {
			t.Fatalf("%v remain, want %v: %v", now, want, goleak.Find())
		}
	}
}
