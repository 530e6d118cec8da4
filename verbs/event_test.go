package verbs_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
)

// event waits for the device's next event, which must be of the given type.
func (n *node) event(want verbs.EventType) verbs.Event {
	n.t.Helper()
	event, err := n.device.NextEvent(testContext(n.t))
	if err != nil || event.Type != want {
		n.t.Fatalf("got event %q (%v) and error %v, want %q", event.Type, event.Err, err, want)
	}
	return event
}

func cancelled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func (n *node) expectNoEvent() {
	n.t.Helper()
	if event, err := n.device.NextEvent(cancelled()); err == nil {
		n.t.Fatalf("got event %q, want none", event.Type)
	}
}

func TestEventsCarryTheDecodedTerminate(t *testing.T) {
	t.Parallel()
	eachPair(t, func(t *testing.T, client, server *node) {
		source := server.blank(8)
		client.post(readWR(1, source.Remote().At(4), client.blank(5).SGE()))
		for n, want := range map[*node]verbs.EventType{server: verbs.EventTerminateSent, client: verbs.EventTerminateReceived} {
			event := n.event(want)
			wantError(t, event.Err, rule.SourceBounds)
			var header ddp.Header
			var request rdmap.ReadRequest
			if got := event.Terminate; event.QP != n.qp || got.Code.String() != "0/1/1" || !header.Parse(got.DDPHeader) || header.Queue != 1 ||
				!request.Parse(got.RDMAPHeader) || request.SourceSTag != source.STag() || request.SourceOffset != 4 || request.Size != 5 {
				t.Errorf("%v: the Terminate is %+v", want, got)
			}
			n.until("the close", func() bool { return n.qp.State() == verbs.StateError })
			n.expectNoEvent()
		}
	})
}

func TestEventsTellACloseFromAReset(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, tr transport) {
		server := newNode(t)
		client := tr.clientOf(server)
		client.post(readWR(1, verbs.RemoteBuffer{}))
		client.succeeds(1)
		check(t, client.qp.Disconnect(testContext(t)))
		client.event(verbs.EventDisconnected)
		server.event(verbs.EventDisconnected)

		server = newNode(t)
		client = tr.clientOf(server)
		client.qp.Abort()
		wantError(t, client.event(verbs.EventConnectionLost).Err, verbs.ErrAborted)
		if !tr.noHalfClose {
			wantError(t, server.event(verbs.EventConnectionLost).Err, rule.ConnectionLost)
		}
	})
}

func TestEventsGoWithTheirObjectAndWaitsEndWithTheDevice(t *testing.T) {
	t.Parallel()
	n := tcp.clientOf(newNode(t))
	n.qp.Abort()
	check(t, n.qp.Close())
	n.expectNoEvent()

	device := must(verbs.Open(verbs.DeviceOptions{}))
	go device.Close()
	wantError(t, errorOf(device.NextEvent(testContext(t))), verbs.ErrClosed)
}

// RFC 5042 6.4.3.2 and 6.4.6.
func TestCQOverflowIsAnEventAndSparesOtherCQs(t *testing.T) {
	t.Parallel()
	eachPair(t, func(t *testing.T, client, server *node) {
		other := nodeIn(t, server.pd)
		bystander := tcp.clientOf(other)
		check(t, server.cq.Resize(2))
		must(server.qp.PostRecv(make([]verbs.RecvWR, 3)...))
		client.post(make([]verbs.SendWR, 3)...)
		wantError(t, server.ended(), verbs.ErrOverflow)
		if server.event(verbs.EventCQOverflow).CQ != server.cq {
			t.Error("the event names another CQ")
		}
		other.receive(1)
		bystander.say("")
		other.succeeds(1)
	})
}

func TestResizedCQKeepsItsCompletions(t *testing.T) {
	t.Parallel()
	eachPair(t, func(t *testing.T, client, server *node) {
		check(t, server.cq.Resize(2))
		for id := range uint64(5) {
			server.receive(id)
		}
		for i, sends := range []int{2, 3} {
			client.post(append(make([]verbs.SendWR, sends), readWR(1, verbs.RemoteBuffer{}))...)
			client.succeeds(1)
			wantError(t, server.cq.Resize(1), verbs.ErrInvalid, "must be from")
			check(t, server.cq.Resize(5+i))
		}
		for id := range uint64(5) {
			server.succeeds(id)
		}
		if size, err := server.cq.Size(), server.qp.Err(); size != 6 || err != nil {
			t.Errorf("the size is %d, and the QP's error %v", size, err)
		}
	})
}

// deliver returns when the peer's CQ has the Send's receive.
func (n *node) deliver(flags verbs.SendFlags) {
	n.t.Helper()
	n.post(verbs.SendWR{Flags: flags}, readWR(1, verbs.RemoteBuffer{}))
	n.succeeds(1)
}

func TestSolicitedWaitSleepsThroughOtherCompletions(t *testing.T) {
	t.Parallel()
	eachPair(t, func(t *testing.T, client, server *node) {
		must(server.qp.PostRecv(verbs.RecvWR{ID: 1}, verbs.RecvWR{ID: 2}, verbs.RecvWR{ID: 3}, verbs.RecvWR{ID: 4}))
		wcs := make([]verbs.WC, 4)
		for _, wake := range []func(){func() { client.post(verbs.SendWR{Flags: verbs.Solicited}) }, server.qp.Abort} {
			client.deliver(0)
			wantError(t, errorOf(server.cq.WaitSolicited(cancelled(), wcs)), context.Canceled)
			ctx, taken := testContext(t), make(chan int)
			go func() {
				n, _ := server.cq.WaitSolicited(ctx, wcs)
				taken <- n
			}()
			wake()
			if n := <-taken; n != 2 || wcs[0].Solicited || wcs[0].Err != nil || !wcs[1].Solicited && wcs[1].Err == nil {
				t.Fatalf("the wait gave %+v", wcs[:n])
			}
		}
	})
}

func TestNotifyCallsOnceForTheNextCompletionOfItsKind(t *testing.T) {
	t.Parallel()
	eachPair(t, func(t *testing.T, client, server *node) {
		must(server.qp.PostRecv(make([]verbs.RecvWR, 8)...))
		var calls atomic.Int32
		for i, step := range []struct {
			requests []bool // solicitedOnly
			flags    verbs.SendFlags
			want     int32
		}{
			{nil, verbs.Solicited, 0},
			{[]bool{true}, 0, 0},
			{nil, verbs.Solicited, 1},
			{nil, verbs.Solicited, 0},
			{[]bool{false}, 0, 1},
			{[]bool{false, true}, 0, 1},
			{[]bool{true, false}, 0, 1},
		} {
			for _, solicitedOnly := range step.requests {
				check(t, server.cq.Notify(solicitedOnly, func() { calls.Add(1) }))
			}
			client.deliver(step.flags)
			if got := calls.Swap(0); got != step.want {
				t.Errorf("step %d brought %d calls, want %d", i, got, step.want)
			}
		}
	})
	n := newNode(t)
	wantError(t, n.cq.Notify(false, nil), verbs.ErrInvalid)
	check(t, n.qp.Close())
	check(t, n.cq.Close())
	wantError(t, n.cq.Notify(false, func() {}), verbs.ErrClosed)
}
