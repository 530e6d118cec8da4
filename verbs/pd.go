package verbs

import "github.com/iwarp/iwarp/ddp"

// PD is a protection domain. The peer of any of its QPs can reach all of its regions that grant
// remote access, so give each peer that is not trusted a PD of its own.
type PD struct {
	device *Device
	domain ddp.Domain

	closed bool
	mrs    int
}

// AllocPD makes a protection domain.
func (d *Device) AllocPD() (*PD, error) {
	if err := d.adopt(&d.pds); err != nil {
		return nil, err
	}
	return &PD{device: d, domain: ddp.Domain{Table: &d.stags}}, nil
}

// Device is the device that the PD belongs to.
func (pd *PD) Device() *Device { return pd.device }

// Close frees a PD that has no QP or MR left.
func (pd *PD) Close() error {
	pd.device.mu.Lock()
	defer pd.device.mu.Unlock()
	err := inUse("PD", child{int(pd.domain.Streams.Load()), "QP"}, child{pd.mrs, "MR"})
	if err == nil && !pd.closed {
		pd.closed = true
		pd.device.pds--
	}
	return err
}
