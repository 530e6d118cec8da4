package rdmap

import (
	"encoding/binary"
	"fmt"

	"github.com/iwarp/iwarp/ddp"
)

// The sizes of RFC 7306's messages, and of the word that an atomic operation works on.
const (
	AtomicRequestSize = 52
	// AtomicResponseSize is that of figure 6; the 32 in section 4 agrees with nothing else.
	AtomicResponseSize = 12
	AtomicSize         = 8
	ImmediateSize      = 8
)

// AtomicOp is the operation of an [AtomicRequest].
type AtomicOp uint8

// The atomic operations of RFC 7306 5.2.1.
const (
	FetchAdd AtomicOp = 0
	CmpSwap  AtomicOp = 2

	atomicOpMask = 0x0f
)

// Defined reports whether the operation is assigned.
func (o AtomicOp) Defined() bool { return o == FetchAdd || o == CmpSwap }

// String gives the operation's name in the RFC.
func (o AtomicOp) String() string {
	switch o {
	case FetchAdd:
		return "FetchAdd"
	case CmpSwap:
		return "CmpSwap"
	default:
		return fmt.Sprintf("atomic operation %d", uint8(o))
	}
}

// AtomicRequest is the body of an Atomic Request message (RFC 7306 5.2.1).
type AtomicRequest struct {
	Op AtomicOp
	// ID comes back in the response.
	ID     uint32
	STag   ddp.STag
	Offset uint64
	// Data is what to add or swap in. In a FetchAdd, Mask has the top bit of each field that is
	// added on its own; in a CmpSwap, it has the bits to swap.
	Data, Mask uint64
	// A CmpSwap swaps if the word equals Compare in the bits of CompareMask.
	Compare, CompareMask uint64
}

// Parse decodes the request that opens b, ignoring reserved bits. It returns false if b is too short.
func (r *AtomicRequest) Parse(b []byte) bool {
	if len(b) < AtomicRequestSize {
		return false
	}
	*r = AtomicRequest{
		Op:          AtomicOp(b[3] & atomicOpMask),
		ID:          binary.BigEndian.Uint32(b[4:]),
		STag:        ddp.STag(binary.BigEndian.Uint32(b[8:])),
		Offset:      binary.BigEndian.Uint64(b[12:]),
		Data:        binary.BigEndian.Uint64(b[20:]),
		Mask:        binary.BigEndian.Uint64(b[28:]),
		Compare:     binary.BigEndian.Uint64(b[36:]),
		CompareMask: binary.BigEndian.Uint64(b[44:]),
	}
	return true
}

// Append encodes the request onto b.
func (r *AtomicRequest) Append(b []byte) []byte {
	for _, word := range [...]uint32{uint32(r.Op & atomicOpMask), r.ID, uint32(r.STag)} {
		b = binary.BigEndian.AppendUint32(b, word)
	}
	for _, word := range [...]uint64{r.Offset, r.Data, r.Mask, r.Compare, r.CompareMask} {
		b = binary.BigEndian.AppendUint64(b, word)
	}
	return b
}

// Apply gives the value that the request leaves in a word (RFC 7306 5.1).
func (r *AtomicRequest) Apply(original uint64) uint64 {
	switch {
	case r.Op == FetchAdd:
		// With each field's top bit left out of the sum, no carry leaves the field.
		return (original&^r.Mask + r.Data&^r.Mask) ^ (original^r.Data)&r.Mask
	case (original^r.Compare)&r.CompareMask == 0:
		return original&^r.Mask | r.Data&r.Mask
	default:
		return original
	}
}

// AtomicResponse is the body of an Atomic Response message (RFC 7306 5.2.2).
type AtomicResponse struct {
	// ID is the request's.
	ID uint32
	// Original is the word as it was before the operation.
	Original uint64
}

// Parse decodes the response that opens b, and returns false if b is too short.
func (r *AtomicResponse) Parse(b []byte) bool {
	if len(b) < AtomicResponseSize {
		return false
	}
	*r = AtomicResponse{ID: binary.BigEndian.Uint32(b), Original: binary.BigEndian.Uint64(b[4:])}
	return true
}

// Append encodes the response onto b.
func (r *AtomicResponse) Append(b []byte) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(b, r.ID), r.Original)
}
