package verbs_test

import (
	"math"
	"slices"
	"testing"

	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
)

const (
	bindable     = verbs.AccessLocalWrite | verbs.AccessBindMW
	windowAccess = verbs.AccessRemoteRead | verbs.AccessRemoteWrite | verbs.AccessRemoteAtomic
)

// bindWR is a fast registration if b has no MW.
func bindWR(id uint64, b verbs.Bind) verbs.SendWR {
	if b.MW == nil {
		return verbs.SendWR{ID: id, Op: verbs.OpFastRegister, Flags: verbs.Signaled, Bind: &b}
	}
	return verbs.SendWR{ID: id, Op: verbs.OpBindMW, Flags: verbs.Signaled, Bind: &b}
}

func invalidateWR(id uint64, stag verbs.STag) verbs.SendWR {
	return verbs.SendWR{ID: id, Op: verbs.OpLocalInvalidate, Flags: verbs.Signaled, Invalidate: stag}
}

// do posts requests, and waits for their success.
func (n *node) do(wrs ...verbs.SendWR) {
	n.t.Helper()
	n.post(wrs...)
	for _, wr := range wrs {
		if wc := n.succeeds(wr.ID); wc.Op != wr.Op {
			n.t.Fatalf("a %v completed as a %v", wr.Op, wc.Op)
		}
	}
}

// window binds a new window to all of mr.
func (n *node) window(kind verbs.MWType, mr *verbs.MR, access verbs.Access) *verbs.MW {
	n.t.Helper()
	mw := closing(n.t, must(n.pd.AllocMW(kind)))
	n.do(bindWR(0, verbs.Bind{MW: mw, MR: mr, Buf: mr.Bytes(), Access: access}))
	return mw
}

// fetch reads the peer's memory.
func (n *node) fetch(from verbs.RemoteBuffer, size int) []byte {
	n.t.Helper()
	sink := n.blank(size)
	n.do(readWR(0, from, sink.SGE()))
	return sink.Bytes()
}

func TestWindowOpensPartOfARegionWithRightsAndOffsetsOfItsOwn(t *testing.T) {
	t.Parallel()
	for _, kind := range []verbs.MWType{verbs.MWType1, verbs.MWType2} {
		eachPair(t, func(t *testing.T, client, server *node) {
			mr := server.region(make([]byte, 64), bindable)
			mw := closing(t, must(server.pd.AllocMW(kind)))
			server.do(bindWR(1, verbs.Bind{MW: mw, MR: mr, Buf: mr.Bytes()[16:32], Base: 8000, Access: windowAccess}))
			at, data := mw.Remote(), client.region(pattern(1, 8), 0)
			client.do(writeWR(2, at.At(8), data.SGE()), atomicWR(3, verbs.OpFetchAdd, at, verbs.Atomic{Add: math.MaxUint64}, client.blank(8).SGE()))
			want := slices.Concat(figure("ffffffffffffffff"), data.Bytes())
			wantBytes(t, client.fetch(at, 16), want)
			wantError(t, mr.Close(), verbs.ErrInUse, "1 bound MW")

			client.post(writeWR(4, at.At(9), data.SGE()))
			wantRefusal(client, server, rule.STagBounds, "16 bytes from offset 8000")
			wantBytes(t, mr.Bytes(), slices.Concat(make([]byte, 16), want, make([]byte, 32)))
		})
	}
}

// The STag is known before the bind has had its turn, so a Send behind it can tell the peer.
func TestType1WindowIsReboundAndClosedByBinds(t *testing.T) {
	t.Parallel()
	eachPair(t, func(t *testing.T, client, server *node) {
		mr := server.region([]byte("ab"), verbs.AccessBindMW)
		mw := server.window(verbs.MWType1, mr, verbs.AccessRemoteRead)
		client.receive(1)
		server.post(bindWR(2, verbs.Bind{MW: mw, MR: mr, Buf: mr.Bytes()[1:], Access: verbs.AccessRemoteRead}), verbs.SendWR{})
		at := mw.Remote()
		client.succeeds(1)
		wantBytes(t, client.fetch(at, 1), []byte("b"))
		server.succeeds(2)
		server.do(bindWR(3, verbs.Bind{MW: mw}))
		check(t, mr.Close())
	})
}

