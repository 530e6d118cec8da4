package capture

import (
	"encoding/binary"

	"github.com/iwarp/iwarp/internal/ring"
)

// The types of pcapng's blocks.
const (
	blockSection        = 0x0a0d0d0a
	blockPacket         = 2
	blockSimplePacket   = 3
	blockEnhancedPacket = 6
	blockJournal        = 9
	blockSysdig         = 0x204
	blockSysdig2        = 0x216
	blockSysdig2Large   = 0x221
	blockCustom         = 0xbad
	blockCustomNoCopy   = 0x40000bad

	byteOrderMagic = 0x1a2b3c4d
	// smallestBlock holds a type, a length, and a section's magic or the length again.
	smallestBlock = 12
)

// records watches a file go by for the pcapng blocks that Wireshark numbers as frames although
// they hold no packet. gopacket skips them without a word.
type records struct {
	// order is nil until the first section starts, and off is set for a file of another format.
	order binary.ByteOrder
	off   bool

	head   [smallestBlock]byte
	filled int
	skip   int64

	// ahead has, for each such block that the reader has not reached, the packets before it.
	ahead            ring.Ring[int]
	packets, reached int
}

func (r *records) watch(b []byte) {
	for !r.off && int64(len(b)) > r.skip {
		b = b[r.skip:]
		n := copy(r.head[r.filled:], b)
		if b, r.skip, r.filled = b[n:], 0, r.filled+n; r.filled == len(r.head) {
			r.block()
		}
	}
	r.skip -= int64(len(b))
}

func (r *records) block() {
	if binary.BigEndian.Uint32(r.head[:]) == blockSection {
		if r.order = binary.LittleEndian; binary.BigEndian.Uint32(r.head[8:]) == byteOrderMagic {
			r.order = binary.BigEndian
		}
	}
	if r.off = r.order == nil; r.off {
		return
	}
	switch r.order.Uint32(r.head[:]) {
	case blockPacket, blockSimplePacket, blockEnhancedPacket:
		r.packets++
	case blockJournal, blockSysdig, blockSysdig2, blockSysdig2Large, blockCustom, blockCustomNoCopy:
		*r.ahead.Push() = r.packets
	}
	r.filled, r.skip = 0, max(0, int64(r.order.Uint32(r.head[4:]))-smallestBlock)
}

// frameAfter gives the frame number of the packet that follows so many others.
func (r *records) frameAfter(packets int) int {
	for r.ahead.Len() > 0 && *r.ahead.Front() <= packets {
		r.ahead.Pop()
		r.reached++
	}
	return packets + r.reached + 1
}
