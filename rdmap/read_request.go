package rdmap

import (
	"encoding/binary"

	"github.com/iwarp/iwarp/ddp"
)

// ReadRequestSize is the size of an encoded [ReadRequest].
const ReadRequestSize = 28

// ReadRequest is the body of a Read Request message (RFC 5040 4.4).
type ReadRequest struct {
	SinkSTag     ddp.STag
	SinkOffset   uint64
	Size         uint32
	SourceSTag   ddp.STag
	SourceOffset uint64
}

// Parse decodes the request that opens b, and returns false if b is too short.
func (r *ReadRequest) Parse(b []byte) bool {
	if len(b) < ReadRequestSize {
		return false
	}
	*r = ReadRequest{
		SinkSTag:     ddp.STag(binary.BigEndian.Uint32(b)),
		SinkOffset:   binary.BigEndian.Uint64(b[4:]),
		Size:         binary.BigEndian.Uint32(b[12:]),
		SourceSTag:   ddp.STag(binary.BigEndian.Uint32(b[16:])),
		SourceOffset: binary.BigEndian.Uint64(b[20:]),
	}
	return true
}

// Append encodes the request onto b.
func (r *ReadRequest) Append(b []byte) []byte {
	b = binary.BigEndian.AppendUint32(b, uint32(r.SinkSTag))
	b = binary.BigEndian.AppendUint64(b, r.SinkOffset)
	b = binary.BigEndian.AppendUint32(b, r.Size)
	b = binary.BigEndian.AppendUint32(b, uint32(r.SourceSTag))
	return binary.BigEndian.AppendUint64(b, r.SourceOffset)
}

// remainder is the request for its last left bytes.
func (r ReadRequest) remainder(left uint32) ReadRequest {
	done := uint64(r.Size - left)
	r.SinkOffset, r.SourceOffset, r.Size = r.SinkOffset+done, r.SourceOffset+done, left
	return r
}
