//go:build !race

package crc32c

import "golang.org/x/sys/cpu"

// isShort reports whether n bytes take less time than hash/crc32's way to its own loop, three
// calls deep.
func isShort(n int) bool { return n < blockSize && cpu.X86.HasSSE42 }

// short extends a CRC register with the processor's instruction for that.
//
//go:noescape
func short(register uint32, p []byte) uint32
