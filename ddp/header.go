// Package ddp is Direct Data Placement (RFC 5041): it cuts messages into segments that each say
// where their bytes belong, and places the segments that arrive.
//
// Tagged messages go to a [Region] that an STag names; untagged ones go to the next [Buffer] of
// a [Queue]. A [Sender] and a [Receiver] run one stream over any llp.Stream.
package ddp

import (
	"encoding/binary"
	"encoding/hex"
)

const (
	// Version is the DDP version of RFC 5041.
	Version = 1
	// TaggedHeaderSize is the size of a tagged segment's header (RFC 5041 4.2).
	TaggedHeaderSize = 14
	// UntaggedHeaderSize is the size of an untagged segment's header (RFC 5041 4.3).
	UntaggedHeaderSize = 18

	flagTagged  = 0x80
	flagLast    = 0x40
	versionMask = 0x03
)

// STag is a steering tag: the name of a region on the wire.
type STag uint32

// String gives the STag in hexadecimal.
func (s STag) String() string {
	return "0x" + hex.EncodeToString(binary.BigEndian.AppendUint32(nil, uint32(s)))
}

// Header is the header of a segment of either kind.
type Header struct {
	Tagged  bool
	Last    bool
	Version uint8
	// ULP is the first byte that DDP carries for the layer above.
	ULP uint8
	// STag names the region of a tagged segment.
	STag STag
	// Offset is the tagged offset (TO), or the 32-bit message offset (MO) if untagged.
	Offset uint64

	// The rest is for untagged segments: four more bytes for the layer above, the queue number
	// and the message sequence number.
	ULPWord uint32
	Queue   uint32
	MSN     uint32
}

// Size is the size of the encoded header.
func (h *Header) Size() int {
	if h.Tagged {
		return TaggedHeaderSize
	}
	return UntaggedHeaderSize
}

// Parse decodes the header that opens segment, ignoring reserved bits. It returns false if the
// segment is too short for one.
func (h *Header) Parse(segment []byte) bool {
	if len(segment) < TaggedHeaderSize {
		return false
	}
	control := segment[0]
	*h = Header{
		Tagged:  control&flagTagged != 0,
		Last:    control&flagLast != 0,
		Version: control & versionMask,
		ULP:     segment[1],
	}
	if h.Tagged {
		h.STag = STag(binary.BigEndian.Uint32(segment[2:]))
		h.Offset = binary.BigEndian.Uint64(segment[6:])
		return true
	}
	if len(segment) < UntaggedHeaderSize {
		return false
	}
	h.ULPWord = binary.BigEndian.Uint32(segment[2:])
	h.Queue = binary.BigEndian.Uint32(segment[6:])
	h.MSN = binary.BigEndian.Uint32(segment[10:])
	h.Offset = uint64(binary.BigEndian.Uint32(segment[14:]))
	return true
}

// Append encodes the header onto b.
func (h *Header) Append(b []byte) []byte {
	control := h.Version & versionMask
	if h.Last {
		control |= flagLast
	}
	if h.Tagged {
		b = binary.BigEndian.AppendUint32(append(b, control|flagTagged, h.ULP), uint32(h.STag))
		return binary.BigEndian.AppendUint64(b, h.Offset)
	}
	b = binary.BigEndian.AppendUint32(append(b, control, h.ULP), h.ULPWord)
	b = binary.BigEndian.AppendUint32(b, h.Queue)
	b = binary.BigEndian.AppendUint32(b, h.MSN)
	return binary.BigEndian.AppendUint32(b, uint32(h.Offset))
}
