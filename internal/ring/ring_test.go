package ring_test

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/iwarp/iwarp/internal/ring"
)

func TestEntriesKeepTheirPositionsAcrossGrowth(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var r ring.Ring[uint64]
		var pushed, popped uint64
		for _, step := range rapid.SliceOf(rapid.IntRange(-9, 9)).Draw(t, "steps") {
			for ; step > 0; step, pushed = step-1, pushed+1 {
				*r.Push() = pushed
			}
			for ; step < 0 && popped < pushed; step, popped = step+1, popped+1 {
				r.Pop()
			}
			if r.Head() != popped || r.Tail() != pushed || r.Len() != int(pushed-popped) {
				t.Fatalf("the ring runs from %d to %d, want %d to %d", r.Head(), r.Tail(), popped, pushed)
			}
			for position := popped; position < pushed; position++ {
				if got := *r.At(position); got != position {
					t.Fatalf("position %d holds %d", position, got)
				}
			}
		}
	})
}
