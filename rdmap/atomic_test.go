package rdmap_test

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/iwarp/iwarp/rdmap"
)

// anyWord has long runs of ones and of zeros, through which carries travel, as well as noise.
var anyWord = rapid.Custom(func(t *rapid.T) uint64 {
	word := rapid.Uint64().Draw(t, "bits")
	return rapid.SampledFrom([]uint64{word, ^word, word * 0x9e3779b97f4a7c15, 1 << (word % 64)}).Draw(t, "shape")
})

// The model is the adder of RFC 7306 5.1.1, one bit at a time.
func TestFetchAddDropsTheCarryOutOfEachField(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		word, request := anyWord.Draw(t, "word"), rdmap.AtomicRequest{Op: rdmap.FetchAdd, Data: anyWord.Draw(t, "add"), Mask: anyWord.Draw(t, "mask")}
		var want, carry uint64
		for bit := range 64 {
			sum := carry + word>>bit&1 + request.Data>>bit&1
			want |= sum & 1 << bit
			carry = sum >> 1 &^ (request.Mask >> bit)
		}
		if got := request.Apply(word); got != want {
			t.Fatalf("got %#x, want %#x", got, want)
		}
	})
}

// RFC 7306 5.1.2.
func TestCmpSwapComparesAndSwapsOnlyItsMasksBits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		word := anyWord.Draw(t, "word")
		request := rdmap.AtomicRequest{
			Op: rdmap.CmpSwap, Data: anyWord.Draw(t, "swap"), Mask: anyWord.Draw(t, "swap mask"),
			Compare: word ^ anyWord.Draw(t, "difference"), CompareMask: anyWord.Draw(t, "compare mask"),
		}
		var want uint64
		for bit := uint64(1); bit != 0; bit <<= 1 {
			if request.CompareMask&bit != 0 && request.Compare&bit != word&bit {
				want = word
				break
			}
			source := word
			if request.Mask&bit != 0 {
				source = request.Data
			}
			want |= source & bit
		}
		if got := request.Apply(word); got != want {
			t.Fatalf("got %#x, want %#x", got, want)
		}
	})
}
