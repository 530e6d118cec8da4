package rdmap_test

import (
	"bytes"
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

// The header flags of a Terminate (RFC 5040 4.8).
const flagsMD, flagsMDR = 0xc0, 0xe0

// RFC 5040 7.2, and figure 10 for the headers: only a protection error quotes the Read Request.
func TestBadReadRequestsAreTerminatedWithBothHeaders(t *testing.T) {
	for name, c := range map[string]struct {
		source ddp.Access
		spoil  func(*rdmap.ReadRequest, *ddp.Region)
		code   byte
	}{
		"unknown STag":    {ddp.RemoteRead, func(q *rdmap.ReadRequest, _ *ddp.Region) { q.SourceSTag ^= 1 }, 0},
		"revoked STag":    {ddp.RemoteRead, func(_ *rdmap.ReadRequest, r *ddp.Region) { r.Revoke() }, 0},
		"one byte over":   {ddp.RemoteRead, func(q *rdmap.ReadRequest, _ *ddp.Region) { q.SourceOffset++ }, 1},
		"before the base": {ddp.RemoteRead, func(_ *rdmap.ReadRequest, r *ddp.Region) { r.Base++ }, 1},
		"greatest size":   {ddp.RemoteRead, func(q *rdmap.ReadRequest, _ *ddp.Region) { q.Size = math.MaxUint32 }, 1},
		"no right":        {anyAccess &^ ddp.RemoteRead, func(*rdmap.ReadRequest, *ddp.Region) {}, 2},
		"another domain":  {ddp.RemoteRead, func(_ *rdmap.ReadRequest, r *ddp.Region) { r.Domain = new(ddp.Domain) }, 3},
		"wrap":            {ddp.RemoteRead, func(q *rdmap.ReadRequest, _ *ddp.Region) { q.SourceOffset = math.MaxUint64 }, 4},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, plain)
			region := r.register(counting(10), c.source)
			request := rdmap.ReadRequest{SinkSTag: 1, SinkOffset: 2, Size: 10, SourceSTag: region.STag}
			c.spoil(&request, region)
			s := r.peer.Read(request)
			r.arrive(s)
			r.wantTerminate([]byte{0x01, c.code, flagsMDR, 0}, attached(s), s.Payload)
		})
	}
}

func TestBadMessagesAreTerminatedWithTheirDDPHeader(t *testing.T) {
	control := func(b byte) func(*peer.Segment) { return func(s *peer.Segment) { s.ULP = b } }
	queue := func(n uint32) func(*peer.Segment) { return func(s *peer.Segment) { s.Queue = n } }
	message, tagged := peer.Untagged(send, 1, counting(28)), peer.Write(1, 0, nil)
	for name, c := range map[string]struct {
		segment peer.Segment
		code    [2]byte
	}{
		"version 0":                {message.With(control(0x03)), [2]byte{0x02, 5}},
		"version 2, empty Write":   {tagged.With(control(0x80)), [2]byte{0x02, 5}},
		"opcode 12":                {message.With(control(0x4c)), [2]byte{0x02, 6}},
		"opcode 15, tagged":        {tagged.With(control(0x4f)), [2]byte{0x02, 6}},
		"tagged Send":              {tagged.With(control(0x43)), [2]byte{0x02, 6}},
		"tagged Terminate":         {tagged.With(control(0x47)), [2]byte{0x02, 6}},
		"untagged Write":           {message.With(control(0x40)), [2]byte{0x02, 6}},
		"untagged Read Response":   {message.With(control(0x42)), [2]byte{0x02, 6}},
		"Read Request on queue 0":  {message.With(control(0x41)), [2]byte{0x02, 6}},
		"Terminate on queue 0":     {message.With(control(0x47)), [2]byte{0x02, 6}},
		"Send on queue 1":          {message.With(queue(1)), [2]byte{0x02, 6}},
		"Send on queue 2":          {message.With(queue(2)), [2]byte{0x02, 6}},
		"queue 4":                  {message.With(queue(4)), [2]byte{0x12, 1}},
		"short Read Request":       {peer.Untagged(read, 1, make([]byte, 27)), [2]byte{0x02, 7}},
		"Read Request with MSN 2":  {peer.Untagged(read, 2, make([]byte, 28)), [2]byte{0x12, 3}},
		"long Read Request":        {peer.Untagged(read, 1, make([]byte, 60)), [2]byte{0x12, 5}},
		"long Send":                {peer.Untagged(send, 1, make([]byte, 31)), [2]byte{0x12, 5}},
		"Write to an unknown STag": {peer.Write(1, 0, []byte{1}), [2]byte{0x11, 0}},
		"unasked empty response":   {tagged.With(control(0x42)), [2]byte{0x11, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, plain)
			memory := r.receive(1, 30)
			// RFC 5040 7.1 and RFC 5041 7.1: the first error counts, and what follows is dropped.
			r.arrive(c.segment, peer.Write(2, 0, []byte{1}))
			r.arrive(message)
			r.wantTerminate(c.code[:], []byte{flagsMD, 0}, attached(c.segment))
			if len(r.received) != 1 || r.received[0].Err == nil || slices.Max(memory) != 0 {
				t.Fatalf("the receive ended as %+v with %x", r.received, memory)
			}
		})
	}
}

