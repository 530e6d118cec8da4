package verbs_test

import (
	"fmt"
	"testing"

	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
)

// pool is an SRQ, with a slot of memory for each receive's ID.
type pool struct {
	*node
	srq   *verbs.SRQ
	inbox *verbs.MR
}

const slotSize = 16

func newPool(t testing.TB, depth int) pool {
	n := newNode(t)
	return pool{n, closing(t, must(n.pd.CreateSRQ(verbs.SRQConfig{MaxRecvWR: depth}))), n.blank(queueDepth * slotSize)}
}

func (p pool) slot(id uint64) verbs.SGE { return p.inbox.Slice(int(id)*slotSize, int(id+1)*slotSize) }

func (p pool) supply(ids ...uint64) {
	p.t.Helper()
	for _, id := range ids {
		check(p.t, errorOf(p.srq.PostRecv(verbs.RecvWR{ID: id, SGL: []verbs.SGE{p.slot(id)}})))
	}
}

// member makes a QP on the SRQ, in a PD of its own.
func (p pool) member(adjust ...func(*verbs.QPConfig)) *node {
	return nodeIn(p.t, closing(p.t, must(p.device.AllocPD())), append(adjust, func(c *verbs.QPConfig) { c.SRQ = p.srq })...)
}

func share(receives int) func(*verbs.QPConfig) {
	return func(c *verbs.QPConfig) { c.SRQShare = receives }
}

// say sends a text, unsignalled.
func (n *node) say(text string) {
	n.t.Helper()
	n.post(verbs.SendWR{Flags: verbs.Inline, SGL: []verbs.SGE{{Buf: []byte(text)}}})
}

func TestSRQServesItsQPsInTheOrderOfTheirSends(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, tr transport) {
		p := newPool(t, 2)
		servers := []*node{p.member(), p.member()}
		clients := []*node{tr.clientOf(servers[0]), tr.clientOf(servers[1])}
		p.supply(0, 1)
		for id, from := range []int{0, 1, 1, 0, 0, 1} {
			wantError(t, errorOf(p.srq.PostRecv(verbs.RecvWR{})), verbs.ErrQueueFull)
			text := fmt.Sprint("message ", id)
			clients[from].say(text)
			wc := servers[from].succeeds(uint64(id))
			if got := string(p.slot(wc.ID).Buf[:wc.Len]); got != text || wc.QP != servers[from].qp {
				t.Fatalf("QP %d got %q, want %q", wc.QP.Number(), got, text)
			}
			p.supply(uint64(id + 2))
		}
	})
}

func TestSRQLimitRaisesOneEvent(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, tr transport) {
		p := newPool(t, 4)
		server := p.member()
		client := tr.clientOf(server)
		p.supply(0, 1, 2, 3)
		check(t, p.srq.SetLimit(3))
		for id, wantLimit := range []int{3, 0, 0} {
			client.say("")
			server.succeeds(uint64(id))
			if id == 1 && p.event(verbs.EventSRQLimit).SRQ != p.srq {
				t.Error("the event names another SRQ")
			}
			if p.expectNoEvent(); p.srq.Limit() != wantLimit {
				t.Errorf("with %d receives left the limit is %d", 3-id, p.srq.Limit())
			}
		}
	})
}

func TestQPThatFailsFlushesOnlyWhatItTookFromTheSRQ(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, tr transport) {
		p := newPool(t, 4)
		failing, other := p.member(), p.member()
		client, bystander := tr.clientOf(failing), tr.clientOf(other)
		p.supply(0, 1)
		client.say("longer than a slot")
		failing.expect(0, verbs.StatusLocalLength)
		p.event(verbs.EventTerminateSent)
		if p.event(verbs.EventLastReceive).QP != failing.qp {
			t.Error("the event names another QP")
		}
		failing.expectNothing()
		bystander.say("fits")
		other.succeeds(1)
		bystander.say("")
		wantRefusal(bystander, other, rule.NoBuffer, "the shared receive queue is empty")
	})
}

// RFC 5042 6.4.3.1.
func TestOnePeerCannotExhaustAnSRQ(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, tr transport) {
		p := newPool(t, 4)
		flooded, other := p.member(share(2)), p.member(share(2))
		greedy, modest := tr.clientOf(flooded), tr.clientOf(other)
		p.supply(0, 1, 2, 3)
		greedy.post(make([]verbs.SendWR, 4)...)
		wantRefusal(greedy, flooded, rule.NoBuffer, "SRQShare of 2")
		for id := range uint64(3) { // more than its share, one at a time
			modest.say("")
			other.succeeds(2 + id)
			if id == 0 {
				p.supply(4)
			}
		}
	})
}

// RFC 5042 6.4.3.1: a message that is begun and never ended has no completion to give it away.
func TestUnfinishedMessagesCannotExhaustAnSRQ(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, tr transport) {
		p := newPool(t, 8)
		n := p.member()
		s := tr.ready(n)
		p.supply(0, 1, 2, 3, 4, 5, 6, 7)
		var begun []peer.Segment
		for msn := range uint32(8) {
			begun = append(begun, peer.Untagged(rdmap.OpSend, msn+1, []byte("ab")).Split(1)[0])
		}
		s.post(begun...)
		s.terminated("1/2/3")
		for id := range uint64(4) {
			n.expect(id, verbs.StatusFlushed)
		}
		n.expectNothing()
	})
}

func TestClosedCQReturnsItsSlotsToTheSRQ(t *testing.T) {
	t.Parallel()
	p := newPool(t, 1)
	server := p.member()
	client := tcp.clientOf(server)
	p.supply(0)
	client.say("never polled")
	check(t, client.qp.Disconnect(testContext(t)))
	check(t, server.qp.Close())
	check(t, server.cq.Close())
	p.supply(1)
}

func TestSRQIsResizedAndRefusesMisuse(t *testing.T) {
	t.Parallel()
	p := newPool(t, 2)
	member := p.member()
	p.supply(0, 1)
	check(t, p.srq.Resize(4))
	p.supply(2)
	if got := p.srq.Config(); got != (verbs.SRQConfig{MaxRecvWR: 4, MaxRecvSGE: 1}) {
		t.Errorf("the configuration is %+v", got)
	}
	for words, err := range map[string]error{
		"must be from 3":          p.srq.Resize(2),
		"the limit is 5":          p.srq.SetLimit(5),
		"MaxRecvWR is 0":          errorOf(p.pd.CreateSRQ(verbs.SRQConfig{})),
		"MaxRecvSGE is 1":         errorOf(p.srq.PostRecv(verbs.RecvWR{SGL: make([]verbs.SGE, 2)})),
		"another PD":              errorOf(p.srq.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{member.blank(1).SGE()}})),
		"post them there":         errorOf(member.qp.PostRecv(verbs.RecvWR{})),
		"belongs to another devi": errorOf(newNode(t).pd.CreateQP(member.qp.Config())),
	} {
		wantError(t, err, verbs.ErrInvalid, words)
	}
	wantError(t, p.srq.Close(), verbs.ErrInUse, "1 QP")
	check(t, member.qp.Close())
	check(t, p.srq.Close())
	wantError(t, errorOf(p.srq.PostRecv(verbs.RecvWR{})), verbs.ErrClosed)
	wantError(t, errorOf(member.pd.CreateQP(member.qp.Config())), verbs.ErrClosed)
}
