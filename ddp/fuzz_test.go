package ddp_test

import (
	"errors"
	"math"
	"testing"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/llptest"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/rule"
)

// FuzzReceiver sends any segments in any order. Nothing may land outside the writable regions and
// the posted buffers, and each refusal must be one that a Terminate can carry.
func FuzzReceiver(f *testing.F) {
	for region := range ddp.STag(6) {
		write := peer.Write(llptest.FirstAlias+region, regionBase+regionSize-30, counting(30)).Split(10)
		var ordered, shuffled []byte
		for i, s := range append(write, untagged(1, 0, 40, true).Split(15)...) {
			ordered = llptest.AppendStep(ordered, 0, s.Bytes())
			shuffled = llptest.AppendStep(shuffled, byte(1-i%2*2), s.Bytes())
		}
		f.Add(ordered)
		f.Add(shuffled)
	}
	// One byte too far, each way.
	for _, s := range []peer.Segment{
		peer.Write(llptest.FirstAlias, regionBase+1, counting(regionSize)), peer.Write(llptest.FirstAlias, regionBase-1, counting(2)),
		peer.Write(llptest.FirstAlias+5, math.MaxUint64, counting(2)), untagged(1, 1, 40, true),
	} {
		f.Add(llptest.AppendStep(nil, 0, s.Bytes()))
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		s, arena := newSink(), llptest.NewArena(2048)
		own := s.Scope.Domain
		var stags []uint32
		for _, r := range []*ddp.Region{
			{Domain: own, Access: ddp.RemoteWrite, Base: regionBase, Bytes: arena.Open(regionSize)},
			{Domain: own, Access: ddp.RemoteWrite | ddp.RemoteInvalidate, Base: regionBase, Bytes: arena.Open(regionSize)},
			{Domain: own, Access: ddp.RemoteRead | ddp.LocalWrite, Base: regionBase, Bytes: arena.Closed(regionSize)},
			{Domain: &ddp.Domain{Table: own.Table}, Access: ddp.RemoteWrite, Base: regionBase, Bytes: arena.Closed(regionSize)},
			{Domain: own, Stream: new(ddp.Scope), Access: ddp.RemoteWrite, Base: regionBase, Bytes: arena.Closed(regionSize)},
			{Domain: own, Access: ddp.RemoteWrite, Base: math.MaxUint64 - regionSize + 1, Bytes: arena.Open(regionSize)},
		} {
			if err := own.Table.Add(r); err != nil {
				t.Fatal(err)
			}
			stags = append(stags, uint32(r.STag))
		}
		for range 3 {
			b := s.queue.Post()
			b.Add(ddp.Span{Bytes: arena.Open(25)})
			b.Add(ddp.Span{Bytes: arena.Open(15)})
		}
		for displacement, segment := range llptest.Steps(script, stags...) {
			err := s.Segment(s.seq+uint64(int8(displacement)), segment)
			if s.seq++; err == nil {
				continue
			}
			if broken, ok := errors.AsType[*rule.Error](err); !ok || !broken.Rule.Terminates {
				t.Errorf("%v has no Terminate code", err)
			}
			break
		}
		if err := arena.Check(); err != nil {
			t.Error(err)
		}
	})
}