func TestLocalAndLowerLayerErrorsAreTerminatedWithoutHeaders(t *testing.T) {
	r := newRig(t, plain)
	r.Terminate(errors.New("out of luck"))
	r.wantTerminate([]byte{0, 0, 0, 0})

	r = newRig(t, plain)
	r.lower.End = rule.CRC.Errorf("wrong")
	r.arrive()
	r.wantTerminate([]byte{0x20, 2, 0, 0})
}

func TestReservedBitsAndUnusedInvalidateSTagAreIgnored(t *testing.T) {
	r := newRig(t, plain)
	region := r.register(nil, anyAccess)
	r.receive(1, 0)
	wire := r.peer.Send(nil).With(func(s *peer.Segment) { s.ULPWord = uint32(region.STag) }).Bytes()
	wire[0], wire[1] = wire[0]|0x3c, wire[1]|0x30
	r.lower.Arrive(0, wire)
	if r.arrive(); !slices.Equal(r.received, []rdmap.Received{{ID: 1, Op: send}}) || !region.Valid() {
		t.Fatalf("received %+v", r.received)
	}
}

// RFC 5040 5.3 and 8.1.1, item 7.
func TestInvalidation(t *testing.T) {
	for name, spoil := range map[string]func(*ddp.Region){
		"allowed":         nil,
		"invalid already": func(r *ddp.Region) { r.Revoke() },
		"another domain":  func(r *ddp.Region) { r.Domain = new(ddp.Domain) },
		"no right":        func(r *ddp.Region) { r.Access &^= ddp.RemoteInvalidate },
		"shared":          func(r *ddp.Region) { r.Domain.Streams.Add(1) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, plain)
			region := r.register(make([]byte, 1), anyAccess)
			r.receive(1, 0)
			s, late := r.peer.SendInvalidate(region.STag, nil), peer.Write(region.STag, 0, []byte{1})
			if spoil == nil {
				r.arrive(s, late)
				r.wantTerminate([]byte{0x11, 0, flagsMD, 0}, attached(late))
				if got := r.received[0]; got.Err != nil || got.Invalidated != region.STag || region.Bytes[0] != 0 {
					t.Fatalf("received %+v", got)
				}
				return
			}
			spoil(region)
			wasValid := region.Valid()
			r.arrive(s)
			r.wantTerminate([]byte{0x01, 9, flagsMD, 0}, attached(s))
			if got := r.received[0]; !got.Culprit || region.Valid() != wasValid {
				t.Fatalf("received %+v", got)
			}
		})
	}
}

// A Write that overtakes the invalidation before it must not land.
func TestWriteBehindAMissingInvalidationWaits(t *testing.T) {
	r := newRig(t, plain)
	region := r.register(make([]byte, 2), anyAccess)
	r.receive(1, 0)
	r.lower.Arrive(1, peer.Write(region.STag, 0, []byte{1, 2}).Split(1)[0].Bytes())
	r.arrive(r.peer.SendInvalidate(region.STag, nil))
	if !errors.Is(r.Err(), rule.STagValid) || region.Bytes[0] != 0 {
		t.Fatalf("got %v and bytes %x", r.Err(), region.Bytes)
	}
}

