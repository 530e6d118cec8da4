package verbs_test

import (
	"testing"

	"github.com/iwarp/iwarp/verbs"
)

// rig repeats one operation over TCP, with one goroutine that polls both ends.
type rig struct {
	client, server *node
	pool           pool
	own, theirs    *verbs.MR
	wcs            [1]verbs.WC
}

// operations makes, for each, the function that does it once and waits for its completions.
var operations = []struct {
	name string
	// allocates is set if the operation makes a new region.
	allocates bool
	prepare   func(r *rig) func()
}{
	{"FetchAdd", false, func(r *rig) func() {
		return r.request(atomicWR(1, verbs.OpFetchAdd, r.theirs.Remote(), verbs.Atomic{Add: 1}, r.own.Slice(0, 8)))
	}},
	{"CmpSwap", false, func(r *rig) func() {
		return r.request(atomicWR(1, verbs.OpCmpSwap, r.theirs.Remote(), verbs.Atomic{}, r.own.Slice(0, 8)))
	}},
	{"Immediate", false, func(r *rig) func() { return r.message(verbs.SendWR{Op: verbs.OpImmediate}) }},
	{"WriteWithImmediate", false, func(r *rig) func() {
		return r.message(verbs.SendWR{Op: verbs.OpWriteWithImmediate, SGL: []verbs.SGE{r.own.SGE()}, Remote: r.theirs.Remote()})
	}},
	{"SendToSRQ", false, func(r *rig) func() { return r.message(sendWR(1, r.own.Slice(0, slotSize))) }},
	{"BindType1", true, func(r *rig) func() {
		return r.request(bindWR(1, verbs.Bind{MW: closing(r.client.t, must(r.client.pd.AllocMW(verbs.MWType1))), MR: r.own, Buf: r.own.Bytes()}))
	}},
	{"BindType2AndInvalidate", true, func(r *rig) func() {
		mw := closing(r.client.t, must(r.client.pd.AllocMW(verbs.MWType2)))
		bind := r.request(bindWR(1, verbs.Bind{MW: mw, MR: r.own, Buf: r.own.Bytes()}))
		return func() { bind(); r.request(invalidateWR(1, mw.STag()))() }
	}},
	{"FastRegisterAndInvalidate", true, func(r *rig) func() {
		mr, register := r.fastRegistration()
		return func() { register(); r.request(invalidateWR(1, mr.STag()))() }
	}},
	{"FastRegisterAndReadWithInvalidate", true, func(r *rig) func() {
		mr, register := r.fastRegistration()
		read := r.request(verbs.SendWR{Op: verbs.OpReadWithInvalidate, SGL: []verbs.SGE{{Buf: r.own.Bytes(), MR: mr}}, Remote: r.theirs.Remote()})
		return func() { register(); read() }
	}},
}

func newRig(t testing.TB) *rig {
	r := &rig{pool: newPool(t, 1)}
	r.server = r.pool.member()
	r.client = tcp.clientOf(r.server)
	r.own, r.theirs = r.client.region(make([]byte, 64), bindable), r.server.region(make([]byte, 64), atomicAccess)
	return r
}

func (r *rig) await(n, other *node) {
	for must(n.cq.Poll(r.wcs[:])) == 0 {
		must(other.cq.Poll(nil))
	}
	if err := r.wcs[0].Err; err != nil {
		n.t.Fatal(err)
	}
}

func (r *rig) request(wr verbs.SendWR) func() {
	wr.Flags |= verbs.Signaled
	return func() {
		must(r.client.qp.PostSend(wr))
		r.await(r.client, r.server)
	}
}

func (r *rig) message(wr verbs.SendWR) func() {
	receive, send := verbs.RecvWR{SGL: []verbs.SGE{r.pool.slot(0)}}, r.request(wr)
	return func() {
		must(r.pool.srq.PostRecv(receive))
		send()
		r.await(r.server, r.client)
	}
}

func (r *rig) fastRegistration() (*verbs.MR, func()) {
	mr := closing(r.client.t, must(r.client.pd.AllocMR()))
	return mr, r.request(bindWR(1, verbs.Bind{MR: mr, Buf: r.own.Bytes(), Access: verbs.AccessLocalWrite}))
}

func BenchmarkOperation(b *testing.B) {
	for _, op := range operations {
		b.Run(op.name, func(b *testing.B) {
			once := op.prepare(newRig(b))
			b.ReportAllocs()
			for b.Loop() {
				once()
			}
		})
	}
}
