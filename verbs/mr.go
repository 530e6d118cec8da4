package verbs

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/engine"
	"github.com/iwarp/iwarp/rdmap"
)

// STag is a steering tag, which libibverbs calls an rkey: a region's name on the wire.
type STag = ddp.STag

// Access is a set of rights to a memory region. Sending from it needs none.
type Access = ddp.Access

const (
	// AccessLocalWrite lets the region take receives and the results of Reads and atomics.
	AccessLocalWrite = ddp.LocalWrite
	// AccessRemoteWrite lets the peer write to the region. It needs AccessLocalWrite.
	AccessRemoteWrite = ddp.RemoteWrite
	// AccessRemoteRead lets the peer read the region.
	AccessRemoteRead = ddp.RemoteRead
	// AccessRemoteAtomic lets the peer use atomics on the region. It needs AccessLocalWrite.
	AccessRemoteAtomic = ddp.RemoteAtomic
	// AccessRemoteInvalidate lets the peer invalidate the region with [OpSendWithInvalidate].
	// No peer may invalidate what other QPs share (RFC 5040 8.1.1): so a fast registration with
	// this right serves only the QP that made it, and any other region needs a PD with one QP.
	AccessRemoteInvalidate = ddp.RemoteInvalidate
	// AccessBindMW lets windows be bound to the region, which then cannot be invalidated.
	AccessBindMW = ddp.BindWindows

	accessChanging = AccessRemoteWrite | AccessRemoteAtomic
	accessRemote   = accessChanging | AccessRemoteRead
	accessAll      = AccessLocalWrite | accessRemote | AccessRemoteInvalidate | AccessBindMW
)

// RemoteBuffer is a place in the peer's memory. The peer tells it to us in a message or in
// private data, in a format of the application's choosing.
type RemoteBuffer struct {
	STag   STag
	Offset uint64
}

// At is the place offset bytes further on.
func (r RemoteBuffer) At(offset int) RemoteBuffer {
	return RemoteBuffer{r.STag, r.Offset + uint64(offset)}
}

// MR is a memory region: bytes that the RNIC may use.
type MR struct {
	tag
	fast bool // it is from AllocMR
	spin engine.Spin
}

// RegisterMR registers buf. Its tagged offsets start at 0, so no address goes on the wire.
func (pd *PD) RegisterMR(buf []byte, access Access) (*MR, error) {
	return pd.RegisterMRAt(buf, 0, access)
}

// RegisterMRAt registers buf with tagged offsets that start at base.
func (pd *PD) RegisterMRAt(buf []byte, base uint64, access Access) (*MR, error) {
	if err := checkRegion(buf, base, access); err != nil {
		return nil, err
	}
	mr := new(MR)
	if err := mr.open(mr, kindMR, pd, &pd.mrs, &ddp.Region{Access: access, Base: base, Bytes: slices.Clip(buf)}); err != nil {
		return nil, err
	}
	return mr, nil
}

// AllocMR makes a region without memory. [OpFastRegister] gives it some, and can do so again
// after each invalidation.
func (pd *PD) AllocMR() (*MR, error) {
	mr := &MR{fast: true}
	if err := mr.open(mr, kindMR, pd, &pd.mrs, unbound()); err != nil {
		return nil, err
	}
	return mr, nil
}

func checkRegion(buf []byte, base uint64, access Access) error {
	switch {
	case access&^accessAll != 0:
		return invalid("access %#x has unknown bits", uint8(access))
	case access&accessChanging != 0 && access&AccessLocalWrite == 0:
		return invalid("AccessRemoteWrite and AccessRemoteAtomic need AccessLocalWrite too")
	case access&AccessBindMW != 0 && access&AccessRemoteInvalidate != 0:
		return invalid("a region with AccessBindMW cannot be invalidated, so it cannot have AccessRemoteInvalidate")
	case len(buf) == 0:
		return nil
	case base+uint64(len(buf)-1) < base:
		return invalid("%d bytes from offset %d wrap around 2^64", len(buf), base)
	case access&AccessRemoteAtomic != 0 && (uint64(addressOf(buf))-base)%rdmap.AtomicSize != 0:
		return invalid("for AccessRemoteAtomic, the memory's address and its first offset, %d, must be equal modulo %d",
			base, rdmap.AtomicSize)
	}
	return nil
}

// Bytes is the registered memory.
func (mr *MR) Bytes() []byte { return mr.region.Load().Bytes }

// STag is the region's steering tag. Posting a fast registration changes it.
func (mr *MR) STag() STag { return mr.region.Load().STag }

// Remote is the region's first byte as the peer names it.
func (mr *MR) Remote() RemoteBuffer { return mr.remote() }

// SGE is the whole region as a list element.
func (mr *MR) SGE() SGE { return SGE{mr.Bytes(), mr} }

// Slice is Bytes()[from:to] as a list element. Like a slice expression, it panics out of range.
func (mr *MR) Slice(from, to int) SGE { return SGE{mr.Bytes()[from:to], mr} }

// LoadByte reads Bytes()[index] while a Write may be changing it. A Write's last byte lands
// last: once that shows its new value here, the bytes before it can be read as usual. A loop
// of calls moves the connections' bytes, or lets the RNIC have the processor, now and then.
func (mr *MR) LoadByte(index int) byte {
	mr.spin.Watch(&mr.pd.device.engine)
	b := mr.region.Load().LoadByte(index)
	if a := mr.pd.device.options.Auditor; a != nil {
		a.answered()
	}
	return b
}

// Close deregisters a region that has no window bound. Once it returns, the RNIC neither reads
// nor writes the memory; a posted request that still needs it fails, and its QP with it.
func (mr *MR) Close() error { return mr.close(mr, &mr.pd.mrs) }

// Reregister gives a region without windows another PD, memory or rights, under the same STag.
// It ends the old registration as Close would. No other call may use the MR meanwhile.
func (mr *MR) Reregister(pd *PD, buf []byte, base uint64, access Access) error {
	mr.mu.Lock()
	defer mr.mu.Unlock()
	device, old := mr.pd.device, mr.installed
	switch {
	case old == nil:
		return fmt.Errorf("the MR is %w", ErrClosed)
	case mr.fast || pd.device != device:
		return invalid("only an MR from RegisterMR can be registered again, and only on its own device")
	}
	device.mu.Lock()
	defer device.mu.Unlock()
	if err := cmp.Or(checkRegion(buf, base, access), pd.checkOpen(), inUse("MR", child{old.Windows(), "bound MW"})); err != nil {
		return err
	}
	region := &ddp.Region{STag: old.STag, Domain: &pd.domain, Access: access, Base: base, Bytes: slices.Clip(buf)}
	device.watch(region)
	old.Revoke()
	device.stags.Replace(region)
	mr.pd.mrs--
	pd.mrs++
	mr.pd, mr.installed = pd, region
	mr.region.Store(region)
	return nil
}
