package engine

// maxStrikes makes a spin that never pays one in 256.
const maxStrikes = 8

// backoff leaves out more and more spins while they find nothing, as when the spin itself keeps the
// peer from its processor. Yielding instead would cost a time slice each time on a busy machine.
type backoff struct{ strikes, skip int }

// allows reports whether to spin this time.
func (b *backoff) allows() bool {
	b.skip--
	return b.skip < 0
}

// note takes the outcome of a spin.
func (b *backoff) note(paid bool) {
	if paid {
		b.strikes, b.skip = max(0, b.strikes-1), 0
		return
	}
	b.strikes = min(b.strikes+1, maxStrikes)
	b.skip = 1<<b.strikes - 1
}
