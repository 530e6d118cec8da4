package verbs_test

import (
	"runtime"
	"testing"
	"time"

	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
)

func waitsFor(d time.Duration) func(*verbs.QPConfig) {
	return func(c *verbs.QPConfig) { c.ReceiveWait = d }
}

// until waits for a condition that no call of the API waits for.
func (n *node) until(what string, holds func() bool) {
	n.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(100 * time.Microsecond) {
		if time.Now().After(deadline) {
			n.t.Fatalf("%s never came; the QP is in state %v (%v)", what, n.qp.State(), n.qp.Err())
		}
	}
}

func (n *node) untilWaiting() {
	n.t.Helper()
	n.until("a Send without a receive", n.qp.Waiting)
}

// eachWaiting runs a test on a server that outwaits the test itself.
func eachWaiting(t *testing.T, test func(t *testing.T, tr transport, client, server *node)) {
	eachTransport(t, func(t *testing.T, tr transport) {
		server := newNode(t, waitsFor(2*patience))
		test(t, tr, tr.clientOf(server), server)
	})
}

func TestSendWaitsForALateReceiveAndHoldsUpWhatFollows(t *testing.T) {
	t.Parallel()
	const size = 600_000
	eachWaiting(t, func(t *testing.T, _ transport, client, server *node) {
		source, inbox, flag := client.region(pattern(1, size), 0), server.blank(size), server.region([]byte{^pattern(1, 1)[0]}, remoteAccess)
		client.post(sendWR(1, source.Slice(0, 5)), writeWR(2, flag.Remote(), source.Slice(0, 1)),
			sendWR(3, source.SGE()), verbs.SendWR{Op: verbs.OpImmediate, Immediate: 9})
		server.untilWaiting()
		if flag.LoadByte(0) == source.Bytes()[0] {
			t.Error("the Write overtook the Send")
		}
		for id, want := range []int{5, size} {
			server.untilWaiting()
			server.receive(uint64(id), inbox.SGE())
			wantBytes(t, inbox.Bytes()[:server.succeeds(uint64(id)).Len], source.Bytes()[:want])
		}
		server.untilWaiting()
		server.receive(2)
		if server.succeeds(2).Immediate != 9 || flag.LoadByte(0) != source.Bytes()[0] {
			t.Error("the Write or the immediate data got lost")
		}
	})
}

func TestWaitForAReceiveEndsAtItsDeadline(t *testing.T) {
	t.Parallel()
	eachPair(t, func(t *testing.T, client, server *node) {
		wantError(t, server.qp.SetReceiveWait(-1), verbs.ErrInvalid, "ReceiveWait")
		check(t, server.qp.SetReceiveWait(time.Millisecond))
		client.say("nobody listens")
		wantRefusal(client, server, rule.NoBuffer, "in the time allowed")
	})
}

func TestShorterReceiveWaitSparesTheSendThatWaitsAlready(t *testing.T) {
	t.Parallel()
	p := newPool(t, 1)
	server := p.member(waitsFor(2 * patience))
	client := tcp.clientOf(server)
	client.say("first")
	server.untilWaiting()
	check(t, server.qp.SetReceiveWait(0))
	must(p.srq.PostRecv()) // it tries again, and finds nothing
	p.supply(0)
	server.succeeds(0)
	client.say("second")
	wantRefusal(client, server, rule.NoBuffer)
}

func TestPeersCloseWaitsBehindItsSend(t *testing.T) {
	t.Parallel()
	eachWaiting(t, func(t *testing.T, _ transport, client, server *node) {
		client.post(sendWR(1), sendWR(2))
		client.succeeds(1)
		client.succeeds(2)
		check(t, client.qp.Modify(verbs.StateClosing))
		for id := range uint64(2) {
			server.untilWaiting()
			server.receive(id)
			server.succeeds(id)
		}
		wantError(t, server.ended(), verbs.ErrDisconnected)
	})
}

func TestPeersResetDuringTheWaitEndsTheConnection(t *testing.T) {
	t.Parallel()
	eachWaiting(t, func(t *testing.T, tr transport, client, server *node) {
		client.say("last words")
		server.untilWaiting()
		client.qp.Abort()
		if !tr.pumped && runtime.GOOS == "linux" {
			wantError(t, server.ended(), rule.ConnectionLost)
		}
		server.receive(1, server.blank(16).SGE())
		if err := server.ended(); !tr.noHalfClose {
			wantError(t, err, rule.ConnectionLost)
		}
		if wc := server.next(); wc.ID != 1 || wc.Err == nil && wc.Len != len("last words") {
			t.Errorf("the receive completed as %+v", wc)
		}
	})
}

func TestEndThatStopsDuringTheWaitDrains(t *testing.T) {
	t.Parallel()
	eachWaiting(t, func(t *testing.T, _ transport, client, server *node) {
		client.post(verbs.SendWR{}, verbs.SendWR{SGL: []verbs.SGE{client.blank(100_000).SGE()}})
		server.untilWaiting()
		server.qp.Terminate(nil)
		wantError(t, client.ended(), rule.LocalFailure)
		server.until("the close", func() bool { return server.qp.State() == verbs.StateError })
	})
}

func TestSendWaitsForTheSRQAndForItsShare(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, tr transport) {
		p := newPool(t, 4)
		server := p.member(waitsFor(2*patience), share(1))
		tr.clientOf(server).post(make([]verbs.SendWR, 3)...)
		server.untilWaiting()
		p.supply(0, 1, 2)
		for id := range uint64(3) { // nothing but the poll lets the next one in
			if id < 2 {
				server.untilWaiting()
			}
			server.succeeds(id)
		}
	})
}
