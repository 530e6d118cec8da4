//go:build !race

package crc32c

import (
	"hash/crc32"

	"golang.org/x/sys/cpu"
)

// A CRC is a remainder of polynomials, so 16 bytes can be replaced by their product with a power
// of x and added to 16 bytes further on. The assembly does that on sixteen lanes at once.
const (
	laneSize   = 16
	vectorSize = 64
	blockSize  = 4 * vectorSize
)

var canFold = cpu.X86.HasAVX512F && cpu.X86.HasAVX512VL && cpu.X86.HasAVX512VPCLMULQDQ && cpu.X86.HasSSE42

// multipliers move a lane on by a block, a vector and a lane.
var multipliers = [3][2]uint64{multiplier(blockSize), multiplier(vectorSize), multiplier(laneSize)}

var _ = multipliers // read by the assembly

// multiplier gives the factors for a lane's two halves. The product of two reflected numbers
// comes out one bit and, as these have only 32 bits, four bytes further on, which they allow for.
func multiplier(distance int) [2]uint64 {
	return [2]uint64{power(8*distance + 31), power(8*distance - 33)}
}

// power is x to the n, modulo the polynomial, with its bits reflected.
func power(n int) uint64 {
	p := uint64(1) << 31
	for range n {
		p = p>>1 ^ p&1*crc32.Castagnoli
	}
	return p
}

// foldable is how many of n bytes fold can take.
func foldable(n int) int {
	if n < blockSize || !canFold {
		return 0
	}
	return n &^ (vectorSize - 1)
}

// fold extends a CRC register by n bytes, a number that foldable gave.
//
//go:noescape
func fold(register uint32, p *byte, n int) uint32

// foldCopy is fold, and also stores the bytes at dst.
//
//go:noescape
func foldCopy(register uint32, p *byte, n int, dst *byte) uint32
