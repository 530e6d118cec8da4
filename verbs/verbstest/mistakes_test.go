package verbstest_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
	"github.com/iwarp/iwarp/verbs/verbstest"
)

// victim is a test whose failures are only recorded.
type victim struct {
	testing.TB
	mu       sync.Mutex
	failures []string
	cleanups []func()
}

func (v *victim) Cleanup(f func()) { v.cleanups = append(v.cleanups, f) }

func (v *victim) Errorf(format string, args ...any) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.failures = append(v.failures, fmt.Sprintf(format, args...))
}

func (v *victim) Fatalf(format string, args ...any) {
	v.Errorf(format, args...)
	runtime.Goexit()
}

// scene is a pair with a region at each end. The server has two receives posted.
type scene struct {
	client, server *verbstest.End
	ours, theirs   *verbs.MR
}

func (s scene) send(flags verbs.SendFlags) {
	s.client.PostSend(verbs.SendWR{ID: 7, Flags: flags, SGL: list(s.ours.SGE())})
	synctest.Wait() // it has long gone, and that is no excuse
}

func (s scene) change() { s.ours.Bytes()[3]++ }

// reply has the server send to the client, which has not polled that yet.
func (s scene) reply(into ...verbs.SGE) {
	s.client.PostRecv(verbs.RecvWR{SGL: into})
	s.server.PostSend(verbs.SendWR{Flags: verbs.Inline, SGL: list(verbs.SGE{Buf: []byte("reply")[:5*len(into)]})})
	synctest.Wait()
}

func (s scene) overwrite(to verbs.RemoteBuffer) {
	s.server.PostSend(verbs.SendWR{Op: verbs.OpWrite, Flags: verbs.Inline, SGL: list(verbs.SGE{Buf: []byte("news")}), Remote: to})
	synctest.Wait()
}