// RFC 5040 5.2.2.
func TestReadResponseMustFillExactlyWhatTheReadNamed(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(right peer.Segment, other ddp.STag) []peer.Segment
		want  *rule.Rule
	}{
		"unknown STag": {func(s peer.Segment, _ ddp.STag) []peer.Segment { s.STag ^= 1; return s.Split(9) }, rule.STagValid},
		"other STag":   {func(s peer.Segment, other ddp.STag) []peer.Segment { s.STag = other; return s.Split(9) }, rule.ReadResponseRange},
		"too early":    {func(s peer.Segment, _ ddp.STag) []peer.Segment { s.Offset--; return s.Split(9) }, rule.ReadResponseRange},
		"too late":     {func(s peer.Segment, _ ddp.STag) []peer.Segment { s.Offset++; return s.Split(9) }, rule.ReadResponseRange},
		"long":         {func(s peer.Segment, _ ddp.STag) []peer.Segment { s.Payload = counting(7); return s.Split(3) }, rule.ReadResponseRange},
		"short":        {func(s peer.Segment, _ ddp.STag) []peer.Segment { s.Payload = counting(5); return s.Split(3) }, rule.ReadResponseRange},
		"empty":        {func(s peer.Segment, _ ddp.STag) []peer.Segment { s.Payload = nil; return s.Split(3) }, rule.ReadResponseRange},
		"hole":         {func(s peer.Segment, _ ddp.STag) []peer.Segment { return slices.Delete(s.Split(2), 1, 2) }, rule.ReadResponseRange},
		"a part twice": {func(s peer.Segment, _ ddp.STag) []peer.Segment { p := s.Split(2); p[1] = p[0]; return p }, rule.ReadResponseRange},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, plain)
			other := r.register(make([]byte, 20), anyAccess)
			w, _ := r.post(1, read, 6)
			w.Local.Offset = 4
			r.arrive(c.spoil(answer(r.wantSent(read)[0]), other.STag)...)
			r.wantSent(rdmap.OpTerminate)
			if r.wantDone(1); !errors.Is(r.outcomes[0].Err, c.want) || !r.outcomes[0].Culprit || slices.Max(other.Bytes) != 0 {
				t.Fatalf("the Read ended as %+v", r.outcomes[0])
			}
		})
	}
}

func TestReadSinkIsClosedToThePeerAtOtherTimes(t *testing.T) {
	for _, op := range []rdmap.Opcode{response, write} {
		r := newRig(t, plain)
		_, sink := r.post(1, read, 2)
		r.arrive(answer(r.wantSent(read)[0]), peer.Tagged(op, sink.STag, 0, []byte{9}))
		if r.wantSent(rdmap.OpTerminate); r.outcomes[0].Err != nil || !bytes.Equal(sink.Bytes, counting(2)) {
			t.Errorf("a late %v left %x", op, sink.Bytes)
		}
	}
}

// The Reads share their sink, so a segment that is ahead of its turn may fit several.
func TestResponsesArriveInAnyOrder(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		r := newRig(t, plain)
		sink, want := r.register(make([]byte, 40), ddp.LocalWrite), make([]byte, 40)
		var segments []peer.Segment
		for i := range rapid.IntRange(1, 4).Draw(rt, "Reads") {
			offset, size := rapid.IntRange(0, 20).Draw(rt, "offset"), rapid.IntRange(0, 20).Draw(rt, "size")
			w := r.PostSend()
			w.Op, w.STag, w.Local.STag, w.Local.Offset = read, remoteSTag, sink.STag, uint64(offset)
			w.Local.Add(ddp.Span{Region: sink, Bytes: sink.Bytes[offset:][:size]})
			s := answer(r.wantSent(read)[0])
			s.Payload = bytes.Repeat([]byte{byte(i + 1)}, size)
			copy(want[offset:], s.Payload)
			segments = append(segments, s.Split(4)...)
		}
		var order []int
		for seq := range segments {
			order = append(order, seq)
		}
		for _, seq := range rapid.Permutation(order).Draw(rt, "order") {
			r.lower.Arrive(uint64(seq), segments[seq].Bytes())
		}
		if r.arrive(); r.Err() != nil || !bytes.Equal(sink.Bytes, want) {
			rt.Fatalf("got %x and %v, want %x", sink.Bytes, r.Err(), want)
		}
	})
}

