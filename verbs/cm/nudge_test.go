package cm_test

import (
	"testing"

	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rdmap"
)

// Linux's siw may leave the first message unread until another follows.
func TestDialNudgesASilentResponder(t *testing.T) {
	t.Parallel()
	p, _, err := scriptedResponder(t, testQP(t), enhanced(1, llp.RTRWrite))
	check(t, err)
	for _, want := range []string{"the ready-to-receive message", "a nudge"} {
		if got := p.Next(); got.Outcome != peer.Delivered || got.Message.Op() != rdmap.OpWrite || len(got.Message.Payload) != 0 {
			t.Fatalf("got %v, want an empty Write as %s", got, want)
		}
	}
}
