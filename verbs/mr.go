package verbs

import (
	"fmt"
	"unsafe"

	"github.com/iwarp/iwarp/ddp"
)

// STag is a steering tag, which libibverbs calls an rkey: a region's name on the wire.
type STag = ddp.STag

// Access is a set of rights to a memory region. Sending from it needs none.
type Access = ddp.Access

const (
	// AccessLocalWrite lets the region take receives and the results of Reads.
	AccessLocalWrite = ddp.LocalWrite
	// AccessRemoteWrite lets the peer write to the region. It needs AccessLocalWrite.
	AccessRemoteWrite = ddp.RemoteWrite
	// AccessRemoteRead lets the peer read the region.
	AccessRemoteRead = ddp.RemoteRead
	// AccessRemoteInvalidate lets the peer invalidate the region with [OpSendWithInvalidate],
	// while the PD has only one QP.
	AccessRemoteInvalidate = ddp.RemoteInvalidate

	accessAll = AccessLocalWrite | AccessRemoteWrite | AccessRemoteRead | AccessRemoteInvalidate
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

// SGE is one element of a scatter or gather list.
type SGE struct {
	// Buf is a slice of the bytes that MR registered.
	Buf []byte
	// MR may be nil in an inline request, or if Buf is empty.
	MR *MR
}

// MR is a memory region: bytes that the RNIC may use.
type MR struct {
	pd     *PD
	region *ddp.Region
	closed bool
}

// RegisterMR registers buf. Its tagged offsets start at 0, so no address goes on the wire.
func (pd *PD) RegisterMR(buf []byte, access Access) (*MR, error) {
	switch {
	case access&^accessAll != 0:
		return nil, invalid("access %#x has unknown bits", uint8(access))
	case access&AccessRemoteWrite != 0 && access&AccessLocalWrite == 0:
		return nil, invalid("AccessRemoteWrite needs AccessLocalWrite too")
	}
	pd.device.mu.Lock()
	defer pd.device.mu.Unlock()
	if pd.closed {
		return nil, fmt.Errorf("the PD is %w", ErrClosed)
	}
	region := &ddp.Region{Domain: &pd.domain, Access: access, Bytes: buf[:len(buf):len(buf)]}
	if err := pd.device.stags.Add(region); err != nil {
		return nil, err
	}
	pd.mrs++
	return &MR{pd: pd, region: region}, nil
}

// Bytes is the registered memory.
func (mr *MR) Bytes() []byte { return mr.region.Bytes }

// STag is the region's steering tag.
func (mr *MR) STag() STag { return mr.region.STag }

// Remote is the region's first byte as the peer names it.
func (mr *MR) Remote() RemoteBuffer { return RemoteBuffer{mr.region.STag, mr.region.Base} }

// SGE is the whole region as a list element.
func (mr *MR) SGE() SGE { return SGE{mr.Bytes(), mr} }

// Slice is Bytes()[from:to] as a list element. Like a slice expression, it panics out of range.
func (mr *MR) Slice(from, to int) SGE { return SGE{mr.Bytes()[from:to], mr} }

// LoadByte reads Bytes()[index] while a Write may be changing it. A Write's last byte lands
// last: once that shows its new value here, the bytes before it can be read as usual.
func (mr *MR) LoadByte(index int) byte { return mr.region.LoadByte(index) }

// Close deregisters the region. Once it returns, the RNIC neither reads nor writes the memory;
// a posted request that still needs it fails, and its QP with it.
func (mr *MR) Close() error {
	device := mr.pd.device
	mr.region.Revoke()
	device.mu.Lock()
	defer device.mu.Unlock()
	if !mr.closed {
		mr.closed = true
		mr.pd.mrs--
		device.stags.Remove(mr.region)
	}
	return nil
}

// offsetIn gives the position of buf in the region, or false if it is not all inside.
func offsetIn(region *ddp.Region, buf []byte) (uint64, bool) {
	offset := uintptr(unsafe.Pointer(unsafe.SliceData(buf))) - uintptr(unsafe.Pointer(unsafe.SliceData(region.Bytes)))
	return uint64(offset), len(buf) <= len(region.Bytes) && offset <= uintptr(len(region.Bytes)-len(buf))
}
