// Package buffer lends I/O buffers: large ones for the length of a read, and slabs for a write or for
// what has to wait for the peer. An idle connection holds none.
package buffer

import "sync"

// Size is the least capacity of a buffer: several of the largest FPDUs, yet within a core's cache.
const Size = 384 << 10

var pool = sync.Pool{New: func() any { return &Buffer{Bytes: make([]byte, 0, Size)} }}

// Buffer is a borrowed byte slice. What lies beyond its length is another connection's data.
type Buffer struct{ Bytes []byte }

// Get borrows an empty buffer.
func Get() *Buffer { return pool.Get().(*Buffer) }

// Release returns *b, if there is one, and forgets it.
func Release(b **Buffer) {
	if *b != nil {
		(*b).Bytes = (*b).Bytes[:0]
		pool.Put(*b)
		*b = nil
	}
}