func TestType2WindowIsInvalidatedByEitherEndAndBoundAgain(t *testing.T) {
	t.Parallel()
	eachPair(t, func(t *testing.T, client, server *node) {
		mr := server.region([]byte("ab"), bindable)
		mw := server.window(verbs.MWType2, mr, windowAccess)
		again := verbs.Bind{MW: mw, MR: mr, Buf: mr.Bytes(), Access: windowAccess}
		server.do(invalidateWR(1, mw.STag()), bindWR(2, again))
		server.receive(3)
		client.do(verbs.SendWR{Op: verbs.OpSendWithInvalidate, Flags: verbs.Signaled, Invalidate: mw.STag()})
		if got := server.succeeds(3).Invalidated; got != mw.STag() {
			t.Errorf("STag %v was invalidated, want %v", got, mw.STag())
		}
		chosen := again
		chosen.STag = mw.STag().WithKey(mw.STag().Key() + 1)
		server.do(bindWR(4, chosen))
		wantBytes(t, client.fetch(verbs.RemoteBuffer{STag: chosen.STag}, 2), []byte("ab"))

		server.post(bindWR(5, again), bindWR(6, again))
		wantError(t, server.expect(5, verbs.StatusBindError).Err, server.qp.Err(), "invalidate it first")
		server.expect(6, verbs.StatusFlushed)
		wantError(t, client.ended(), rule.LocalFailure)
		if mw.STag() != chosen.STag {
			t.Errorf("binds that failed left STag %v in place of %v", mw.STag(), chosen.STag)
		}
		wantError(t, mr.Close(), verbs.ErrInUse, "1 bound MW")
	})
}

// All is posted at once: each Send has to have gone before its region is invalidated.
func TestFastRegistrationGivesOneMRNewMemoryEachTime(t *testing.T) {
	t.Parallel()
	const size, rounds = 100_000, 4
	eachPair(t, func(t *testing.T, client, server *node) {
		mr, inbox := closing(t, must(client.pd.AllocMR())), server.blank(rounds*size)
		for i := range rounds {
			server.receive(uint64(i), inbox.Slice(i*size, (i+1)*size))
			client.post(bindWR(0, verbs.Bind{MR: mr, Buf: pattern(byte(i), size)}))
			client.post(sendWR(1, mr.SGE()), invalidateWR(2, mr.STag()))
		}
		for i := range rounds {
			for id := range uint64(3) {
				client.succeeds(id)
			}
			server.succeeds(uint64(i))
			wantBytes(t, inbox.Bytes()[i*size:][:size], pattern(byte(i), size))
		}
		wantError(t, errorOf(client.qp.PostSend(sendWR(1, mr.SGE()))), verbs.ErrInvalid, "invalidated")
	})
}

func TestReadWithInvalidateLeavesItsSinkInvalid(t *testing.T) {
	t.Parallel()
	eachPair(t, func(t *testing.T, client, server *node) {
		source, sink := server.region(pattern(1, 70_000), remoteAccess), closing(t, must(client.pd.AllocMR()))
		for range 2 { // the second registration needs the first to be invalid
			client.do(bindWR(1, verbs.Bind{MR: sink, Buf: make([]byte, 70_000), Base: 1 << 40, Access: remoteAccess}))
			client.do(verbs.SendWR{Op: verbs.OpReadWithInvalidate, Flags: verbs.Signaled, SGL: []verbs.SGE{sink.SGE()}, Remote: source.Remote()})
			wantBytes(t, sink.Bytes(), source.Bytes())
		}
		server.post(writeWR(2, sink.Remote(), source.Slice(1, 2)))
		wantRefusal(server, client, rule.STagValid)
	})
}

func TestRegionsStartAtAnyOffset(t *testing.T) {
	t.Parallel()
	eachPair(t, func(t *testing.T, client, server *node) {
		for _, base := range []uint64{0, 3, 1<<32 - 2, 1<<64 - 8} {
			target := closing(t, must(server.pd.RegisterMRAt(make([]byte, 8), base, remoteAccess)))
			own := closing(t, must(client.pd.RegisterMRAt([]byte("abcd...."), base, remoteAccess)))
			at := verbs.RemoteBuffer{STag: target.STag(), Offset: base + 4}
			client.do(writeWR(1, at, own.Slice(0, 4)), readWR(2, at, own.Slice(4, 8)))
			check(t, target.Close())
			wantBytes(t, slices.Concat(target.Bytes(), own.Bytes()), []byte("\x00\x00\x00\x00abcdabcdabcd"))
		}
	})
}

