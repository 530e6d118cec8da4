package ddp

import "slices"

// maxExtents bounds what a peer that scatters a message's offsets can make us remember.
const maxExtents = 1024

// extent is the offsets from start up to end.
type extent struct{ start, end uint64 }

// coverage is the offsets of one message that have been placed. RFC 5041 5.3 only recommends
// increasing offsets, and without this a message with a hole would pass for a whole one.
type coverage struct {
	first  extent   // the usual case: all so far is adjacent. Empty before the first byte.
	others []extent // disjoint from first and from each other
}

func (c *coverage) reset() { c.first, c.others = extent{}, c.others[:0] }

// add records size bytes, and returns false if the message is too scattered to follow.
func (c *coverage) add(start uint64, size int) bool {
	added := extent{start, start + uint64(size)}
	switch {
	case size == 0:
	case c.first.start == c.first.end:
		c.first = added
	case start == c.first.end && len(c.others) == 0:
		c.first.end = added.end
	default:
		c.others = slices.DeleteFunc(append(c.others, c.first), func(e extent) bool {
			touches := e.start <= added.end && added.start <= e.end
			if touches {
				added = extent{min(e.start, added.start), max(e.end, added.end)}
			}
			return touches
		})
		c.first = added
	}
	return len(c.others) < maxExtents
}

func (c *coverage) gapless() bool { return len(c.others) == 0 }

// is reports whether exactly the offsets from 0 up to size have been placed.
func (c *coverage) is(size uint64) bool { return c.gapless() && c.first == extent{0, size} }
