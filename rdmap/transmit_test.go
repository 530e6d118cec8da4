package rdmap_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

const (
	write    = rdmap.OpWrite
	read     = rdmap.OpReadRequest
	response = rdmap.OpReadResponse
	send     = rdmap.OpSend
)

// RFC 5040 figures 3 and 4. Each queue counts its own messages from 1.
func TestHeadersOfEveryRequest(t *testing.T) {
	r := newRig(t, plain)
	for _, c := range []struct {
		op   rdmap.Opcode
		want string
	}{
		{write, "c140" + "00005678" + "0000000000000009"},
		{send, "4143" + "00000000" + "00000000" + "00000001" + "00000000"},
		{read, "4141" + "00000000" + "00000001" + "00000001" + "00000000"},
		{rdmap.OpSendInvalidate, "4144" + "00005678" + "00000000" + "00000002" + "00000000"},
		{rdmap.OpSendSolicited, "4145" + "00000000" + "00000000" + "00000003" + "00000000"},
		{rdmap.OpSendSolicitedInvalidate, "4146" + "00005678" + "00000000" + "00000004" + "00000000"},
		{read, "4141" + "00000000" + "00000001" + "00000002" + "00000000"},
	} {
		w, region := r.post(0, c.op, 3)
		w.Offset, w.Local.Offset = 9, 7
		s, payload := r.wantSent(c.op)[0], region.Bytes
		if c.op == read {
			payload = (&rdmap.ReadRequest{SinkSTag: region.STag, SinkOffset: 7, Size: 3, SourceSTag: remoteSTag, SourceOffset: 9}).Append(nil)
		}
		if got := hex.EncodeToString(s.Append(nil)); got != c.want || !bytes.Equal(s.Payload, payload) {
			t.Errorf("%v has header %s and payload %x, want %s and %x", c.op, got, s.Payload, c.want, payload)
		}
	}
}

// RFC 5040 5.5, rules 13, 15 and 19.
func TestRequestsBehindAReadAreSentButCompleteAfterIt(t *testing.T) {
	r := newRig(t, plain)
	r.post(1, send, 1)
	_, sink := r.post(2, read, 5)
	r.post(3, write, 1)
	parts := answer(r.wantSent(send, read, write)[1]).Split(3)
	r.arrive(parts[0])
	r.wantDone(1)
	r.arrive(parts[1])
	if r.wantDone(1, 2, 3); !bytes.Equal(sink.Bytes, counting(5)) {
		t.Fatalf("the Read got %x", sink.Bytes)
	}
}

// RFC 5040 5.5, rule 14.
func TestNothingCompletesBeforeTheTransportHasIt(t *testing.T) {
	r := newRig(t, plain)
	r.lower.Stalled = true
	r.post(1, write, 1)
	r.wantSent()
	r.wantDone()
	r.lower.Stalled = false
	r.wantSent(write)
	r.wantDone(1)
}

func TestFenceWaitsForEveryEarlierRead(t *testing.T) {
	r := newRig(t, plain)
	r.post(1, read, 1)
	r.post(2, read, 1)
	fenced, _ := r.post(3, write, 1)
	fenced.Fence = true
	r.post(4, send, 1)
	requests := r.wantSent(read, read)
	// The peer's Reads do not wait for the fence.
	r.arrive(answer(requests[0]), r.peer.Read(rdmap.ReadRequest{}))
	r.wantSent(response)
	r.arrive(answer(requests[1]))
	r.wantSent(write, send)
	r.wantDone(1, 2, 3, 4)
}

// RFC 5040 5.5 and 6.1, under any timing of the lower layer and the peer.
func TestOrderFenceAndORDHoldUnderAnyTiming(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		ord := rapid.IntRange(1, 3).Draw(rt, "ORD")
		r := newRig(t, llp.Params{Initiator: true, ORD: ord})
		var ops []rdmap.Opcode
		var fenced []bool
		var ids []uint64
		var unanswered []peer.Segment
		finished := 0
		observe := func() {
			for _, s := range r.sent() {
				if s.Op() != ops[finished] || fenced[finished] && len(unanswered) > 0 {
					rt.Fatalf("a %v went out as request %d, with %d Reads outstanding", s.Op(), finished, len(unanswered))
				}
				if s.Op() == read {
					unanswered = append(unanswered, s)
				}
				if s.Last {
					finished++
				}
			}
			if len(unanswered) > ord || len(r.done) > finished {
				rt.Fatalf("%d Reads are outstanding; %d requests completed, %d were sent", len(unanswered), len(r.done), finished)
			}
		}
		respond := func() {
			if len(unanswered) > 0 {
				r.arrive(answer(unanswered[0]))
				unanswered = unanswered[1:]
			}
			observe()
		}
		rt.Repeat(map[string]func(*rapid.T){
			"post": func(rt *rapid.T) {
				op, id := rapid.SampledFrom([]rdmap.Opcode{read, write, send}).Draw(rt, "op"), uint64(len(ids))
				w, _ := r.post(id, op, rapid.IntRange(0, 300).Draw(rt, "size"))
				w.Fence = rapid.Bool().Draw(rt, "fence")
				ops, fenced, ids = append(ops, op), append(fenced, w.Fence), append(ids, id)
			},
			"throttle": func(rt *rapid.T) {
				r.lower.Room, r.lower.Stalled = rapid.IntRange(-1, 4).Draw(rt, "room"), rapid.Bool().Draw(rt, "stalled")
				observe()
			},
			"respond": func(*rapid.T) { respond() },
		})
		r.lower.Room, r.lower.Stalled = -1, false
		for range len(ids) + 1 {
			respond()
		}
		if !slices.Equal(r.done, ids) || r.Err() != nil {
			rt.Fatalf("completed %v of %d, error %v", r.done, len(ids), r.Err())
		}
	})
}