// RFC 5040 6.1. The capacity is IRD rounded up to a power of two, as siw needs it.
func TestReadsBeyondIRDAreTerminated(t *testing.T) {
	for ird, capacity := range map[int]int{0: 0, 1: 1, 3: 4, 4: 4} {
		r := newRig(t, llp.Params{Initiator: true, IRD: ird})
		request := rdmap.ReadRequest{Size: 1, SourceSTag: r.register(counting(1), ddp.RemoteRead).STag}
		batch := func(n int) (requests []peer.Segment) {
			for range n {
				requests = append(requests, r.peer.Read(request))
			}
			return requests
		}
		r.arrive(batch(capacity)...)
		r.wantSent(slices.Repeat([]rdmap.Opcode{response}, capacity)...)
		requests := batch(capacity + 1)
		r.arrive(requests...)
		r.wantTerminate([]byte{0x12, 2, flagsMD, 0}, attached(requests[capacity]))
	}
}

// Hardware opens with an empty Read even where none was agreed, and does not count it.
func TestUnagreedOpeningReadNeedsNoDepth(t *testing.T) {
	r := newRig(t, llp.Params{})
	r.arrive(r.peer.RTR(llp.RTRRead))
	r.wantSent(response)
	r.arrive(r.peer.RTR(llp.RTRRead))
	r.wantSent(rdmap.OpTerminate)

	r = newRig(t, llp.Params{IRD: 1})
	r.arrive(r.peer.RTR(llp.RTRRead), r.peer.Read(rdmap.ReadRequest{}))
	r.wantSent(response, response)
}

// RFC 5040 4.8.
func TestTerminateInMidReadQuotesWhatRemains(t *testing.T) {
	r := newRig(t, plain)
	source := r.register(counting(500), ddp.RemoteRead)
	s := r.peer.Read(rdmap.ReadRequest{SinkSTag: 7, SinkOffset: 1000, Size: 300, SourceSTag: source.STag, SourceOffset: 10})
	r.lower.Room = 1
	r.arrive(s)
	r.wantSent(response)
	source.Revoke()
	r.lower.Room = -1
	rest := rdmap.ReadRequest{SinkSTag: 7, SinkOffset: 1000 + payloadRoom, Size: 300 - payloadRoom, SourceSTag: source.STag, SourceOffset: 10 + payloadRoom}
	r.wantTerminate([]byte{0x01, 0, flagsMDR, 0}, attached(s), rest.Append(nil))
}

// Whatever arrives, each request ends once, and a Terminate is the last thing sent.
func TestArbitrarySegmentsDoNoHarm(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		for range 20 {
			r := newRig(t, llp.Params{IRD: 1, ORD: 1, RTR: rapid.SampledFrom([]llp.RTR{0, 0, llp.RTRSend, llp.RTRRead}).Draw(rt, "RTR")})
			memory := make([]byte, 24)
			region := r.register(memory[8:16], anyAccess)
			r.receive(1, 8)
			r.receive(2, 8)
			_, sink := r.post(1, read, 8)
			r.post(2, send, 8)
			r.transmit()
			for _, seq := range rapid.Permutation([]uint64{0, 1, 2, 3, 4}).Draw(rt, "order") {
				op := rdmap.Opcode(rapid.IntRange(0, 15).Draw(rt, "op"))
				s := peer.Untagged(op, rapid.Uint32Range(1, 2).Draw(rt, "MSN"), counting(rapid.SampledFrom([]int{0, 4, 8, 28}).Draw(rt, "size")))
				s.Tagged, s.Last = op.Tagged(), rapid.Bool().Draw(rt, "last")
				s.STag = rapid.SampledFrom([]ddp.STag{region.STag, sink.STag}).Draw(rt, "STag")
				s.ULPWord, s.Offset = uint32(s.STag), rapid.SampledFrom([]uint64{0, 0, 4, 8, math.MaxUint64}).Draw(rt, "offset")
				r.lower.Arrive(seq, s.Bytes())
				r.arrive()
			}
			sent := r.sent()
			r.Abort(errors.New("the end"))
			terminate := slices.IndexFunc(sent, func(s peer.Segment) bool { return s.Op() == rdmap.OpTerminate })
			if terminate >= 0 && terminate != len(sent)-1 || !slices.Equal(r.done, []uint64{1, 2}) ||
				len(r.received) != 2 || r.received[0].ID != 1 || slices.Max(memory[:8])|slices.Max(memory[16:]) != 0 {
				rt.Fatalf("sent %v, completed %v, received %v, memory %x", sent, r.done, r.received, memory)
			}
		}
	})
}
