package rdmap_test

import (
	"io"
	"slices"
	"testing"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/llptest"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

// The regions of the fuzzed stream, as a script names them.
const (
	writable = llptest.FirstAlias + iota
	_        // readable
	_        // neither
	readSink

	fuzzedSize = 64
)

// What the control byte of a step asks for, besides the segment's arrival.
const (
	overtaken = 1 << iota // it changes places with its neighbour
	choked                // the lower layer takes nothing
	leaving               // this end starts a graceful close
)

func addSeeds(f *testing.F) {
	atomic := func(stag ddp.STag) []byte { return (&rdmap.AtomicRequest{STag: stag, Offset: 56, Data: 1}).Append(nil) }
	for region := range ddp.STag(4) {
		p, stag := peer.New(nil, 0), writable+region
		messages := []peer.Segment{
			peer.Write(stag, 0, counting(fuzzedSize)), p.Untagged(rdmap.OpImmediate, counting(8)), p.Send(counting(30)),
			p.Read(rdmap.ReadRequest{SinkSTag: 1, Size: fuzzedSize, SourceSTag: stag}), p.Untagged(rdmap.OpAtomicRequest, atomic(stag)),
			peer.Response(rdmap.ReadRequest{SinkSTag: readSink}, counting(fuzzedSize/2)),
			p.Untagged(rdmap.OpAtomicResponse, (&rdmap.AtomicResponse{ID: 1}).Append(nil)),
			p.SendInvalidate(stag, nil), p.Terminate(rule.STagBounds.Code),
			// Each of these goes one byte too far.
			peer.Response(rdmap.ReadRequest{SinkSTag: readSink}, counting(fuzzedSize/2+1)),
			peer.New(nil, 0).Read(rdmap.ReadRequest{SinkSTag: 1, Size: fuzzedSize, SourceSTag: stag, SourceOffset: 1}),
			peer.Write(stag, 1, counting(fuzzedSize)),
		}
		var all []byte
		for i, message := range messages {
			f.Add(llptest.AppendStep(nil, 0, message.Bytes()), uint8(0))
			for _, s := range message.Split(20) {
				all = llptest.AppendStep(all, byte(i%2*int(region)), s.Bytes())
			}
		}
		f.Add(all, uint8(0))
	}
	for mode, rtr := range []llp.RTR{llp.RTRSend, llp.RTRWrite, llp.RTRRead} {
		f.Add(llptest.AppendStep(nil, 0, peer.New(nil, 0).RTR(rtr).Bytes()), uint8(2+2*mode))
	}
}

// FuzzStream plays any peer to a stream with work of each kind posted. No byte may enter or leave
// memory without the right, each request ends once and in order, and nothing follows a Terminate.
func FuzzStream(f *testing.F) {
	addSeeds(f)
	modes := []llp.Params{plain, {IRD: 2, ORD: 2}}
	for _, rtr := range []llp.RTR{llp.RTRSend, llp.RTRWrite, llp.RTRRead} {
		modes = append(modes, llp.Params{IRD: 2, ORD: 1, RTR: rtr}, llp.Params{Initiator: true, ORD: 2, RTR: rtr})
	}
	f.Fuzz(func(t *testing.T, script []byte, mode uint8) {
		r, arena := newRig(t, modes[int(mode)%len(modes)]), llptest.NewArena(2048)
		stags := postEverything(r, arena)
		for control, segment := range llptest.Steps(script, stags...) {
			r.lower.Arrive(r.seq^uint64(control&overtaken), segment)
			r.seq++
			if r.lower.Stalled = control&choked != 0; control&leaving != 0 {
				r.Disconnect()
			}
			r.arrive()
		}
		r.lower.Stalled, r.lower.End = false, io.EOF
		r.arrive()
		r.arrive()

		if err := arena.Check(); err != nil {
			t.Error(err)
		}
		if region := r.domain.Table.Find(ddp.STag(stags[1])); slices.Max(region.Bytes) != 0 || !region.Valid() {
			t.Errorf("the region that may only be read has become %x, valid: %v", region.Bytes, region.Valid())
		}
		if r.State() != rdmap.Ended || !slices.Equal(r.done, []uint64{0, 1, 2}) ||
			!slices.EqualFunc(r.received, []uint64{0, 1, 2}, func(got rdmap.Received, id uint64) bool { return got.ID == id }) {
			t.Errorf("in state %v, requests %v and receives %+v have ended", r.State(), r.done, r.received)
		}
		sent := r.sent()
		for i, s := range sent {
			if s.Op() == rdmap.OpTerminate && i < len(sent)-1 {
				t.Errorf("a %v follows the Terminate", sent[i+1].Op())
			}
			// The one readable region holds zeros.
			if s.Op() == rdmap.OpReadResponse && slices.ContainsFunc(s.Payload, func(b byte) bool { return b != 0 }) {
				t.Errorf("a Read Response gives away %x", s.Payload)
			}
		}
	})
}

// postEverything registers the regions, and posts a Read, an atomic, a Send and three receives.
func postEverything(r *rig, arena *llptest.Arena) (stags []uint32) {
	sink := arena.Open(fuzzedSize / 2) // the other half of its region is guard bytes
	regions := []*ddp.Region{
		r.register(arena.Open(fuzzedSize), ddp.RemoteWrite|ddp.RemoteAtomic|ddp.RemoteInvalidate),
		r.register(arena.Open(fuzzedSize), ddp.RemoteRead),
		r.register(arena.Closed(fuzzedSize), ddp.LocalWrite),
		r.register(sink[:fuzzedSize], ddp.LocalWrite),
	}
	for _, region := range regions {
		stags = append(stags, uint32(region.STag))
	}
	read := r.PostSend()
	read.Op, read.STag, read.Local.ID, read.Local.STag = rdmap.OpReadRequest, remoteSTag, 0, regions[3].STag
	read.Local.Add(ddp.Span{Region: regions[3], Bytes: sink})
	atomic := r.PostAtomic(rdmap.AtomicRequest{STag: remoteSTag})
	atomic.Local.ID = 1
	atomic.Local.Add(ddp.Span{Bytes: arena.Open(rdmap.AtomicSize)})
	r.post(2, rdmap.OpSend, 200)
	for id := range uint64(3) {
		b := r.PostReceive()
		b.ID = id
		b.Add(ddp.Span{Bytes: arena.Open(32)})
	}
	r.transmit()
	return stags
}