// RFC 5040 4.4, 5.2.1 and 5.5, rule 20.
func TestResponsesEchoTheSinkInTheOrderOfTheRequests(t *testing.T) {
	r := newRig(t, plain)
	source := r.register(counting(200), ddp.RemoteRead)
	long := rdmap.ReadRequest{SinkSTag: 7, SinkOffset: 1 << 50, Size: 200, SourceSTag: source.STag}
	// An empty Read's source is not checked, and its sink comes back even if that is STag 0.
	empty := rdmap.ReadRequest{SinkOffset: 3, SourceSTag: 99, SourceOffset: math.MaxUint64}
	r.arrive(r.peer.Read(long), r.peer.Read(empty))
	want := append(peer.Response(long, source.Bytes).Split(payloadRoom), peer.Response(empty, nil))
	for i, s := range r.wantSent(response, response, response) {
		if !bytes.Equal(s.Bytes(), want[i].Bytes()) {
			t.Errorf("segment %d has header %+v, want %+v", i, s.Header, want[i].Header)
		}
	}
	if r.wantDone(); r.received != nil {
		t.Errorf("the owner heard of a Read: %+v", r.received)
	}
}

func TestWriteAndReadResponseAreNeverInterleaved(t *testing.T) {
	r := newRig(t, plain)
	r.lower.Room = 1
	r.post(1, write, 2*payloadRoom)
	r.post(2, write, 1)
	r.wantSent(write)
	r.arrive(r.peer.Read(rdmap.ReadRequest{Size: 2 * payloadRoom, SourceSTag: r.register(counting(300), ddp.RemoteRead).STag}))
	r.lower.Room = -1
	r.wantSent(write, response, response, write)
}

// RFC 6581 5 and 9.2. Chelsio's RNICs refuse STag 0 even in an empty message.
func TestInitiatorOpensWithTheAgreedReadyToReceiveMessage(t *testing.T) {
	for rtr, op := range map[llp.RTR]rdmap.Opcode{llp.RTRWrite: write, llp.RTRRead: read, llp.RTRSend: send} {
		r := newRig(t, llp.Params{Initiator: true, RTR: rtr})
		r.post(1, send, 1)
		segments := r.wantSent(op, send)
		first, size := segments[0], len(segments[0].Payload)
		stagZero := first.Tagged && first.STag == 0
		if request := new(rdmap.ReadRequest); request.Parse(first.Payload) {
			size, stagZero = int(request.Size), request.SinkSTag == 0 || request.SourceSTag == 0
			r.arrive(answer(first))
		}
		if r.wantDone(1); size != 0 || stagZero || r.Err() != nil || (segments[1].MSN == 2) != (op == send) {
			t.Errorf("%v: sent %+v, error %v", rtr, segments, r.Err())
		}
	}
}

func TestResponderWaitsForTheReadyToReceiveMessageAndHidesIt(t *testing.T) {
	for rtr, want := range map[llp.RTR][]rdmap.Opcode{llp.RTRWrite: {send}, llp.RTRRead: {response, send}, llp.RTRSend: {send}} {
		r := newRig(t, llp.Params{RTR: rtr})
		memory := r.receive(7, 2)
		r.post(1, send, 1)
		r.wantSent()
		r.arrive(r.peer.RTR(rtr), r.peer.Send(counting(2)))
		r.wantSent(want...)
		if len(r.received) != 1 || r.received[0].ID != 7 || !bytes.Equal(memory, counting(2)) {
			t.Errorf("%v: received %+v", rtr, r.received)
		}
	}
}

func TestResponderRefusesAnyOtherFirstMessage(t *testing.T) {
	kinds := []llp.RTR{llp.RTRWrite, llp.RTRRead, llp.RTRSend}
	for _, agreed := range kinds {
		for _, sent := range kinds {
			r := newRig(t, llp.Params{IRD: 1, RTR: agreed})
			region := r.register(make([]byte, 1), anyAccess)
			first := r.peer.RTR(sent)
			switch {
			case sent != agreed:
			case sent == llp.RTRRead:
				first.Payload = (&rdmap.ReadRequest{Size: 1, SourceSTag: region.STag}).Append(nil)
			default:
				first.STag, first.Payload = region.STag, []byte{1}
			}
			r.arrive(first)
			if r.wantTerminate([]byte{0x20, 7, 0, 0}); !errors.Is(r.Err(), rule.RTRFirst) || region.Bytes[0] != 0 {
				t.Errorf("%v in place of an empty %v gave %v", sent, agreed, r.Err())
			}
		}
	}
}
