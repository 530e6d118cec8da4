package verbs

import (
	"fmt"

	"github.com/iwarp/iwarp/ddp"
)

// PD is a protection domain. The peer of any of its QPs can reach all of its regions that grant
// remote access, so give each peer that is not trusted a PD of its own.
type PD struct {
	device *Device
	domain ddp.Domain

	closed         bool
	mrs, mws, srqs int
}

// AllocPD makes a protection domain.
func (d *Device) AllocPD() (*PD, error) {
	if err := d.adopt(&d.pds); err != nil {
		return nil, err
	}
	pd := &PD{device: d, domain: ddp.Domain{Table: &d.stags}}
	d.options.Auditor.opened(pd, kindPD)
	return pd, nil
}

// Device is the device that the PD belongs to.
func (pd *PD) Device() *Device { return pd.device }

// checkOpen needs the device's lock.
func (pd *PD) checkOpen() error {
	if pd.closed {
		return fmt.Errorf("the PD is %w", ErrClosed)
	}
	return nil
}

// Close frees a PD that has no QP, MR, MW or SRQ left.
func (pd *PD) Close() error {
	pd.device.mu.Lock()
	defer pd.device.mu.Unlock()
	err := inUse("PD", child{int(pd.domain.Streams.Load()), "QP"}, child{pd.mrs, "MR"}, child{pd.mws, "MW"}, child{pd.srqs, "SRQ"})
	if err == nil && !pd.closed {
		pd.closed = true
		pd.device.pds--
		pd.device.options.Auditor.closed(pd)
	}
	return err
}
