package engine

import (
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/iwarp/iwarp/internal/testenv"
)

// patience ends a test that has lost a wake-up. No test that passes waits for it.
const patience = time.Minute

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// line is a connection on a socket pair, locked as a QP is.
type line struct {
	t         *testing.T
	mu        sync.Mutex
	near, far int
	member    *Member
	gathered  bool
	bulk      bool
	// served has a token for each byte that was read, and each gathered post that was flushed.
	served chan struct{}
	calls  atomic.Int64
}

func join(t *testing.T, g *Group, bulk bool) *line {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	l := &line{t: t, near: fds[0], far: fds[1], bulk: bulk, served: make(chan struct{}, 1)}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		l.member, err = g.Add(l.near, l)
	}
	if err != nil {
		panic(err)
	}
	return l
}

func (l *line) leave() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.member.Remove()
	_, _ = unix.Close(l.near), unix.Close(l.far)
	l.member = nil
}

func (l *line) Progress() Activity {
	l.calls.Add(1)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.member == nil {
		return 0
	}
	if n, _ := unix.Read(l.near, make([]byte, 1)); n <= 0 {
		return 0
	}
	if l.served <- struct{}{}; l.bulk {
		l.member.Rest(Now() + time.Microsecond)
		return Moved | Completed | Bulk
	}
	return Moved | Completed
}

func (l *line) Flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.gathered {
		l.gathered = false
		l.served <- struct{}{}
	}
}

func (l *line) Fail(cause error) { l.t.Error(cause) }

// stir gives the line one thing to do: by the socket, by a gathered post, or by a new interest.
func (l *line) stir(how int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.gathered = how == 0; l.gathered {
		l.member.Gather()
		return
	}
	l.member.Want(how == 1, false)
	_, _ = unix.Write(l.far, []byte{1})
	l.member.Want(true, false)
}

// await waits for that to be done: by polling, asleep, with no call at all, or by polling with
// completions to spare.
func (l *line) await(g *Group, how int) bool {
	supply, polls := map[int]Supply{0: None, 3: Some, 4: Plenty}[how]
	for start := time.Now(); polls && len(l.served) == 0; runtime.Gosched() {
		if g.Poll(supply); time.Since(start) > patience {
			return false
		}
	}
	if how == 1 {
		g.Sleep()
		defer g.Wake()
	}
	select {
	case <-l.served:
		return true
	case <-time.After(patience):
		return false
	}
}

// One user has a lone socket, which leaves the set under a lease. More make it come back, and
// make the set come and go.
func TestNoWakeUpIsLost(t *testing.T) {
	for _, users := range []int{1, 2, 4} {
		var using sync.WaitGroup
		g := &Group{Engine: new(Engine)}
		for user := range users {
			using.Go(func() {
				random := rand.New(rand.NewPCG(uint64(users), uint64(user)))
				for range 150 {
					l := join(t, g, random.IntN(4) == 0)
					for range random.IntN(8) {
						for range random.IntN(4) {
							g.Poll(Supply(random.IntN(3)))
						}
						stir, await := random.IntN(3), random.IntN(5)
						if l.stir(stir); !l.await(g, await) {
							t.Errorf("with %d users, stir %d and wait %d were never served", users, stir, await)
							break
						}
					}
					if l.leave(); t.Failed() {
						return
					}
				}
			})
		}
		using.Wait()
		g.Engine.Running.Wait()
	}
}

// The application here never lacks completions and never stops posting, so it keeps the lease.
func TestEndlessBurstDoesNotStarveTheInput(t *testing.T) {
	g := &Group{Engine: new(Engine)}
	l := join(t, g, false)
	defer l.leave()
	for range 10 {
		l.stir(1)
		for start := time.Now(); len(l.served) == 0; runtime.Gosched() {
			l.mu.Lock()
			l.member.Gather()
			l.mu.Unlock()
			if g.Poll(Plenty); time.Since(start) > patience {
				t.Fatal("the socket was never read")
			}
		}
		<-l.served
	}
}

func TestFullCQDoesNotHoldAnOldBurstBack(t *testing.T) {
	g, s := unattended(t)
	l := join(t, g, false)
	defer l.leave()
	s.leased.Store(true)
	l.stir(0)
	time.Sleep(maxBurstAge)
	if g.Poll(Plenty); len(l.served) != 1 {
		t.Fatal("the post was not flushed")
	}
}

func TestIdleGroupStopsLooking(t *testing.T) {
	g := &Group{Engine: new(Engine)}
	l := join(t, g, true)
	defer l.leave()
	for how := range 3 {
		l.stir(1)
		l.await(g, how)
	}
	g.Poll(None)
	g.Poll(None)
	for start, calls := time.Now(), int64(-1); calls != l.calls.Load(); time.Sleep(50 * leaseTime) {
		if calls = l.calls.Load(); time.Since(start) > patience {
			t.Fatalf("an idle connection has been called %d times", calls)
		}
	}
}

func TestGroupOutlastsALackOfDescriptors(t *testing.T) {
	g := &Group{Engine: new(Engine)}
	restore := testenv.ExhaustDescriptors(t)
	if _, err := g.Add(0, new(line)); !errors.Is(err, unix.EMFILE) {
		t.Fatalf("got %v", err)
	}
	restore()
	l := join(t, g, false)
	defer l.leave()
	if l.stir(1); !l.await(g, 2) {
		t.Fatal("the next connection was never served")
	}
}
