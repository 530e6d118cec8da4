package ddp

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"sync"

	"github.com/iwarp/iwarp/internal/ring"
)

const (
	// MaxRegions limits a table, and keeps its STags sparse (RFC 5040 8.1.1).
	MaxRegions = 1 << 20
	// quarantine is how many more STags are released before one can be drawn again.
	quarantine = 1024
	// keyBits is the low part of an STag, which verbs let an application vary.
	keyBits = 8
)

// Key is the part of the STag that changes each time a window or region is bound anew.
func (s STag) Key() uint8 { return uint8(s) }

// WithKey is the STag with another key.
func (s STag) WithKey(key uint8) STag { return s>>keyBits<<keyBits | STag(key) }

// Table holds the STags of one RNIC. It is safe for concurrent use; the zero value is empty.
type Table struct {
	mu       sync.RWMutex
	regions  map[STag]*Region // by the bits above the key; nil while in quarantine
	released ring.Ring[STag]
}

// Add draws an unpredictable STag for the region, never 0.
func (t *Table) Add(r *Region) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.regions)-t.released.Len() >= MaxRegions {
		return fmt.Errorf("the device already has its limit of %d STags", MaxRegions)
	}
	if t.regions == nil {
		t.regions = map[STag]*Region{}
	}
	for {
		var random [4]byte
		_, _ = rand.Read(random[:]) // never fails
		stag := STag(binary.BigEndian.Uint32(random[:]))
		if _, taken := t.regions[stag>>keyBits]; !taken && stag>>keyBits != 0 {
			r.STag, t.regions[stag>>keyBits] = stag, r
			return nil
		}
	}
}

// Remove revokes a region that was added, and releases its STag.
func (t *Table) Remove(r *Region) {
	r.Revoke()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.regions[r.STag>>keyBits] = nil
	*t.released.Push() = r.STag >> keyBits
	if t.released.Len() > quarantine {
		delete(t.regions, *t.released.Front())
		t.released.Pop()
	}
}

// Replace puts r in the place of the region whose STag differs from r's at most in its key.
func (t *Table) Replace(r *Region) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.regions[r.STag>>keyBits] = r
}

// Find gives the region that stag names, even an invalid one, or nil.
func (t *Table) Find(stag STag) *Region {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if r := t.regions[stag>>keyBits]; r != nil && r.STag == stag {
		return r
	}
	return nil
}

// Lookup gives the valid region that stag names, or nil.
func (t *Table) Lookup(stag STag) *Region {
	if r := t.Find(stag); r != nil && r.Valid() {
		return r
	}
	return nil
}
