package verbs

import (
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
}

// unbound is the region of a tag that names no memory yet.
func unbound() *ddp.Region {
	r := &ddp.Region{}
	r.Revoke()
	return r
}

func (t *tag) open(pd *PD, count *int, region *ddp.Region) error {
	pd.device.mu.Lock()
	defer pd.device.mu.Unlock()
	if err := pd.checkOpen(); err != nil {
		return err
	}
	region.Domain = &pd.domain
	if err := pd.device.stags.Add(region); err != nil {
		return err
	}
	t.pd, t.installed = pd, region
	t.region.Store(region)
	*count++
	return nil
}

func (t *tag) remote() RemoteBuffer {
	region := t.region.Load()
	return RemoteBuffer{region.STag, region.Base}
}

func (t *tag) close(count *int) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.installed == nil {
		return nil
	}
	if err := inUse("MR", child{t.installed.Windows(), "bound MW"}); err != nil {
		return err
	}
	device := t.pd.device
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
