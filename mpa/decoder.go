package mpa

import (
	"encoding/binary"

	"github.com/iwarp/iwarp/rule"
)

// Decoder finds and verifies the FPDUs of one direction.
type Decoder struct {
	Format
	// Offset counts the bytes that have followed the start-up frame.
	Offset uint64
}

// Measure gives the size of the FPDU at the start of b, or 0 if b holds only a part of it.
func (d *Decoder) Measure(b []byte) int {
	if size := d.WireSize(d.Offset, d.length(b)); size <= len(b) {
		return size
	}
	return 0
}

// length reads the length field. If that is not all there it gives 0, whose FPDU b cannot hold either.
func (d *Decoder) length(b []byte) int {
	if at := d.lengthAt(d.Offset); len(b) >= at+lengthSize {
		return int(binary.BigEndian.Uint16(b[at:]))
	}
	return 0
}

// Next decodes the FPDU at the start of b and returns its size, or 0 if b holds only a part of
// it. The ULPDU shares b, in which markers are overwritten. An FPDU that fails verification is
// consumed too, and its ULPDU comes back with the error, unfit for placement.
func (d *Decoder) Next(b []byte) (ulpdu []byte, size int, err error) {
	length := d.length(b)
	if size = d.WireSize(d.Offset, length); len(b) < size {
		return nil, 0, nil
	}
	// RFC 5044 4.4: the CRC covers padding and markers as they were sent.
	if end := size - crcSize; d.CRC {
		if got, want := binary.LittleEndian.Uint32(b[end:]), checksum(0, b[:end]); got != want {
			err = rule.CRC.Errorf("peer's FPDU at stream offset %d has CRC %#08x, but its bytes give %#08x",
				d.Offset, got, want)
		}
	}
	if d.Markers {
		if markerErr := d.removeMarkers(b[:size]); err == nil {
			err = markerErr
		}
	}
	d.Offset += uint64(size)
	return b[lengthSize : lengthSize+length], size, err
}

func (d *Decoder) removeMarkers(fpdu []byte) (err error) {
	kept := toMarker(d.Offset)
	for at := kept; at < len(fpdu); at += markerInterval {
		// RFC 5044 4.2: the reserved half and the pointer's two low bits are ignored.
		got, want := binary.BigEndian.Uint16(fpdu[at+2:])&^3, d.markerPointer(d.Offset, at)
		if got != want && err == nil {
			err = rule.MarkerPointer.Errorf("peer's marker at stream offset %d points %d bytes back, but should point %d",
				d.Offset+uint64(at), got, want)
		}
		kept += copy(fpdu[kept:], fpdu[at+markerSize:min(at+markerInterval, len(fpdu))])
	}
	return err
}
