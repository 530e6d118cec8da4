package verbs

import (
	"unsafe"

	"github.com/iwarp/iwarp/ddp"
)

// SGE is one element of a scatter or gather list.
type SGE struct {
	// Buf is a slice of the bytes that MR registered.
	Buf []byte
	// MR may be nil in an inline request, or if Buf is empty.
	MR *MR
}

// checkList checks that the RNIC may use a list's memory, and returns its size.
func (pd *PD) checkList(list []SGE, need Access, inline bool) (uint32, error) {
	var length int64
	for i := range list {
		sge := &list[i]
		length += int64(len(sge.Buf))
		if inline || len(sge.Buf) == 0 || sge.MR == UnusableMR {
			continue
		}
		if sge.MR == nil {
			return 0, invalid("list element %d has no MR", i)
		}
		region := sge.MR.region.Load()
		switch _, inside := offsetIn(region, sge.Buf); {
		case sge.MR.pd != pd:
			return 0, invalid("the MR of list element %d belongs to another PD", i)
		case region.Revoked():
			return 0, invalid("the MR of list element %d was deregistered or invalidated", i)
		case !inside:
			return 0, invalid("list element %d is not a slice of its MR's bytes", i)
		case region.Access&need != need:
			return 0, invalid("the MR of list element %d lacks AccessLocalWrite", i)
		}
	}
	if limit := pd.device.limits.MaxMessage; length > limit {
		if limit < defaultLimits.MaxMessage {
			return 0, invalid("the list has %d bytes, but %v allows at most %d", length, pd.device.Profile(), limit)
		}
		return 0, invalid("the list has %d bytes, but a message has at most %d", length, limit)
	}
	return uint32(length), nil
}

func addList(b *ddp.Buffer, list []SGE) {
	for i := range list {
		if sge := &list[i]; len(sge.Buf) > 0 {
			b.Add(ddp.Span{Region: sge.MR.region.Load(), Bytes: sge.Buf})
		}
	}
}

func addressOf(buf []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(buf))) }

// offsetIn gives the position of buf in the region, or false if it is not all inside.
func offsetIn(region *ddp.Region, buf []byte) (uint64, bool) {
	offset := addressOf(buf) - addressOf(region.Bytes)
	return uint64(offset), len(buf) <= len(region.Bytes) && offset <= uintptr(len(region.Bytes)-len(buf))
}
