package mpa

import "github.com/iwarp/iwarp/internal/crc32c"

// An FPDU is a length, a DDP segment (the ULPDU), padding to four bytes and a CRC (RFC 5044 4.1).
// With markers, one stands at every 512th byte of the stream, inside FPDUs too (RFC 5044 4.3).
const (
	lengthSize     = 2
	crcSize        = 4
	markerSize     = 4
	markerInterval = 512
)

// The bounds of MULPDU (RFC 5044 3). A received ULPDU may have any length.
const (
	MinULPDU = 128
	MaxULPDU = 64768
)

// Format is how one direction of a connection frames its FPDUs.
type Format struct {
	CRC     bool
	Markers bool
}

// MULPDU is the largest ULPDU whose FPDU fits a TCP segment of mss bytes (RFC 5044 4.5).
func (f Format) MULPDU(mss int) int {
	overhead := lengthSize + crcSize + mss%4
	if f.Markers {
		overhead += markerSize * ((mss + markerInterval - 1) / markerInterval)
	}
	return min(max(mss-overhead, MinULPDU), MaxULPDU)
}

// WireSize is the size of the FPDU, markers included, that starts at a stream offset and holds
// a ULPDU of the given length.
func (f Format) WireSize(offset uint64, length int) int {
	size := lengthSize + length + padding(length) + crcSize
	if first := toMarker(offset); f.Markers && size > first {
		size += markerSize * (1 + (size-first-1)/(markerInterval-markerSize))
	}
	return size
}

func padding(length int) int { return -(lengthSize + length) & 3 }

// toMarker is the distance from a stream offset to the first marker at or after it.
func toMarker(offset uint64) int { return int(-offset % markerInterval) }

// lengthAt is where the length field lies in an FPDU: behind the marker, if one opens it.
func (f Format) lengthAt(offset uint64) int {
	if f.Markers && toMarker(offset) == 0 {
		return markerSize
	}
	return 0
}

// checksum extends a CRC32c. The result goes on the wire low byte first, as in iSCSI.
func checksum(crc uint32, b []byte) uint32 { return crc32c.Update(crc, b) }
