package mpa

import (
	"encoding/binary"
	"slices"

	"github.com/iwarp/iwarp/internal/crc32c"
)

// Encoder frames the segments of one direction.
type Encoder struct {
	Format
	// Offset counts the bytes that have followed the start-up frame.
	Offset uint64
}

// minFused is the size from which it pays to copy and checksum in one pass.
const minFused = 1 << 10

// Append adds to dst the FPDU whose ULPDU is header followed by payload, at most 65535 bytes.
// The CRC is taken from the copy, so it holds even if the payload changes meanwhile.
func (e *Encoder) Append(dst, header []byte, payload ...[]byte) []byte {
	start, length := len(dst), len(header)+totalSize(payload)
	dst = append(binary.BigEndian.AppendUint16(dst, uint16(length)), header...)
	var crc uint32
	summed := start // the bytes before are in crc
	for _, piece := range payload {
		if len(piece) < minFused || !e.CRC || e.Markers {
			dst = append(dst, piece...)
			continue
		}
		at := len(dst)
		dst = slices.Grow(dst, len(piece))[:at+len(piece)]
		crc, summed = crc32c.Copy(checksum(crc, dst[summed:at]), dst[at:], piece), len(dst)
	}
	dst = binary.LittleEndian.AppendUint32(appendPadding(dst, length), 0)
	if e.Markers {
		dst = e.insertMarkers(dst, start, e.WireSize(e.Offset, length))
	}
	if end := len(dst) - crcSize; e.CRC {
		binary.LittleEndian.PutUint32(dst[end:], checksum(crc, dst[summed:end]))
	}
	e.Offset += uint64(len(dst) - start)
	return dst
}

// insertMarkers spreads the FPDU at dst[start:] out to wireSize, from its last marker back.
func (e *Encoder) insertMarkers(dst []byte, start, wireSize int) []byte {
	markers := (wireSize - (len(dst) - start)) / markerSize
	dst = append(dst, make([]byte, markers*markerSize)...)
	fpdu, end := dst[start:], wireSize
	for i := markers - 1; i >= 0; i-- {
		at := toMarker(e.Offset) + i*markerInterval
		copy(fpdu[at+markerSize:end], fpdu[at-i*markerSize:])
		binary.BigEndian.PutUint32(fpdu[at:], uint32(e.markerPointer(e.Offset, at)))
		end = at
	}
	return dst
}

// markerPointer is the value of the marker at position at of an FPDU: the distance back to the
// length field, or 0 if the marker opens the FPDU (RFC 5044 4.3).
func (f Format) markerPointer(offset uint64, at int) uint16 {
	return uint16(max(0, at-f.lengthAt(offset)))
}

// appendAround adds to dst only what stands before and after the payload, which belongs at
// dst[gap]. It serves a format without markers.
func (e *Encoder) appendAround(dst, header []byte, payload [][]byte) (extended []byte, gap int) {
	start, length := len(dst), len(header)+totalSize(payload)
	dst = append(binary.BigEndian.AppendUint16(dst, uint16(length)), header...)
	gap = len(dst)
	dst = appendPadding(dst, length)
	var crc uint32
	if e.CRC {
		crc = checksum(0, dst[start:gap])
		for _, piece := range payload {
			crc = checksum(crc, piece)
		}
		crc = checksum(crc, dst[gap:])
	}
	e.Offset += uint64(e.WireSize(e.Offset, length))
	return binary.LittleEndian.AppendUint32(dst, crc), gap
}

func appendPadding(dst []byte, length int) []byte {
	for range padding(length) {
		dst = append(dst, 0)
	}
	return dst
}

func totalSize(pieces [][]byte) (size int) {
	for _, piece := range pieces {
		size += len(piece)
	}
	return size
}
