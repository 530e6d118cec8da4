// Package inet has the Internet checksum (RFC 1071), for those who write packets and those who read them.
package inet

import "encoding/binary"

// Sum adds up b. Sums may be added to each other, if all but the last are of an even length.
func Sum(b []byte) (total uint64) {
	const low = 1<<32 - 1
	for ; len(b) >= 32; b = b[32:] {
		w, x := binary.BigEndian.Uint64(b), binary.BigEndian.Uint64(b[8:])
		y, z := binary.BigEndian.Uint64(b[16:]), binary.BigEndian.Uint64(b[24:])
		total += w>>32 + w&low + x>>32 + x&low + y>>32 + y&low + z>>32 + z&low
	}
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
