package verbs_test

import (
	"slices"
	"testing"

	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
)

// remoteUses are the ways in which a peer reaches memory, each with the rules that guard it.
var remoteUses = []struct {
	op                                  verbs.Opcode
	valid, stream, rights, bounds, wrap *rule.Rule
}{
	{verbs.OpWrite, rule.STagValid, rule.STagStream, rule.STagWritable, rule.STagBounds, rule.OffsetWrap},
	{verbs.OpRead, rule.SourceValid, rule.SourceStream, rule.SourceRights, rule.SourceBounds, rule.SourceWrap},
	{verbs.OpFetchAdd, rule.SourceValid, rule.SourceStream, rule.SourceRights, rule.SourceBounds, rule.SourceWrap},
}

// The columns of remoteUses.
const (
	notValid = iota
	otherStream
	noRight
	outOfBounds
	wraps
)

// target is a connection whose server has 16 bytes to protect.
type target struct {
	client, server *node
	memory         []byte
	// right is the one that the client's request needs.
	right verbs.Access
}

func (x target) register(pd *verbs.PD, base uint64, access verbs.Access) *verbs.MR {
	return closing(x.server.t, must(pd.RegisterMRAt(x.memory, base, access)))
}

func (x target) open(access verbs.Access) *verbs.MR { return x.register(x.server.pd, 0, access) }

func (x target) fastRegister(n *node) *verbs.MR {
	mr := closing(n.t, must(n.pd.AllocMR()))
	n.do(bindWR(0, verbs.Bind{MR: mr, Buf: x.memory, Access: atomicAccess | verbs.AccessRemoteInvalidate}))
	return mr
}

// sibling is another connection in the server's PD.
func (x target) sibling() *node {
	n := nodeIn(x.server.t, x.server.pd)
	tcp.clientOf(n)
	return n
}

// revoked uses an STag once, so that the stream may have cached it, and then has it revoked.
func (x target) revoked(at verbs.RemoteBuffer, revoke func()) verbs.RemoteBuffer {
	x.client.fetch(at, 1)
	revoke()
	return at
}

var forbiddenPlaces = map[string]struct {
	column int
	place  func(x target) verbs.RemoteBuffer
}{
	"6.1.1 another PD": {otherStream, func(x target) verbs.RemoteBuffer {
		return x.register(closing(x.server.t, must(x.server.device.AllocPD())), 0, atomicAccess).Remote()
	}},
	"6.1.1 another stream's window": {otherStream, func(x target) verbs.RemoteBuffer {
		return x.sibling().window(verbs.MWType2, x.open(bindable), windowAccess).Remote()
	}},
	"6.1.1 another stream's registration": {otherStream, func(x target) verbs.RemoteBuffer { return x.fastRegister(x.sibling()).Remote() }},
	"6.1.1 another key": {notValid, func(x target) verbs.RemoteBuffer {
		return verbs.RemoteBuffer{STag: x.open(atomicAccess).STag() ^ 1}
	}},
	"6.1.1 unbound window": {notValid, func(x target) verbs.RemoteBuffer {
		return closing(x.server.t, must(x.server.pd.AllocMW(verbs.MWType1))).Remote()
	}},
	"6.2.1 across the end":  {outOfBounds, func(x target) verbs.RemoteBuffer { return x.open(atomicAccess).Remote().At(9) }},
	"6.2.1 before the base": {outOfBounds, func(x target) verbs.RemoteBuffer { return x.register(x.server.pd, 64, atomicAccess).Remote().At(-1) }},
	"6.2.1 2^32 further": {outOfBounds, func(x target) verbs.RemoteBuffer {
		return verbs.RemoteBuffer{STag: x.open(atomicAccess).STag(), Offset: 1 << 32}
	}},
	"6.2.1 offset wrap": {wraps, func(x target) verbs.RemoteBuffer {
		return x.register(x.server.pd, 1<<64-16, atomicAccess).Remote().At(9)
	}},
	"6.2.2 deregistered": {notValid, func(x target) verbs.RemoteBuffer {
		mr := x.open(atomicAccess)
		return x.revoked(mr.Remote(), func() { check(x.server.t, mr.Close()) })
	}},
	"6.2.2 invalidated locally": {notValid, func(x target) verbs.RemoteBuffer {
		mr := x.open(atomicAccess)
		return x.revoked(mr.Remote(), func() { x.server.do(invalidateWR(0, mr.STag())) })
	}},
	"6.2.2 invalidated by the Send just before": {notValid, func(x target) verbs.RemoteBuffer {
		mr := x.fastRegister(x.server)
		x.server.receive(0)
		return x.revoked(mr.Remote(), func() { x.client.post(verbs.SendWR{Op: verbs.OpSendWithInvalidate, Invalidate: mr.STag()}) })
	}},
	"6.2.2 closed window": {notValid, func(x target) verbs.RemoteBuffer {
		mw := x.server.window(verbs.MWType2, x.open(bindable), windowAccess)
		return x.revoked(mw.Remote(), func() { check(x.server.t, mw.Close()) })
	}},
	"6.2.2 rebound window": {notValid, func(x target) verbs.RemoteBuffer {
		mr := x.open(bindable)
		mw := x.server.window(verbs.MWType1, mr, windowAccess)
		return x.revoked(mw.Remote(), func() { x.server.do(bindWR(0, verbs.Bind{MW: mw, MR: mr, Buf: x.memory, Access: windowAccess})) })
	}},
	"6.3.5 every other right": {noRight, func(x target) verbs.RemoteBuffer { return x.open(atomicAccess &^ x.right).Remote() }},
	"6.3.5 the right of the window's region": {noRight, func(x target) verbs.RemoteBuffer {
		return x.server.window(verbs.MWType1, x.open(bindable|atomicAccess), windowAccess&^x.right).Remote()
	}},
}

