package verbs

import (
	"bytes"
	"crypto/rand"
	"io"
	"sync"
	"sync/atomic"

	"github.com/iwarp/iwarp/ddp"
)

// tag is a place in the device's table of STags. A region in it never changes: each bind or
// fast registration brings a new one, under a new key.
type tag struct {
	pd *PD
	// region is the one that was posted last, which later requests and the peer are to use.
	region atomic.Pointer[ddp.Region]

	mu        sync.Mutex
	installed *ddp.Region // in the table; nil once closed
	retired   []byte      // the latest keys, oldest first
}

// keyQuarantine is how many binds pass before a key can come again, so that a stale STag stays so.
const keyQuarantine = 128

// unbound is the region of a tag that names no memory yet.
func unbound() *ddp.Region {
	r := &ddp.Region{}
	r.Revoke()
	return r
}

func (t *tag) open(object io.Closer, kind objectKind, pd *PD, count *int, region *ddp.Region) error {
	pd.device.mu.Lock()
	defer pd.device.mu.Unlock()
	if err := pd.checkOpen(); err != nil {
		return err
	}
	region.Domain = &pd.domain
	pd.device.watch(region)
	if err := pd.device.stags.Add(region); err != nil {
		return err
	}
	t.pd, t.installed = pd, region
	t.region.Store(region)
	*count++
	pd.device.options.Auditor.opened(object, kind)
	return nil
}

// nextSTag retires the present key. It gives chosen, or else an STag with a random key.
func (t *tag) nextSTag(chosen STag) STag {
	t.mu.Lock()
	defer t.mu.Unlock()
	present := t.region.Load().STag
	t.retired = append(t.retired[max(0, len(t.retired)+1-keyQuarantine):], present.Key())
	for chosen == 0 {
		var key [1]byte
		_, _ = rand.Read(key[:]) // never fails
		if !bytes.Contains(t.retired, key[:]) {
			chosen = present.WithKey(key[0])
		}
	}
	return chosen
}

func (t *tag) remote() RemoteBuffer {
	region := t.region.Load()
	return RemoteBuffer{region.STag, region.Base}
}

func (t *tag) close(object io.Closer, count *int) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.installed == nil {
		return nil
	}
	if err := inUse("MR", child{t.installed.Windows(), "bound MW"}); err != nil {
		return err
	}
	device := t.pd.device
	device.options.Auditor.closed(object)
	t.region.Load().Revoke()
	device.stags.Remove(t.installed)
	t.installed = nil
	device.mu.Lock()
	defer device.mu.Unlock()
	*count--
	return nil
}

func (t *tag) isClosed() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.installed == nil
}
