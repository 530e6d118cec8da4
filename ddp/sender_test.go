package ddp_test

import (
	"bytes"
	"errors"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/llptest"
	"github.com/iwarp/iwarp/internal/peer"
)

// The two examples of RFC 5041 5.2, and its empty message.
func TestSegmentationExamples(t *testing.T) {
	type part struct {
		offset uint64
		size   int
		last   bool
	}
	for _, c := range []struct {
		header ddp.Header
		size   uint32
		want   []part
	}{
		{ddp.Header{}, 2048, []part{{0, 1482, false}, {1482, 566, true}}},
		{ddp.Header{Tagged: true, Offset: 16384}, 2048, []part{{16384, 1486, false}, {17870, 562, true}}},
		{ddp.Header{}, 1482, []part{{0, 1482, true}}},
		{ddp.Header{Tagged: true}, 0, []part{{0, 0, true}}},
	} {
		lower := &llptest.Stream{MULPDU: 1500, Room: -1}
		sender := ddp.Sender{Lower: lower}
		sender.Begin(&c.header, []ddp.Span{{Bytes: make([]byte, c.size)}}, c.size, false)
		_, err := sender.Continue()
		_, flushErr := sender.Flush()
		var got []part
		for _, b := range lower.Sent {
			s, _ := peer.ParseSegment(b)
			got = append(got, part{s.Offset, len(s.Payload), s.Last})
		}
		if err := errors.Join(err, flushErr); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("got %v and %v, want %v", got, err, c.want)
		}
	}
}

// RFC 5041 3, 4 and 5.2: the lower layer fills up, and changes its MULPDU, at any time.
func TestSegmentsCarryTheWholeMessage(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		region := &ddp.Region{Bytes: counting(rapid.IntRange(0, 40_000).Draw(t, "size"))}
		var message ddp.Buffer
		for rest := region.Bytes; len(rest) > 0; {
			n := len(rest) - rapid.IntRange(0, len(rest)-1).Draw(t, "rest")
			message.Add(ddp.Span{Region: region, Bytes: rest[:n]})
			rest = rest[n:]
		}
		want := rapid.SampledFrom([]ddp.Header{{ULP: 1, ULPWord: 2, Queue: 3, MSN: 4}, {Tagged: true, ULP: 5, STag: 6, Offset: 1 << 40}}).Draw(t, "header")
		lower := new(llptest.Stream)
		sender := ddp.Sender{Lower: lower}
		sender.Begin(&want, message.Spans, message.Size, rapid.Bool().Draw(t, "volatile"))
		var got []byte
		for done := false; !done; {
			lower.MULPDU, lower.Room, lower.Sent = 20_000-rapid.IntRange(0, 20_000-128).Draw(t, "less"), rapid.IntRange(1, 3).Draw(t, "room"), nil
			var err error
			done, err = sender.Continue()
			if _, flushErr := sender.Flush(); err != nil || flushErr != nil {
				t.Fatal(err, flushErr)
			}
			for i, b := range lower.Sent {
				s, _ := peer.ParseSegment(b)
				want.Version, want.Last = 1, done && i == len(lower.Sent)-1
				if s.Header != want || len(b) > lower.MULPDU {
					t.Fatalf("a segment of %d bytes has header %+v, want %+v", len(b), s.Header, want)
				}
				got, want.Offset = append(got, s.Payload...), want.Offset+uint64(len(s.Payload))
			}
		}
		if !bytes.Equal(got, region.Bytes) {
			t.Fatal("the payload changed")
		}
		region.Revoke() // hangs if a pin is left
	})
}

func TestNothingLeavesARevokedRegion(t *testing.T) {
	region := &ddp.Region{Bytes: counting(1000)}
	lower := &llptest.Stream{MULPDU: 128, Room: 1}
	sender := ddp.Sender{Lower: lower}
	sender.Begin(&ddp.Header{}, []ddp.Span{{Region: region, Bytes: region.Bytes}}, 1000, false)
	_, _ = sender.Continue()
	_, _ = sender.Flush()
	region.Revoke()
	lower.Room = -1
	_, err := sender.Continue()
	if _, _ = sender.Flush(); !errors.Is(err, ddp.ErrRevoked) || len(lower.Sent) != 1 || sender.Left() != 890 {
		t.Fatalf("got %v after %d segments, with %d bytes left", err, len(lower.Sent), sender.Left())
	}
}