func TestLocalInvalidationFailsOnWhatItMayNotTouch(t *testing.T) {
	t.Parallel()
	for words, stag := range map[string]func(n *node) verbs.STag{
		"no MR or MW of the QP's PD": func(n *node) verbs.STag { return nodeIn(n.t, closing(n.t, must(n.device.AllocPD()))).blank(1).STag() },
		"AccessBindMW":               func(n *node) verbs.STag { return n.region(nil, bindable).STag() },
		"type 1":                     func(n *node) verbs.STag { return n.window(verbs.MWType1, n.region([]byte{0}, bindable), 0).STag() },
	} {
		eachPair(t, func(t *testing.T, client, server *node) {
			client.do(readWR(0, verbs.RemoteBuffer{}))
			server.post(invalidateWR(1, stag(server)))
			wantError(t, server.expect(1, verbs.StatusLocalOperation).Err, server.qp.Err(), words)
			wantError(t, client.ended(), rule.LocalFailure)
		})
	}
}

func TestBadRequestsOfTheNewerKindsAreRefused(t *testing.T) {
	t.Parallel()
	n := tcp.clientOf(newNode(t))
	mr, plain, readOnly := n.region(make([]byte, 16), bindable), n.blank(16), n.region(make([]byte, 16), verbs.AccessBindMW)
	mw, fast, at := closing(t, must(n.pd.AllocMW(verbs.MWType2))), closing(t, must(n.pd.AllocMR())), verbs.RemoteBuffer{STag: 1}
	stag := mw.STag()
	for words, wr := range map[string]verbs.SendWR{
		"has no Bind":              {Op: verbs.OpBindMW},
		"a bind needs an MW":       {Op: verbs.OpBindMW, Bind: &verbs.Bind{MR: mr}},
		"has no MR":                bindWR(0, verbs.Bind{}),
		"another PD":               bindWR(0, verbs.Bind{MW: mw, MR: newNode(t).region(nil, bindable)}),
		"more than its key":        bindWR(0, verbs.Bind{MW: mw, STag: stag ^ 0x100}),
		"lacks AccessBindMW":       bindWR(0, verbs.Bind{MW: mw, MR: plain, Buf: plain.Bytes()}),
		"not a slice":              bindWR(0, verbs.Bind{MW: mw, MR: mr, Buf: plain.Bytes()}),
		"a window grants only":     bindWR(0, verbs.Bind{MW: mw, MR: mr, Buf: mr.Bytes(), Access: bindable}),
		"MR with AccessLocalWrite": bindWR(0, verbs.Bind{MW: mw, MR: readOnly, Buf: readOnly.Bytes(), Access: verbs.AccessRemoteWrite}),
		"wrap around":              bindWR(0, verbs.Bind{MW: mw, MR: mr, Buf: mr.Bytes(), Base: 1<<64 - 15}),
		"equal modulo 8":           bindWR(0, verbs.Bind{MW: mw, MR: mr, Buf: mr.Bytes()[4:], Access: windowAccess}),
		"only an MR from AllocMR":  bindWR(0, verbs.Bind{MR: plain}),
		"cannot have AccessBindMW": bindWR(0, verbs.Bind{MR: fast, Access: bindable}),
		"no STag in Invalidate":    invalidateWR(0, 0),
		"takes no list":            {Op: verbs.OpImmediate, SGL: []verbs.SGE{plain.SGE()}},
		"no operands":              {Op: verbs.OpCmpSwap, Remote: at, SGL: []verbs.SGE{plain.Slice(0, 8)}},
		"but must have 8":          atomicWR(0, verbs.OpFetchAdd, at, verbs.Atomic{}, plain.SGE()),
		"a list of one element":    {Op: verbs.OpReadWithInvalidate, Remote: at},
		"cannot be invalidated":    {Op: verbs.OpReadWithInvalidate, Remote: at, SGL: []verbs.SGE{mr.SGE()}},
	} {
		wantError(t, errorOf(n.qp.PostSend(wr)), verbs.ErrInvalid, words)
	}
	wantError(t, errorOf(n.pd.AllocMW(3)), verbs.ErrInvalid, "type 3")
	check(t, mr.Close())
	wantError(t, errorOf(n.qp.PostSend(bindWR(0, verbs.Bind{MW: mw, MR: mr, Buf: mr.Bytes()}))), verbs.ErrClosed)
	if n.expectNothing(); mw.STag() != stag {
		t.Error("a refused bind changed the STag")
	}
}
