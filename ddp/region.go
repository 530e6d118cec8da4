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
	RemoteAtomic
	// BindWindows lets other regions be windows on this one.
	BindWindows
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
	// Stream is the only one that may use the STag, or nil for all of the domain's.
	Stream *Scope
	// Foreign is set for memory that its owner may unmap while the region is valid.
	Foreign bool
	// Placing, if set, is told of bytes that are about to be changed. unasked means by a Write or
	// an atomic operation, for which nothing was posted.
	Placing func(bytes []byte, unasked bool)

	pins    atomic.Int32 // negative while pending, and once revoked
	parent  *Region      // of a window
	windows atomic.Int32 // not yet revoked
}

// The flags of pins. Either comes with the sign bit.
const (
	unusable = -1 << 31
	revoked  = unusable | 1<<30
	pending  = unusable | 1<<29
	pinCount = 1<<29 - 1
)

// Prepare makes a new region unusable until Activate. parent is nil unless it is a window.
func (r *Region) Prepare(parent *Region) {
	r.pins.Store(pending)
	if r.parent = parent; parent != nil {
		parent.windows.Add(1)
	}
}

// Activate makes a prepared region valid, unless it has been revoked meanwhile.
func (r *Region) Activate() bool { return r.pins.CompareAndSwap(pending, 0) }

// IsWindow reports whether the region is a window on another.
func (r *Region) IsWindow() bool { return r.parent != nil }

// Windows counts the windows on the region that have not been revoked.
func (r *Region) Windows() int { return int(r.windows.Load()) }

// root is the region that owns the memory.
func (r *Region) root() *Region {
	if r.parent != nil {
		return r.parent
	}
	return r
}

// Announce precedes the Pin for a change to bytes. A nil region is private memory.
func (r *Region) Announce(bytes []byte, unasked bool) {
	if r != nil && r.Placing != nil {
		r.Placing(bytes, unasked)
	}
}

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

// Valid reports whether the region can be used now.
func (r *Region) Valid() bool { return r.pins.Load() >= 0 }

// Revoked reports whether the region can never be used again.
func (r *Region) Revoked() bool { return r.pins.Load()&revoked == revoked }

// Revoke invalidates the region, and reports whether this call was the first to. Once it
// returns, no byte enters or leaves the memory (RFC 5041 8.3.1).
func (r *Region) Revoke() bool {
	first := r.pins.Or(revoked)&revoked != revoked
	for r.pins.Load()&pinCount != 0 {
		runtime.Gosched()
	}
	if first && r.parent != nil {
		r.parent.windows.Add(-1)
	}
	return first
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
func (r *Region) fence() { r.root().pins.Add(0) }

//go:norace
//go:noinline
func storeByte(p *byte, b byte) { *p = b }

//go:norace
//go:noinline
func loadByte(p *byte) byte { return *p }
