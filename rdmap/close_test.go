package rdmap_test

import (
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

func (r *rig) peerCloses() {
	r.lower.End = io.EOF
	r.arrive()
}

// RFC 5041 6.2.1.
func TestDisconnectFinishesItsWorkAndKeepsReceiving(t *testing.T) {
	r := newRig(t, plain)
	r.receive(1, 1)
	r.post(1, read, 1)
	r.Disconnect()
	request := r.wantSent(read)[0]
	if r.lower.WriteClosed {
		t.Fatal("the stream closed with a Read outstanding")
	}
	r.arrive(answer(request))
	r.arrive(r.peer.Send(nil))
	if r.wantDone(1); !r.lower.WriteClosed || len(r.received) != 1 || r.Err() != nil {
		t.Fatalf("closed: %t; received %+v; error %v", r.lower.WriteClosed, r.received, r.Err())
	}
	if r.peerCloses(); r.State() != rdmap.Ended || !errors.Is(r.Err(), rdmap.ErrDisconnected) {
		t.Fatalf("the stream ended with %v", r.Err())
	}
}

func TestOutboundWorkGoesOnAfterThePeersClose(t *testing.T) {
	r := newRig(t, plain)
	r.lower.Room = 0
	r.post(1, write, 1)
	r.wantSent()
	r.arrive(r.peer.Read(rdmap.ReadRequest{}))
	r.peerCloses()
	r.lower.Room = -1
	r.wantSent(write, response)
	if r.wantDone(1); r.outcomes[0].Err != nil || r.State() != rdmap.Ended {
		t.Fatalf("the Write ended as %+v", r.outcomes[0])
	}
}

func TestCloseInMidMessageIsAnError(t *testing.T) {
	for name, begin := range map[string]func(r *rig) peer.Segment{
		"Send":          func(r *rig) peer.Segment { return r.peer.Send(counting(2)) },
		"empty start":   func(r *rig) peer.Segment { return r.peer.Send(nil) },
		"a later Send":  func(*rig) peer.Segment { return peer.Untagged(send, 2, counting(2)) },
		"Write":         func(r *rig) peer.Segment { return peer.Write(r.register(counting(2), anyAccess).STag, 0, counting(2)) },
		"Read Request":  func(r *rig) peer.Segment { return r.peer.Read(rdmap.ReadRequest{}) },
		"Read Response": func(r *rig) peer.Segment { r.post(1, read, 2); return answer(r.wantSent(read)[0]) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, plain)
			r.receive(1, 2)
			r.receive(2, 2)
			r.arrive(begin(r).Split(1)[0].With(func(s *peer.Segment) { s.Last = false }))
			r.peerCloses()
			r.wantTerminate([]byte{0x20, 1, 0, 0})
		})
	}
}

// RFC 5040 5.4 and 6.2.1: a Terminate is never answered, not even a malformed one.
func TestPeersTerminateFlushesEverything(t *testing.T) {
	for body, want := range map[string]*rule.Rule{
		"\x12\x05\x00\x00":     rule.MessageTooLong,
		"\x12\x05\xc0\x00\x00": rule.MessageTooLong,
		"\x12":                 rule.TerminateHeader,
	} {
		r := newRig(t, plain)
		r.receive(1, 1)
		r.post(1, read, 1)
		r.post(2, send, 1)
		r.wantSent(read, send)
		r.arrive(r.peer.Untagged(rdmap.OpTerminate, []byte(body)).Split(2)...)
		r.post(3, send, 1)
		r.wantSent()
		r.wantDone(1, 2, 3)
		for _, outcome := range append(r.outcomes, r.received[0].Outcome) {
			if !errors.Is(outcome.Err, want) || outcome.Culprit || !r.lower.WriteClosed {
				t.Errorf("%x gave %+v", body, outcome)
			}
		}
	}
}

func TestPeersTerminateSinglesOutItsRequest(t *testing.T) {
	ops := []rdmap.Opcode{read, write, send, read, write, send}
	for culprit := range ops {
		r := newRig(t, plain)
		for i, op := range ops {
			w, _ := r.post(uint64(i), op, 1)
			w.Offset = uint64(i)
		}
		quoted := attached(r.wantSent(ops...)[culprit])
		r.arrive(r.peer.Untagged(rdmap.OpTerminate, append([]byte{0x02, 0xff, flagsMD, 0}, quoted...)))
		if got := slices.IndexFunc(r.outcomes, func(o rdmap.Outcome) bool { return o.Culprit }); got != culprit {
			t.Errorf("request %d is blamed in place of %d", got, culprit)
		}
	}
}

// RFC 5040 5.4 and 7.1.
func TestTerminateCutsAMessageShortAndIsTheLastOne(t *testing.T) {
	r := newRig(t, plain)
	r.lower.Room = 1
	_, source := r.post(1, write, 3*payloadRoom)
	r.post(2, send, 1)
	r.wantSent(write)
	source.Revoke()
	r.lower.Room = -1
	r.wantTerminate([]byte{0, 0, 0, 0})
	r.post(3, send, 1)
	r.Terminate(errors.New("again"))
	r.wantSent()
	if r.wantDone(1, 2, 3); !r.outcomes[0].Culprit || r.outcomes[1].Culprit || !errors.Is(r.outcomes[2].Err, ddp.ErrRevoked) {
		t.Fatalf("the requests ended as %+v", r.outcomes)
	}
}