// play runs a test in a bubble, which also proves that its cleanup leaves nothing running.
func play(t *testing.T, options verbstest.Options, test func(scene)) (failures []string) {
	synctest.Test(t, func(t *testing.T) {
		v := &victim{TB: t}
		var running sync.WaitGroup
		running.Go(func() {
			var s scene
			s.client, s.server = verbstest.Pair(v, options)
			s.ours, s.theirs = s.client.Register(make([]byte, 8), anyAccess), s.server.Register([]byte("whatever"), anyAccess)
			s.server.PostRecv(verbs.RecvWR{SGL: list(s.theirs.SGE())}, verbs.RecvWR{SGL: list(s.theirs.SGE())})
			test(s)
		})
		running.Wait()
		for _, cleanup := range slices.Backward(v.cleanups) {
			cleanup()
		}
		failures = v.failures
	})
	return failures
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestMistakesFailTheTest(t *testing.T) {
	const changed, inUse = "a send buffer was changed while posted: the memory of the Send with ID 7", "deregistered while in use: the 8-byte MR"
	for name, c := range map[string]struct {
		test func(scene)
		want []string
	}{
		"change before the poll":            {func(s scene) { s.send(verbs.Signaled); s.change(); s.client.Wait() }, []string{changed}},
		"change with no poll ever":          {func(s scene) { s.send(verbs.Signaled); s.change() }, []string{changed}},
		"refill of an unsignalled Send":     {func(s scene) { s.send(0); s.change(); s.send(verbs.Signaled); s.client.Wait() }, []string{changed}},
		"change before a reply's poll":      {func(s scene) { s.send(0); s.reply(); s.change(); s.client.Wait() }, []string{changed}},
		"change before the RNIC's own":      {func(s scene) { s.send(verbs.Signaled); s.change(); s.overwrite(s.ours.Remote()) }, []string{changed}},
		"deregistration under a Send":       {func(s scene) { s.send(verbs.Signaled); s.ours.Close() }, []string{inUse}},
		"deregistration under two receives": {func(s scene) { s.theirs.Close() }, []string{"under the receive with ID 0 on QP 1"}},
		"deregistration under a Read": {func(s scene) {
			s.client.PostSend(verbs.SendWR{Op: verbs.OpRead, SGL: list(s.ours.SGE()), Remote: s.theirs.Remote()})
			synctest.Wait()
			s.ours.Close()
		}, []string{"under the Read"}},
		"deregistration under an SRQ": {func(s scene) {
			srq := must(s.client.PD.CreateSRQ(verbs.SRQConfig{MaxRecvWR: 1}))
			defer srq.Close()
			must(srq.PostRecv(verbs.RecvWR{ID: 3, SGL: list(s.ours.SGE())}))
			s.ours.Close()
		}, []string{"under the receive with ID 3 on an SRQ"}},
		"a leak of each kind": {func(s scene) {
			pd, cq := must(s.client.Device.AllocPD()), must(s.client.Device.CreateCQ(1))
			must(pd.RegisterMR(make([]byte, 5), 0))
			must(pd.AllocMW(verbs.MWType1))
			must(pd.CreateQP(verbs.QPConfig{SendCQ: cq, RecvCQ: cq, SRQ: must(pd.CreateSRQ(verbs.SRQConfig{MaxRecvWR: 1}))}))
		}, []string{"leaked: QP 2 was never closed", "the SRQ", "the MW", "the 5-byte MR", "the CQ", "the PD"}},
	} {
		t.Run(name, func(t *testing.T) {
			failures := play(t, verbstest.Options{}, c.test)
			if !slices.EqualFunc(failures, c.want, func(got, want string) bool {
				return strings.Contains(got, want) && strings.Contains(got, "mistakes_test.go:")
			}) {
				t.Errorf("the test failed with %q, want %q and the line at fault", failures, c.want)
			}
		})
	}
}

func TestRightUseIsNotAccused(t *testing.T) {
	for name, test := range map[string]func(scene){
		"change after the poll":               func(s scene) { s.send(verbs.Signaled); s.client.Wait(); s.change(); s.ours.Close() },
		"change after a later completion":     func(s scene) { s.send(0); s.send(verbs.Signaled); s.client.Wait(); s.change() },
		"change after a reply":                func(s scene) { s.send(0); s.reply(); s.client.Wait(); s.change(); s.ours.Close() },
		"change after the peer's own receive": func(s scene) { s.send(0); s.server.Wait(); s.change() },
		"change after a look at the target":   func(s scene) { s.send(0); s.theirs.LoadByte(7); s.change() },
		"change of an inline Send":            func(s scene) { s.send(verbs.Signaled | verbs.Inline); s.change(); s.client.Wait() },
		"change after the end":                func(s scene) { s.send(verbs.Signaled); s.client.QP.Abort(); s.change(); s.ours.Close() },
		"a reply into the send buffer":        func(s scene) { s.send(verbs.Signaled); s.reply(s.ours.SGE()); s.client.Wait() },
		"a Write into the send buffer":        func(s scene) { s.send(verbs.Signaled); s.overwrite(s.ours.Remote()); s.client.Wait() },
		"deregistration after the QP":         func(s scene) { s.server.QP.Close(); s.theirs.Close() },
		"deregistration after the receives":   func(s scene) { s.send(0); s.send(0); s.server.Wait(); s.server.Wait(); s.theirs.Close() },
		"change after a Write from the peer": func(s scene) {
			s.send(0)
			s.overwrite(s.client.Register(make([]byte, 4), anyAccess).Remote())
			s.change()
		},
		"a fenced Send of what a Read brings": func(s scene) {
			s.client.PostSend(verbs.SendWR{Op: verbs.OpRead, SGL: list(s.ours.SGE()), Remote: s.theirs.Remote()},
				verbs.SendWR{Flags: verbs.Signaled | verbs.Fence, SGL: list(s.ours.SGE())})
			s.client.Wait()
		},
	} {
		t.Run(name, func(t *testing.T) {
			if failures := play(t, verbstest.Options{}, test); failures != nil {
				t.Error(failures)
			}
		})
	}
	if failures := play(t, verbstest.Options{Unchecked: true}, func(s scene) { s.send(0); s.change() }); failures != nil {
		t.Errorf("without the checks: %q", failures)
	}
}

func TestFailuresAreExplained(t *testing.T) {
	badRevision := verbstest.Options{Client: verbstest.EndOptions{Conn: cm.Options{Revision: 9}}}
	for want, failures := range map[string][]string{
		"no completion came within 1m0s; is the request Signaled?": play(t, verbstest.Options{}, func(s scene) { s.send(0); s.client.Wait() }),
		"the receive with ID 0 failed: flushed":                    play(t, verbstest.Options{}, func(s scene) { s.server.QP.Abort(); s.server.Wait() }),
		"the MPA revision is 9":                                    play(t, badRevision, func(scene) {}),
		"unknown transport":                                        play(t, verbstest.Options{Transport: 99}, func(scene) {}),
	} {
		if len(failures) != 1 || !strings.Contains(failures[0], want) {
			t.Errorf("the test failed with %q, want %q", failures, want)
		}
	}
}
