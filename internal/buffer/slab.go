package buffer

import (
	"math/bits"
	"sync"
)

// The sizes of slabs are powers of two from 1<<minShift.
const minShift = 7

var slabs [32]sync.Pool

// Slab is a borrowed buffer of less than twice the size that was asked for.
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

// Keep copies pieces, less their first skip bytes, into a slab. It gives nil if that leaves nothing.
func Keep(skip int, pieces ...[]byte) *Slab {
	size := -skip
	for _, piece := range pieces {
		size += len(piece)
	}
	if size <= 0 {
		return nil
	}
	b := GetSlab(size)
	for _, piece := range pieces {
		b.Bytes = append(b.Bytes, piece[min(skip, len(piece)):]...)
		skip = max(0, skip-len(piece))
	}
	return b
}

// Drop returns *b, if there is one, and forgets it.
func Drop(b **Slab) {
	if *b != nil {
		(*b).Release()
		*b = nil
	}
}
