package follow

import (
	"maps"
	"slices"

	"github.com/iwarp/iwarp/sctpadapt"
)

// tsnSet is the transmission sequence numbers seen in one direction of an association.
type tsnSet struct {
	// All before next have been seen, unless lossy is set; ahead has any others.
	next         uint32
	ahead        map[uint32]struct{}
	known, lossy bool
	// acked is the first that the peer has not acknowledged, if hasAck is set, and highest the
	// same with its gap blocks counted in.
	acked, highest uint32
	hasAck         bool
}

func before(a, b uint32) bool { return int32(a-b) < 0 }

// add reports whether a TSN is new.
func (t *tsnSet) add(tsn uint32) bool {
	if !t.known {
		t.next, t.known, t.lossy = tsn, true, true
	}
	if _, repeated := t.ahead[tsn]; repeated || before(tsn, t.next) {
		return false
	}
	if tsn == t.next {
		t.next++
	} else {
		t.addAhead(tsn)
	}
	for len(t.ahead) > 0 {
		if _, seen := t.ahead[t.next]; !seen {
			break
		}
		delete(t.ahead, t.next)
		t.next++
	}
	return true
}

// addAhead stops waiting for the older holes when there are too many TSNs behind them.
func (t *tsnSet) addAhead(tsn uint32) {
	if t.ahead == nil {
		t.ahead = map[uint32]struct{}{}
	}
	if t.ahead[tsn] = struct{}{}; len(t.ahead) <= sctpadapt.MaxAhead {
		return
	}
	sorted := slices.SortedFunc(maps.Keys(t.ahead), func(a, b uint32) int { return int(int32(a - b)) })
	for _, old := range sorted[:len(sorted)/2] {
		delete(t.ahead, old)
	}
	t.next, t.lossy = sorted[len(sorted)/2], true
}

func (t *tsnSet) acknowledge(cumulative, highest uint32) {
	if !t.hasAck || before(t.acked, cumulative+1) {
		t.acked = cumulative + 1
	}
	if !t.hasAck || before(t.highest, highest+1) {
		t.highest = highest + 1
	}
	t.hasAck = true
}

// confirmed reports whether the peer may have acknowledged a TSN.
func (t *tsnSet) confirmed(tsn uint32) bool { return t.hasAck && before(tsn, t.highest) }

// complete reports whether the capture has every chunk that is known to have been sent.
func (t *tsnSet) complete() bool {
	return t.known && !t.lossy && len(t.ahead) == 0 && (!t.hasAck || !before(t.next, t.highest))
}

// lacksBetween reports whether a TSN between two others may be missing.
func (t *tsnSet) lacksBetween(first, last uint32) bool {
	for tsn := first + 1; before(tsn, last); tsn++ {
		if _, seen := t.ahead[tsn]; !seen && !before(tsn, t.next) || last-first > patiencePackets {
			return true
		}
	}
	return false
}
