// Package crc32c is hash/crc32's Castagnoli checksum, with faster ways on amd64: through long
// inputs with AVX-512, without which it is a fifth of a bulk transfer's work, and into short ones.
package crc32c

import "hash/crc32"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Update extends crc by the bytes of p.
func Update(crc uint32, p []byte) uint32 {
	if n := foldable(len(p)); n > 0 {
		crc, p = ^fold(^crc, &p[0], n), p[n:]
	}
	if isShort(len(p)) {
		return ^short(^crc, p)
	}
	return crc32.Update(crc, castagnoli, p)
}

// Copy copies src to the start of dst, and extends crc by the bytes as they were copied, even if
// src changes meanwhile.
func Copy(crc uint32, dst, src []byte) uint32 {
	dst = dst[:len(src)]
	if n := foldable(len(src)); n > 0 {
		crc, dst, src = ^foldCopy(^crc, &src[0], n, &dst[0]), dst[n:], src[n:]
	}
	copy(dst, src)
	return Update(crc, dst)
}
