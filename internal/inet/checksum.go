// Package inet has the Internet checksum (RFC 1071), for those who write packets and those who read them.
package inet

import (
	"encoding/binary"
	"math/bits"
)

// Sum adds up b. Sums may be added to each other, if all but the last are of an even length.
func Sum(b []byte) (total uint64) {
	// The sum is the same in either byte order, but for a swap at the end (RFC 1071 2).
	var wide, carry uint64
	for ; len(b) >= 32; b = b[32:] {
		wide, carry = bits.Add64(wide, binary.LittleEndian.Uint64(b), 0)
		wide, carry = bits.Add64(wide, binary.LittleEndian.Uint64(b[8:]), carry)
		wide, carry = bits.Add64(wide, binary.LittleEndian.Uint64(b[16:]), carry)
		wide, carry = bits.Add64(wide, binary.LittleEndian.Uint64(b[24:]), carry)
		total += carry << 8
	}
	wide = bits.ReverseBytes64(wide)
	total += wide>>32 + wide&(1<<32-1)
	for ; len(b) >= 4; b = b[4:] {
		total += uint64(binary.BigEndian.Uint32(b))
	}
	for i, c := range b {
		total += uint64(c) << (8 * (1 - i%2))
	}
	return total
}

// Checksum finishes a sum. It gives 0 for bytes that include their right checksum.
func Checksum(total uint64) uint16 {
	for total > 0xffff {
		total = total>>16 + total&0xffff
	}
	return ^uint16(total)
}
