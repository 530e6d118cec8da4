package ddp

import (
	"runtime"
	"sync/atomic"
)

// Access is what a region lets others do. Its owner can always read it.
type Access uint8

// The rights that a region can grant.
const (
	// LocalWrite lets the region take receives and the results of Reads.
	LocalWrite Access = 1 << iota
	RemoteWrite
	RemoteRead
	// RemoteInvalidate lets the peer revoke the STag, unless other streams share it.
	RemoteInvalidate
)

// Region is a tagged buffer: memory that an STag names. It can be revoked, but its fields do
// not change once it is in a [Table], so whoever holds it need only pin it to know that the
// STag still means the same.
type Region struct {
	STag   STag
	Domain *Domain
	Access Access
	// Base is the tagged offset of Bytes[0].
	Base  uint64
	Bytes []byte

	pins atomic.Int32 // negative once revoked
}

const revoked = -1 << 30

// Pin keeps the region from being revoked until Unpin, or returns false if it already is.
// The holder of a pin must not wait for anything. A nil region is private memory.
func (r *Region) Pin() bool {
	for r != nil {
		pins := r.pins.Load()
		if pins < 0 {
			return false
		}
		if r.pins.CompareAndSwap(pins, pins+1) {
			break
		}
	}
	return true
}

// Unpin ends a successful Pin.
func (r *Region) Unpin() {
	if r != nil {
		r.pins.Add(-1)
	}
}

// Valid reports whether the region has not been revoked.
func (r *Region) Valid() bool { return r.pins.Load() >= 0 }

// Revoke invalidates the region, and reports whether it was valid. Once it returns, no byte
// enters or leaves the memory (RFC 5041 8.3.1).
func (r *Region) Revoke() bool {
	wasValid := r.pins.Or(revoked) >= 0
	for r.pins.Load() != revoked {
		runtime.Gosched()
	}
	return wasValid
}

// placeLast copies the end of a message so that its last byte becomes visible last, because
// applications spin on that byte.
func (r *Region) placeLast(dst, src []byte) {
	last := len(src) - 1
	copy(dst, src[:last])
	r.fence()
	storeByte(&dst[last], src[last])
}

// LoadByte reads a byte that a Write may be changing. If it is the Write's last, and has its
// new value, then the rest of the Write is visible too.
func (r *Region) LoadByte(index int) byte {
	b := loadByte(&r.Bytes[index])
	r.fence()
	return b
}

// Go has no atomic bytes, and an atomic word would touch the neighbours. So the byte moves
// unseen by compiler and race detector, and an atomic operation beside it gives the order.
func (r *Region) fence() { r.pins.Add(0) }

//go:norace
//go:noinline
func storeByte(p *byte, b byte) { *p = b }

//go:norace
//go:noinline
func loadByte(p *byte) byte { return *p }
