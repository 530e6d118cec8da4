package buffer

import (
	"math/bits"
	"sync"
)

// The sizes of slabs are powers of two from 1<<minShift.
const minShift = 7

var slabs [32]sync.Pool

// Slab is a borrowed buffer for one chunk or packet.
type Slab struct{ Bytes []byte }

// GetSlab borrows an empty buffer with room for size bytes.
func GetSlab(size int) *Slab {
	shift := max(bits.Len(uint(max(size, 1)-1)), minShift)
	if b, ok := slabs[shift].Get().(*Slab); ok {
		return b
	}
	return &Slab{make([]byte, 0, 1<<shift)}
}

// Release returns the buffer.
func (b *Slab) Release() {
	b.Bytes = b.Bytes[:0]
	slabs[bits.Len(uint(cap(b.Bytes)))-1].Put(b)
}