// The names start with their section of RFC 5042.
func TestPeerReachesNoMemoryThatIsNotOpenToIt(t *testing.T) {
	t.Parallel()
	rights := []verbs.Access{verbs.AccessRemoteWrite, verbs.AccessRemoteRead, verbs.AccessRemoteAtomic}
	for name, c := range forbiddenPlaces {
		for i, use := range remoteUses {
			eachTransportFor(t, name+"/"+use.op.String(), func(t *testing.T, tr transport) {
				server := newNode(t)
				client := tr.clientOf(server)
				x, own := target{client, server, pattern(1, 16), rights[i]}, client.region(pattern(2, 8), remoteAccess)
				client.post(atomicWR(1, use.op, c.place(x), verbs.Atomic{Add: 1}, own.SGE()))
				wantRefusal(client, server, []*rule.Rule{use.valid, use.stream, use.rights, use.bounds, use.wrap}[c.column])
				wantBytes(t, slices.Concat(x.memory, own.Bytes()), slices.Concat(pattern(1, 16), pattern(2, 8)))
			})
		}
	}
}

// RFC 5042 6.4.5.
func TestPeerCannotInvalidateWhatOthersUse(t *testing.T) {
	t.Parallel()
	for name, place := range map[string]func(x target, other *node) verbs.RemoteBuffer{
		"shared region": func(x target, _ *node) verbs.RemoteBuffer {
			return x.open(remoteAccess | verbs.AccessRemoteInvalidate).Remote()
		},
		"type 1 window": func(x target, _ *node) verbs.RemoteBuffer {
			return x.server.window(verbs.MWType1, x.open(bindable), windowAccess).Remote()
		},
		"another stream's window": func(x target, other *node) verbs.RemoteBuffer {
			return other.window(verbs.MWType2, x.open(bindable), windowAccess).Remote()
		},
		"another stream's registration": func(x target, other *node) verbs.RemoteBuffer { return x.fastRegister(other).Remote() },
	} {
		eachTransportFor(t, name, func(t *testing.T, tr transport) {
			server := newNode(t)
			client := tr.clientOf(server)
			other := nodeIn(t, server.pd)
			bystander := tcp.clientOf(other)
			at := place(target{client: client, server: server, memory: pattern(1, 16)}, other)
			server.receive(1)
			client.post(verbs.SendWR{Op: verbs.OpSendWithInvalidate, Invalidate: at.STag})
			wantRefusal(client, server, rule.CannotInvalidate)
			server.expect(1, verbs.StatusLocalAccess)
			wantBytes(t, bystander.fetch(at, 16), pattern(1, 16))
		})
	}
}

// RFC 5042 6.1.1: what one connection was given is not open to the QP's next.
func TestWindowDoesNotOutliveItsConnection(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, tr transport) {
		server := newNode(t)
		tr.clientOf(server)
		mw := server.window(verbs.MWType2, server.region(make([]byte, 8), bindable), windowAccess)
		server.qp.Abort()
		check(t, server.qp.Modify(verbs.StateIdle))
		client := tr.clientOf(server)
		client.post(readWR(1, mw.Remote(), client.blank(8).SGE()))
		wantRefusal(client, server, rule.SourceStream)
	})
}

// RFC 5042 6.1.1 and 6.3.3.
func TestKeysAreNotSoonReused(t *testing.T) {
	t.Parallel()
	n := tcp.clientOf(newNode(t))
	mw := closing(t, must(n.pd.AllocMW(verbs.MWType1)))
	var stags []verbs.STag
	for range 600 {
		stags = append(stags, mw.STag())
		if n.do(bindWR(0, verbs.Bind{MW: mw})); slices.Contains(stags[max(0, len(stags)-128):], mw.STag()) {
			t.Fatalf("STag %v came again within 128 binds", mw.STag())
		}
	}
}

// RFC 5042 6.4.3.3: each stream has a queue of Read Requests of its own.
func TestPeerThatNeverTakesItsReadsHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, tr transport) {
		clogged := newNode(t)
		other := nodeIn(t, clogged.pd, func(c *verbs.QPConfig) { c.SendCQ, c.RecvCQ = clogged.cq, clogged.cq })
		bystander := tr.clientOf(other)
		s, source := tr.ready(clogged), clogged.blank(unanswerable)
		clogged.receive(1)
		read := rdmap.ReadRequest{SinkSTag: 1, SourceSTag: source.STag(), Size: unanswerable}
		s.post(s.Read(read), s.Read(read), s.Read(read), s.Read(read), s.Send(nil))
		clogged.succeeds(1)
		bystander.fetch(source.Remote(), 8)
	})
}
