// Package slab lends buffers for single chunks and packets.
package slab

import (
	"math/bits"
	"sync"
)

// The sizes are powers of two from 1<<minShift.
const minShift = 7

var pools [32]sync.Pool

// Buffer is a borrowed byte slice.
type Buffer struct{ Bytes []byte }

// Get borrows an empty buffer with room for size bytes.
func Get(size int) *Buffer {
	shift := max(bits.Len(uint(max(size, 1)-1)), minShift)
	if b, ok := pools[shift].Get().(*Buffer); ok {
		return b
	}
	return &Buffer{make([]byte, 0, 1<<shift)}
}

// Release returns the buffer.
func (b *Buffer) Release() {
	b.Bytes = b.Bytes[:0]
	pools[bits.Len(uint(cap(b.Bytes)))-1].Put(b)
}
