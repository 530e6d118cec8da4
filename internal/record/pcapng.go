package record

import (
	"encoding/binary"
	"time"
)

const (
	blockSection   = 0x0a0d0d0a
	blockInterface = 1
	blockPacket    = 6

	byteOrderMagic = 0x1a2b3c4d
	linkRawIP      = 101
	snapLength     = 1 << 18

	optionComment  = 1
	optionSoftware = 4

	// packetHeaderSize reaches from the start of a packet's block to the packet.
	packetHeaderSize = 28
)

var little = binary.LittleEndian

// fileHeader opens a section with one interface, whose timestamps count microseconds.
var fileHeader = func() []byte {
	b := beginBlock(nil, blockSection)
	b = little.AppendUint32(b, byteOrderMagic)
	b = little.AppendUint16(little.AppendUint16(b, 1), 0) // version 1.0
	b = little.AppendUint64(b, 1<<64-1)                   // of unknown length
	b = appendOption(b, optionSoftware, "iwarp")
	b = appendOption(b, optionComment, "Recorded above the transport: the IP, TCP and SCTP headers are made up.")
	b = endBlock(appendOption(b, 0, ""), 0)

	start := len(b)
	b = little.AppendUint32(beginBlock(b, blockInterface), linkRawIP)
	return endBlock(little.AppendUint32(b, snapLength), start)
}()

func beginBlock(b []byte, kind uint32) []byte {
	return little.AppendUint32(little.AppendUint32(b, kind), 0)
}

// endBlock finishes the block at b[start:], which has its length at both ends.
func endBlock(b []byte, start int) []byte {
	b = pad(b, start)
	length := uint32(len(b) - start + 4)
	little.PutUint32(b[start+4:], length)
	return little.AppendUint32(b, length)
}

// pad brings b[start:] to a multiple of four bytes.
func pad(b []byte, start int) []byte { return append(b, make([]byte, (start-len(b))&3)...) }

func appendOption(b []byte, code uint16, value string) []byte {
	b = little.AppendUint16(little.AppendUint16(b, code), uint16(len(value)))
	return pad(append(b, value...), 0)
}

// appendPacket adds a block with the packet that fill appends.
func appendPacket(b []byte, at time.Time, fill func([]byte) []byte) []byte {
	start, micros := len(b), uint64(at.UnixMicro())
	b = little.AppendUint32(beginBlock(b, blockPacket), 0) // the interface
	b = little.AppendUint32(little.AppendUint32(b, uint32(micros>>32)), uint32(micros))
	b = fill(little.AppendUint64(b, 0))
	size := uint32(len(b) - start - packetHeaderSize)
	little.PutUint32(b[start+packetHeaderSize-8:], size) // as captured
	little.PutUint32(b[start+packetHeaderSize-4:], size) // as sent
	return endBlock(b, start)
}
