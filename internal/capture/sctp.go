package capture

import (
	"encoding/binary"
	"iter"
)

const (
	// SCTPHeaderSize is the size of the header before an SCTP packet's chunks (RFC 9260 3.1).
	SCTPHeaderSize = 12

	chunkHeaderSize = 4
)

// Chunk is one chunk of an SCTP packet (RFC 9260 3.2), or one parameter of a chunk, whose type
// fills both Type and Flags.
type Chunk struct {
	Type, Flags uint8
	// Offset is where Value starts in the bytes that were walked.
	Offset int
	Value  []byte
	// Missing counts the bytes behind Value that the snap length cut off.
	Missing int
}

// Chunks walks the chunks or parameters in b, behind which missing bytes were not recorded. It
// stops at a length that cannot be right.
func Chunks(b []byte, missing int) iter.Seq[Chunk] {
	return func(yield func(Chunk) bool) {
		for at := 0; at+chunkHeaderSize <= len(b); {
			start, end := at+chunkHeaderSize, at+int(binary.BigEndian.Uint16(b[at+2:]))
			if end < start || end > len(b)+missing {
				return
			}
			if !yield(Chunk{b[at], b[at+1], start, b[start:min(end, len(b))], max(0, end-len(b))}) {
				return
			}
			at = (end + 3) &^ 3
		}
	}
}

// looksLikeSCTP tells SCTP in UDP on any port: its chunks fill the datagram exactly. The
// checksum is no help, since it may be offloaded or cut off.
func looksLikeSCTP(b []byte, missing int) bool {
	if len(b) < SCTPHeaderSize {
		return false
	}
	b = b[SCTPHeaderSize:]
	end := 0
	for chunk := range Chunks(b, missing) {
		end = (chunk.Offset + len(chunk.Value) + chunk.Missing + 3) &^ 3
	}
	return end > 0 && (end >= len(b) || missing > 0 && end+chunkHeaderSize > len(b))
}
