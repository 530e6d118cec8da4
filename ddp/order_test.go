package ddp_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/rule"
)

// RFC 5041 4.1 and 5.4: the segments may come at any offsets, but only a whole message counts.
func TestMessageSucceedsExactlyIfItHasNoHole(t *testing.T) {
	const room = 12
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			var placed [room]bool
			var parts []peer.Segment
			low, high, end := room, 0, 0
			for range rapid.IntRange(1, 5).Draw(t, "segments") {
				start := rapid.IntRange(0, room-1).Draw(t, "start")
				end = rapid.IntRange(start+1, room).Draw(t, "end")
				parts = append(parts, untagged(1, uint64(start), end-start, false))
				for i := start; i < end; i++ {
					placed[i] = true
				}
				low, high = min(low, start), max(high, end)
			}
			parts[len(parts)-1].Last = true
			gapless := !slices.Contains(placed[low:high], false)

			s := newSink()
			s.post(room)
			err := s.take(parts...)
			if whole := gapless && low == 0 && end == high; whole != (err == nil) || whole != slices.Equal(s.delivered, []uint32{uint32(end)}) {
				t.Fatalf("an untagged message gave %v and deliveries %v", err, s.delivered)
			}

			s = newSink()
			stag := s.writable().STag
			for i := range parts {
				parts[i].Tagged, parts[i].STag, parts[i].Offset = true, stag, regionBase+parts[i].Offset
			}
			if err := s.take(parts...); gapless != (err == nil) {
				t.Fatalf("a tagged message gave %v", err)
			}
		}
	})
}

// RFC 5041 5.3 and 5.4. The Writes overlap, so the memory shows which was placed last.
func TestAnyArrivalOrderEqualsTheSendersOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			ordered, shuffled := newSink(), newSink()
			stags := map[*sink][]ddp.STag{}
			for _, s := range []*sink{ordered, shuffled} {
				revocable := s.register(s.Scope.Domain, ddp.RemoteWrite|ddp.RemoteInvalidate, regionBase, regionSize)
				stags[s] = []ddp.STag{s.writable().STag, revocable.STag}
			}
			var segments []peer.Segment
			var msn uint32
			for i := range rapid.IntRange(1, 8).Draw(t, "messages") {
				payload := counting(50)[i:][:rapid.IntRange(0, 30).Draw(t, "size")]
				message := peer.Write(ddp.STag(rapid.IntRange(0, 1).Draw(t, "region")), regionBase+rapid.Uint64Range(0, 20).Draw(t, "offset"), payload)
				if rapid.IntRange(0, 3).Draw(t, "kind") == 3 {
					msn++
					message = untagged(msn, 0, len(payload), true)
					ordered.post(30)
					shuffled.post(30)
				}
				segments = append(segments, message.Split(rapid.IntRange(3, 12).Draw(t, "segment size"))...)
			}
			arrive := func(s *sink, seq int) {
				segment := segments[seq]
				segment.STag = stags[s][segment.STag]
				wire := segment.Bytes()
				if err := s.Segment(uint64(seq), wire); err != nil {
					t.Fatal(err)
				}
				clear(wire) // it was only lent
			}
			var order []int
			for seq := range segments {
				arrive(ordered, seq)
				order = append(order, seq)
			}
			for _, seq := range rapid.Permutation(order).Draw(t, "order") {
				arrive(shuffled, seq)
			}
			if !bytes.Equal(shuffled.memory, ordered.memory) || !slices.Equal(shuffled.delivered, ordered.delivered) || shuffled.Partial() {
				t.Fatalf("got deliveries %v, want %v; or the memory differs", shuffled.delivered, ordered.delivered)
			}
		}
	})
}

func TestLastSegmentWaitsForAllBeforeIt(t *testing.T) {
	s := newSink()
	r := s.writable()
	parts := peer.Write(r.STag, regionBase, []byte{1, 2, 3}).Split(1)
	if err := errors.Join(s.Segment(2, parts[2].Bytes()), s.Segment(1, parts[1].Bytes())); err != nil || r.Bytes[2] != 0 || !s.Partial() {
		t.Fatalf("got %v and bytes %x", err, r.Bytes[:3])
	}
}

func TestRepeatedAndDistantSequenceNumbersAreRefused(t *testing.T) {
	for _, seqs := range [][]uint64{{0, 0}, {5, 5}, {ddp.MaxReorder, ddp.MaxReorder + 1}} {
		s, wire := newSink(), peer.Write(1, 0, nil).Bytes()
		if first, second := s.Segment(seqs[0], wire), s.Segment(seqs[1], wire); first != nil || !errors.Is(second, rule.SegmentOrder) {
			t.Errorf("%v gave %v and %v", seqs, first, second)
		}
	}
}

func TestWhatWaitsBehindAGapIsLimited(t *testing.T) {
	const size = 32 << 10
	s, wire := newSink(), peer.Write(1, 0, make([]byte, size-ddp.TaggedHeaderSize)).Bytes()
	for seq := range uint64(ddp.MaxHeldBytes / size) {
		if err := s.Segment(seq+1, wire); err != nil {
			t.Fatalf("segment %d, within the limit: %v", seq+1, err)
		}
	}
	if err := s.Segment(ddp.MaxReorder, wire); !errors.Is(err, rule.SegmentOrder) {
		t.Fatalf("the first past the limit gave %v", err)
	}
}
