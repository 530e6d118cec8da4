package verbs

import (
	"testing"
	"time"
)

func TestOnlyTheReceiverOfAStreamRests(t *testing.T) {
	const segment, soon = 64 << 10, 10 * time.Microsecond
	for _, c := range []struct {
		name        string
		reads, size int
		apart       time.Duration
		readsBehind int64
		rests       bool
	}{
		{"one large message", 128, segment, soon, 0, false},
		{"a stream", 1000, segment, soon, 0, true},
		{"messages far apart", 1000, segment, time.Millisecond, 0, false},
		{"a receiver that lags", 1000, 5 * segment, soon, 0, false},
		{"a few short Reads", 1, segment, soon, 2 * segment, false},
		{"many Reads", 1, segment, soon, 15 * segment, true},
	} {
		var m moderation
		var now, until time.Duration
		for range c.reads {
			now += c.apart
			until = m.restAfter(c.size, c.readsBehind, now)
		}
		if rests := until > now; rests != c.rests {
			t.Errorf("%s: rests is %v, want %v", c.name, rests, c.rests)
		}
	}
}
