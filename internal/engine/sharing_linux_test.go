package engine

import (
	"runtime"
	"testing"
	"time"
)

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); runtime.Gosched() {
		if time.Since(start) > patience {
			t.Fatalf("%s never happened", what)
		}
	}
}

// unattended makes a group that has no goroutine.
func unattended(t *testing.T) (*Group, *set) {
	poller, err := newPoller()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(poller.close)
	g := &Group{Engine: new(Engine)}
	s := &set{group: g, poller: poller, members: map[int]*Member{}}
	g.set.Store(s)
	return g, s
}

func TestCrowdIsTheOthersThatWaitForATurn(t *testing.T) {
	g, s := unattended(t)
	own, other := join(t, g, false), join(t, g, false)
	defer own.leave()
	// A time ahead stays recent however slowly this test runs.
	recently := Now() + patience
	for _, step := range []struct {
		name    string
		do      func()
		crowded bool
	}{
		{"its own post", own.member.Gather, false},
		{"another's post", other.member.Gather, true},
		{"the flush", s.flush, false},
		{"its own backlog", func() { own.member.Backlog(recently) }, false},
		{"another's backlog", func() { other.member.Backlog(recently) }, true},
		{"a backlog that has stalled", func() { other.member.Backlog(Now() - backlogTime) }, false},
		{"the departure of one with a backlog", func() { other.member.Backlog(recently); other.leave() }, false},
	} {
		if step.do(); own.member.Crowded() != step.crowded {
			t.Errorf("after %s, crowded is %v", step.name, !step.crowded)
		}
	}
}

func TestHelperMovesATransferUntilItHasOtherThingsToDo(t *testing.T) {
	g, s := unattended(t)
	l := join(t, g, false)
	defer l.leave()
	g.Engine.transferring.Store(g)
	var h Helper
	for name, end := range map[string]func(){
		"a completion":     h.Hit,
		"a pause":          func() { h.lastPoll.Store(int64(Now() - 2*maxHelpGap)); h.Miss(g.Engine) },
		"a quiet transfer": func() { h.lastMoved.Store(int64(Now() - 2*maxHelpLull)); h.Miss(g.Engine) },
	} {
		h.offer(g.Engine, Now())
		l.stir(1)
		for range pollsToLease {
			// A time ahead stays recent however slowly this test runs.
			h.lastPoll.Store(int64(Now() + patience))
			h.lastMoved.Store(int64(Now() + patience))
			h.Miss(g.Engine)
		}
		if len(l.served) == 0 || !s.leased.Load() {
			t.Fatal("the helper did not take the transfer over")
		}
		<-l.served
		h.lastPoll.Store(int64(Now() + patience))
		if end(); h.helping.Load() != nil || s.leased.Load() {
			t.Errorf("after %s, the helper keeps the group", name)
		}
	}
}

func TestWatcherOfMemoryNeedsNoOtherGoroutine(t *testing.T) {
	g, s := unattended(t)
	g.Engine.recent.Store(s)
	l := join(t, g, false)
	defer l.leave()
	l.stir(1)
	var spin Spin
	for range looksPerYield {
		spin.Watch(g.Engine)
	}
	if len(l.served) != 1 {
		t.Fatal("the socket was not read")
	}
}

// torrent is a connection whose bulk transfer goes on for as long as it is told.
type torrent struct {
	Connection
	goOn func() bool
}

func (c torrent) Progress() Activity {
	if c.goOn() {
		return Moved | Bulk
	}
	return 0
}

func TestSpinningGoroutineShowsItselfAndThenWithdraws(t *testing.T) {
	g := &Group{Engine: new(Engine)}
	e, l := g.Engine, join(t, &Group{Engine: new(Engine)}, false)
	defer l.leave()
	shown := make(chan bool, 1)
	var over bool
	member, err := g.Add(l.far, torrent{l, func() bool {
		if !over && e.transferring.Load() == g {
			over = true
			shown <- e.recent.Load() != nil
		}
		return !over
	}})
	if err != nil {
		t.Fatal(err)
	}
	member.Gather()
	eventually(t, "the offer of the transfer", func() bool { return len(shown) > 0 })
	if !<-shown {
		t.Error("a watcher of memory would not find the group")
	}
	member.Remove()
	e.Running.Wait()
	if e.transferring.Load() != nil || e.recent.Load() != nil || e.eager.Load() {
		t.Error("the engine remembers a group that has ended")
	}
}

func TestRestPutsOffOneTurn(t *testing.T) {
	g, _ := unattended(t)
	l := join(t, g, false)
	defer l.leave()
	until := Now() + time.Millisecond
	l.member.Rest(until)
	if g.Poll(None); Now() < until || l.calls.Load() != 1 || l.member.restUntil.Load() != 0 {
		t.Fatal("the turn did not follow one rest")
	}
}

func TestSpinsThatDoNotPayBecomeRare(t *testing.T) {
	var b backoff
	count := func(paid bool) (spins int) {
		for range 10_000 {
			if b.allows() {
				spins++
				b.note(paid)
			}
		}
		return spins
	}
	if spins := count(false); spins < 10_000/256 || spins > 50 {
		t.Errorf("%d of 10,000 futile spins were made", spins)
	}
	if spins := count(true); spins < 10_000-256 {
		t.Errorf("only %d of 10,000 spins that pay were made", spins)
	}
}
