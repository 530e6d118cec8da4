package verbs_test

import (
	"context"
	"errors"
	"flag"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// trial lets the fixture fail, and clean up after, one case of a property.
type trial struct {
	testing.TB
	rt *rapid.T
}

func (t trial) Cleanup(f func())                  { t.rt.Cleanup(f) }
func (t trial) Context() context.Context          { return t.rt.Context() }
func (t trial) Error(args ...any)                 { t.rt.Error(args...) }
func (t trial) Errorf(format string, args ...any) { t.rt.Errorf(format, args...) }
func (t trial) Fatal(args ...any)                 { t.rt.Fatal(args...) }
func (t trial) Fatalf(format string, args ...any) { t.rt.Fatalf(format, args...) }

// defaultFlag sets a flag for one test, unless the command line has.
func defaultFlag(t *testing.T, name, value string) {
	given, f := false, flag.Lookup(name)
	flag.Visit(func(set *flag.Flag) { given = given || set == f })
	if before := f.Value.String(); !given {
		check(t, f.Value.Set(value))
		t.Cleanup(func() { check(t, f.Value.Set(before)) })
	}
}

var teardowns = map[string]func(*verbs.QP){
	"abort":      (*verbs.QP).Abort,
	"terminate":  func(qp *verbs.QP) { qp.Terminate(nil) },
	"close":      func(qp *verbs.QP) { _ = qp.Close() },
	"disconnect": func(qp *verbs.QP) { _ = qp.Modify(verbs.StateClosing) },
}

// Both ends run a program at once. -rapid.seed and -rapid.checks explore further.
func TestRandomRequestsFaultsAndTeardownsFollowTheModel(t *testing.T) {
	t.Parallel()
	defaultFlag(t, "rapid.seed", "7306")
	defaultFlag(t, "rapid.checks", "30")
	eachTransport(t, func(t *testing.T, tr transport) {
		tr.clientOf(newNode(t)) // skips a transport that the system lacks
		rapid.Check(t, func(rt *rapid.T) {
			ending := rapid.SampledFrom([]string{"fault", "none", "abort", "terminate", "close", "disconnect", "fault", "none"}).Draw(rt, "ending")
			ends := [2]*actor{newActor(trial{t, rt}, rt, ending == "fault"), newActor(trial{t, rt}, rt, ending == "fault")}
			tr.join(ends[0].node, ends[1].node, cm.Options{Depths: &cm.Depths{IRD: 2, ORD: rapid.IntRange(1, 4).Draw(rt, "ORD")}}, cm.Options{})
			ends[0].prepare(ends[1])
			ends[1].prepare(ends[0])
			teardown, victim, moment := teardowns[ending], rapid.IntRange(0, 1).Draw(rt, "victim"), rapid.IntRange(0, queueDepth/4).Draw(rt, "moment")
			for i := range queueDepth/4 + 1 {
				if teardown != nil && i == moment {
					teardown(ends[victim].qp)
				}
				ends[0].postStep(i)
				ends[1].postStep(i)
			}
			whole := teardown == nil && ends[0].faultless() && ends[1].faultless()
			if whole {
				ends[0].awaitAll()
				ends[1].awaitAll()
				check(ends[0].t, ends[victim].qp.Disconnect(testContext(ends[0].t)))
			}
			for _, end := range ends {
				end.finish()
			}
			for _, end := range ends {
				end.judge(whole)
			}
		})
	})
}

// actor is one end, with the program that it runs against its peer's memory.
type actor struct {
	*node
	peer  *actor
	steps []step
	srq   *verbs.SRQ
	// memory is what the peer works on, through remote.
	memory *verbs.MR
	remote verbs.RemoteBuffer

	// By step: its own memory, and at the peer its receive's and the STag that it invalidates.
	buffers, inboxes [][]byte
	doomed           []verbs.STag
	// The requests that were accepted, and the completions of the two queues. An ID is a step.
	posted         []verbs.SendWR
	receives       []uint64
	sent, received []verbs.WC
}

func newActor(t testing.TB, rt *rapid.T, mayFail bool) *actor {
	a := &actor{node: newNode(t), steps: drawProgram(rt, mayFail)}
	if rapid.Bool().Draw(rt, "SRQ") {
		a.srq = closing(t, must(a.pd.CreateSRQ(verbs.SRQConfig{MaxRecvWR: queueDepth})))
		a.node = nodeIn(t, a.pd, func(c *verbs.QPConfig) { c.SRQ = a.srq })
	}
	a.memory = a.region(pattern(0, modelSize), bindable)
	a.remote.Offset = 8 * rapid.Uint64Max(1<<60).Draw(rt, "base")
	return a
}

func (a *actor) faultless() bool {
	return !slices.ContainsFunc(a.steps, func(s step) bool { return s.Fault != noFault })
}

// prepare opens the memory, and posts the receives, that the peer's program needs.
func (a *actor) prepare(peer *actor) {
	a.peer = peer
	mw := closing(a.t, must(a.pd.AllocMW(verbs.MWType1)))
	a.do(bindWR(0, verbs.Bind{MW: mw, MR: a.memory, Buf: a.memory.Bytes(), Base: a.remote.Offset, Access: windowAccess}))
	a.remote = mw.Remote()
	post, starved := a.qp.PostRecv, false
	if a.srq != nil {
		post = a.srq.PostRecv
	}
	for i, s := range peer.steps {
		inbox, doomed := a.blank(s.Size), verbs.STag(0)
		if s.Op == verbs.OpSendWithInvalidate {
			doomed = a.window(verbs.MWType2, a.memory, 0).STag()
		}
		peer.inboxes, peer.doomed = append(peer.inboxes, inbox.Bytes()), append(peer.doomed, doomed)
		if starved = starved || s.Fault == noReceive; s.received() && !starved {
			if s.Fault == tooLong {
				s.Size--
			}
			check(a.t, errorOf(post(verbs.RecvWR{ID: uint64(i), SGL: []verbs.SGE{inbox.Slice(0, s.Size)}})))
			a.receives = append(a.receives, uint64(i))
		}
	}
}

// postStep posts a step, or behind the last a Read that proves that the peer has done them all.
func (a *actor) postStep(i int) {
	if i == len(a.steps) {
		a.try(readWR(uint64(i), verbs.RemoteBuffer{}))
	}
	if i >= len(a.steps) {
		return
	}
	s, id := a.steps[i], uint64(i)
	mr := a.region(pattern(s.Seed, s.Size), remoteAccess)
	buffer := mr.Bytes()
	if a.buffers = append(a.buffers, buffer); s.Fast {
		mr = closing(a.t, must(a.pd.AllocMR()))
		a.try(bindWR(id, verbs.Bind{MR: mr, Buf: buffer, Access: verbs.AccessLocalWrite}))
	}
	wr := atomicWR(id, s.Op, a.peer.remote.At(s.Offset), s.operands(), verbs.SGE{Buf: buffer[:s.Cut], MR: mr}, verbs.SGE{Buf: buffer[s.Cut:], MR: mr})
	wr.Flags, wr.Immediate, wr.Invalidate = s.Flags, s.Operand, a.doomed[i]
	switch s.Fault {
	case wrongSTag:
		wr.Remote.STag ^= 1
	case pastTheEnd:
		wr.Remote = wr.Remote.At(modelSize)
	case misaligned:
		wr.Remote = wr.Remote.At(4)
	default:
	}
	if a.try(wr); s.Fast {
		a.try(verbs.SendWR{ID: id, Op: verbs.OpLocalInvalidate, Flags: verbs.Fence, Invalidate: mr.STag()})
	}
}

// try posts a request, which only a QP that is no longer ready may refuse.
func (a *actor) try(wr verbs.SendWR) {
	if _, err := a.qp.PostSend(wr); err == nil {
		a.posted = append(a.posted, wr)
	} else if a.qp.State() == verbs.StateRTS {
		a.t.Fatalf("the %v of step %d was refused: %v", wr.Op, wr.ID, err)
	}
}

func (a *actor) note(wc verbs.WC) {
	if wc.Op < verbs.OpRecv {
		a.sent = append(a.sent, wc)
	} else {
		a.received = append(a.received, wc)
	}
}

func (a *actor) awaitAll() {
	for len(a.sent) == 0 || a.sent[len(a.sent)-1].ID < uint64(len(a.steps)) {
		a.note(a.next())
	}
}

func (a *actor) finish() {
	_ = a.ended()
	wcs := make([]verbs.WC, 4*queueDepth)
	for _, wc := range wcs[:must(a.cq.Poll(wcs))] {
		a.note(wc)
	}
}

// judge holds the effects of the actor's program against the model. whole is set if nothing went wrong.
func (a *actor) judge(whole bool) {
	m := modelOf(a.steps, pattern(0, modelSize))
	for _, wc := range slices.Concat(a.sent, a.received) {
		if wc.Err != nil && (whole || !errors.Is(wc.Err, a.qp.Err())) {
			a.t.Fatalf("the %v of step %d failed with %v, and the QP with %v", wc.Op, wc.ID, wc.Err, a.qp.Err())
		}
	}
	proven := max(a.judgeSendQueue(m), a.judgeReceives(m, whole))
	if at := m.strayByte(a.peer.memory.Bytes(), proven); at >= 0 {
		a.t.Fatalf("byte %d of the peer's memory is in none of the model's states from step %d on", at, proven)
	}
}

// judgeSendQueue wants successes and then failures, each request's once and in order. It returns
// how many steps the peer is known to have carried out.
func (a *actor) judgeSendQueue(m model) (proven int) {
	failures := slices.DeleteFunc(slices.Clone(a.sent), func(wc verbs.WC) bool { return wc.Err == nil })
	if len(failures) > len(a.posted) {
		a.t.Fatalf("%d requests have %d failures", len(a.posted), len(failures))
	}
	wcs := a.sent
	for i, wr := range a.posted {
		failed := i >= len(a.posted)-len(failures)
		if failed || wr.Flags&verbs.Signaled != 0 {
			if len(wcs) == 0 || wcs[0].ID != wr.ID || wcs[0].Op != wr.Op || (wcs[0].Err != nil) != failed {
				a.t.Fatalf("the %v of step %d lacks its completion in %+v", wr.Op, wr.ID, a.sent)
			}
			if status := wcs[0].Status; failed && status != verbs.StatusFlushed && a.steps[wr.ID].Fault == noFault {
				a.t.Fatalf("the faultless %v of step %d ended in %q", wr.Op, wr.ID, status)
			}
			wcs = wcs[1:]
		}
		if failed || !(step{Op: wr.Op}).fetches() {
			continue
		}
		if proven = min(int(wr.ID)+1, len(a.steps)); proven > len(m.results) {
			a.t.Fatalf("the %v of step %d succeeded in spite of a fault", wr.Op, wr.ID)
		}
		if int(wr.ID) < len(a.steps) {
			wantBytes(a.t, a.buffers[wr.ID], m.results[wr.ID])
		}
	}
	if len(wcs) > 0 {
		a.t.Fatalf("no request accounts for %+v", wcs)
	}
	return proven
}

// judgeReceives is judgeSendQueue for the peer's receives. An SRQ keeps those that were not taken.
func (a *actor) judgeReceives(m model, whole bool) (proven int) {
	wcs, posted := a.peer.received, a.peer.receives
	if len(wcs) > len(posted) || len(wcs) < len(posted) && (whole || a.peer.srq == nil) {
		a.t.Fatalf("%d receives have the completions %+v", len(posted), wcs)
	}
	for i, wc := range wcs {
		s := a.steps[posted[i]]
		switch {
		case wc.ID != posted[i] || wc.Err == nil && (i > 0 && wcs[i-1].Err != nil || int(wc.ID) >= len(m.results)):
			a.t.Fatalf("the receive for step %d is out of order, or behind a failure, in %+v", posted[i], wcs)
		case wc.Err != nil:
			if wc.Status != verbs.StatusFlushed && (wc.Status != verbs.StatusLocalLength || s.Fault != tooLong) {
				a.t.Fatalf("the receive for %+v ended in %q", s, wc.Status)
			}
			continue
		case wc.Solicited != (s.Flags&verbs.Solicited != 0) || wc.Invalidated != a.doomed[wc.ID] || (wc.Op == verbs.OpRecv) != s.sends(),
			!s.sends() && wc.Immediate != s.Operand, s.Op != verbs.OpImmediate && wc.Len != s.Size:
			a.t.Fatalf("%+v was received as %+v", s, wc)
		case s.sends():
			wantBytes(a.t, a.inboxes[wc.ID], pattern(s.Seed, s.Size))
		}
		for before, earlier := range a.steps[:wc.ID+1] {
			if earlier.writes() { // RFC 5040 5.5: it was placed before this was delivered
				proven = before + 1
			}
		}
	}
	return proven
}
