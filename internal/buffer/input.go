package buffer

import "sync/atomic"

// Moving waiting bytes to a slab and back costs a bulk transfer a few per cent. So maxParked
// inputs of the process may keep their large buffer, while minParked bytes or more wait in it.
const (
	maxParked = 16
	minParked = 4 << 10
)

var parked atomic.Int32

// Input holds the bytes of a stream that wait for more. A read is Room, perhaps Grow and Retain,
// and then Rest. The zero value is empty.
type Input struct {
	// The bytes are in small if there is one, and otherwise in large.
	small  *Slab
	large  *Buffer
	parked bool
}

// Len is how many bytes wait.
func (in *Input) Len() int {
	switch {
	case in.small != nil:
		return len(in.small.Bytes)
	case in.large != nil:
		return len(in.large.Bytes)
	}
	return 0
}

// Room is where to read to.
func (in *Input) Room() []byte {
	if in.large == nil {
		in.large = Get()
	}
	return in.large.Bytes[in.Len():Size]
}

// Grow gives the waiting bytes, and behind them the first n of Room.
func (in *Input) Grow(n int) []byte {
	if in.small != nil {
		in.Retain(in.small.Bytes)
	}
	return in.large.Bytes[:in.Len()+n]
}

// Retain makes rest the bytes that wait.
func (in *Input) Retain(rest []byte) {
	in.large.Bytes = append(in.large.Bytes[:0], rest...)
	Drop(&in.small)
}

// Rest gives the large buffer back, or each peer that stops in mid-message would hold one.
func (in *Input) Rest() {
	if len(in.large.Bytes) >= minParked && (in.parked || in.park()) {
		return
	}
	if in.small == nil && len(in.large.Bytes) > 0 {
		in.small = Keep(0, in.large.Bytes)
	}
	in.releaseLarge()
}

// Reset drops the waiting bytes.
func (in *Input) Reset() {
	Drop(&in.small)
	in.releaseLarge()
}

func (in *Input) park() bool {
	count := parked.Load()
	in.parked = count < maxParked && parked.CompareAndSwap(count, count+1)
	return in.parked
}

func (in *Input) releaseLarge() {
	if in.parked {
		in.parked = false
		parked.Add(-1)
	}
	Release(&in.large)
}
