package verbs_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// A scripted peer never closes, so the QP stays in the states that it would otherwise only pass.
func TestOnlyLegalMovesChangeTheState(t *testing.T) {
	t.Parallel()
	legal := map[verbs.State][]verbs.State{
		verbs.StateIdle:      {verbs.StateError},
		verbs.StateRTS:       {verbs.StateClosing, verbs.StateTerminate, verbs.StateError},
		verbs.StateClosing:   {verbs.StateTerminate, verbs.StateError},
		verbs.StateTerminate: {verbs.StateError},
		verbs.StateError:     {verbs.StateIdle},
	}
	eachTransport(t, func(t *testing.T, tr transport) {
		for from, moves := range legal {
			for to := range verbs.StateError + 2 {
				if tr.noHalfClose && (from == verbs.StateTerminate || to == verbs.StateClosing && from == verbs.StateRTS) {
					continue
				}
				t.Run(fmt.Sprint(from, " to ", to), func(t *testing.T) {
					n := nodeInState(t, tr, from)
					want, err := to, n.qp.Modify(to)
					if to == from || slices.Contains(moves, to) {
						check(t, err)
					} else {
						want = from
						wantError(t, err, verbs.ErrInvalid, fmt.Sprintf("from %v to %v", from, to))
					}
					if got := n.qp.State(); got != want && (!tr.noHalfClose || want != verbs.StateTerminate) {
						t.Errorf("the QP is in state %v", got)
					}
				})
			}
		}
	})
}

func nodeInState(t *testing.T, tr transport, state verbs.State) *node {
	n := newNode(t)
	if state != verbs.StateIdle {
		s := tr.ready(n)
		n.post(readWR(1, verbs.RemoteBuffer{})) // unanswered, it keeps a graceful close from finishing
		s.message()
		check(t, n.qp.Modify(state))
	}
	return n
}

func TestMovesShowOnTheWireAndInTheQueues(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, tr transport) {
		for to, want := range map[verbs.State]peer.Outcome{verbs.StateClosing: peer.Closed, verbs.StateTerminate: peer.Terminated, verbs.StateError: peer.Reset} {
			n := newNode(t)
			s := tr.ready(n)
			n.receive(1)
			n.say("")
			s.message()
			check(t, n.qp.Modify(to))
			if got := s.Next(); got.Outcome != want && (!tr.noHalfClose || want != peer.Reset) {
				t.Errorf("the move to %v shows as %v", to, got)
			}
			_ = s.Link.Close(false)
			for n.next().Op != verbs.OpRecv { //nolint:revive // the Send may be flushed too
			}
			n.until("the end", func() bool { return n.qp.State() == verbs.StateError })
		}
	})
}

func TestQPIsConnectedAgainAfterAReturnToIdle(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, tr transport) {
		client, server := newNode(t), newNode(t)
		for round := range uint64(3) {
			must(server.qp.PostRecv(make([]verbs.RecvWR, queueDepth)...))
			tr.join(client, server, cm.Options{}, cm.Options{})
			// The unsignalled requests of one connection must not keep their slots in the next.
			client.post(make([]verbs.SendWR, queueDepth-1)...)
			for range queueDepth - 1 {
				server.succeeds(0)
			}
			if round == 1 {
				server.qp.Abort()
			} else {
				check(t, client.qp.Disconnect(testContext(t)))
			}
			server.expect(0, verbs.StatusFlushed)
			for _, n := range []*node{client, server} {
				_ = n.ended()
				check(t, n.qp.Modify(verbs.StateIdle))
				must(n.cq.Poll(make([]verbs.WC, queueDepth)))
				if err, params := n.qp.Err(), n.qp.Params(); err != nil || params != (llp.Params{}) {
					t.Fatalf("the idle QP has error %v and parameters %+v", err, params)
				}
			}
		}
		check(t, client.qp.Close())
		wantError(t, client.qp.Modify(verbs.StateError), verbs.ErrClosed)
	})
}

func TestQueriesGiveWhatWasAskedForAndNegotiated(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, tr transport) {
		client, server := newNode(t), newNode(t)
		tr.join(client, server, cm.Options{Depths: &cm.Depths{IRD: 2, ORD: 9}}, cm.Options{Depths: &cm.Depths{IRD: 5, ORD: 7}})
		if c, s := client.qp.Params(), server.qp.Params(); !c.Initiator || s.Initiator || c.ORD != 5 || s.IRD != 5 || s.ORD != 2 || c.RTR != s.RTR {
			t.Errorf("the ends have %+v and %+v", c, s)
		}
	})
	device := closing(t, must(verbs.Open(verbs.DeviceOptions{ReceiveWait: time.Second})))
	limits := device.Limits()
	pd, cq := closing(t, must(device.AllocPD())), closing(t, must(device.CreateCQ(limits.MaxCQE)))
	want := verbs.QPConfig{SendCQ: cq, RecvCQ: cq, MaxSendWR: limits.MaxWR, MaxSendSGE: limits.MaxSendSGE, MaxInline: limits.MaxInline}
	qp := closing(t, must(pd.CreateQP(want)))
	if want.MaxRecvSGE, want.ReceiveWait = 1, time.Second; qp.Config() != want {
		t.Errorf("the configuration is %+v, want %+v", qp.Config(), want)
	}
}
