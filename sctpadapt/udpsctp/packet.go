package udpsctp

import (
	"encoding/binary"
	"iter"

	"github.com/iwarp/iwarp/internal/crc32c"
)

// The layout of packets and chunks (RFC 9260 3).
const (
	headerSize      = 12
	chunkHeaderSize = 4
	dataHeaderSize  = 16
	initFixedSize   = 20

	typeData             = 0
	typeInit             = 1
	typeInitAck          = 2
	typeSack             = 3
	typeHeartbeat        = 4
	typeHeartbeatAck     = 5
	typeAbort            = 6
	typeShutdown         = 7
	typeShutdownAck      = 8
	typeError            = 9
	typeCookieEcho       = 10
	typeCookieAck        = 11
	typeShutdownComplete = 14
	// typeSkip, in an unknown type, lets the rest of the packet count.
	typeSkip = 0x80

	flagReflected = 1 // the T bit
	flagEnd       = 1
	flagBegin     = 2
	flagsWhole    = flagBegin | flagEnd
	flagUnordered = 4
	flagImmediate = 8 // RFC 7053

	paramHeartbeat    = 1
	paramCookie       = 7
	paramZeroChecksum = 0x8001 // RFC 9653
	causeUserAbort    = 12
)

var be = binary.BigEndian

// header is a packet's common header, less the checksum.
type header struct {
	source, destination uint16
	tag                 uint32
}

func headerOf(packet []byte) header {
	return header{be.Uint16(packet), be.Uint16(packet[2:]), be.Uint32(packet[4:])}
}

// append begins a packet, with a checksum of zero.
func (h header) append(b []byte) []byte {
	return be.AppendUint32(be.AppendUint32(be.AppendUint16(be.AppendUint16(b, h.source), h.destination), h.tag), 0)
}

// seal sets a packet's checksum.
func seal(packet []byte) []byte {
	clear(packet[8:headerSize])
	binary.LittleEndian.PutUint32(packet[8:], crc32c.Update(0, packet))
	return packet
}

// intact reports whether a datagram is a packet with a chunk, and had the right checksum.
func intact(packet []byte) bool {
	if len(packet) < headerSize {
		return false
	}
	first, _ := cut(packet[headerSize:])
	claimed := be.Uint32(packet[8:])
	return first != nil && claimed == be.Uint32(seal(packet)[8:])
}

// cut takes the first chunk, parameter or error cause, without its padding; they are framed
// alike. It is nil if there is no whole one.
func cut(b []byte) (item, rest []byte) {
	if len(b) < chunkHeaderSize {
		return nil, nil
	}
	size := int(be.Uint16(b[2:]))
	if size < chunkHeaderSize || size > len(b) {
		return nil, nil
	}
	return b[:size], b[min(padded(size), len(b)):]
}

func items(b []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for item, rest := cut(b); item != nil && yield(item); item, rest = cut(rest) { //nolint:revive // the condition does the work
		}
	}
}

// find gives the value of the first parameter or error cause of a kind, or nil.
func find(b []byte, kind uint16) []byte {
	for item := range items(b) {
		if be.Uint16(item) == kind {
			return item[chunkHeaderSize:]
		}
	}
	return nil
}

func padded(size int) int { return (size + 3) &^ 3 }

func pad(b []byte) []byte { return append(b, make([]byte, padded(len(b))-len(b))...) }

// appendItem adds a parameter or error cause, without padding after it.
func appendItem(b []byte, kind uint16, value []byte) []byte {
	return append(be.AppendUint16(be.AppendUint16(pad(b), kind), uint16(chunkHeaderSize+len(value))), value...)
}

func appendChunk(b []byte, kind, flags uint8, value []byte) []byte {
	return pad(appendItem(b, uint16(kind)<<8|uint16(flags), value))
}

// initChunk is an INIT or INIT ACK of at least initFixedSize bytes.
type initChunk []byte

func (c initChunk) tag() uint32        { return be.Uint32(c[4:]) }
func (c initChunk) outStreams() int    { return int(be.Uint16(c[12:])) }
func (c initChunk) inStreams() int     { return int(be.Uint16(c[14:])) }
func (c initChunk) tsn() uint32        { return be.Uint32(c[16:]) }
func (c initChunk) parameters() []byte { return c[initFixedSize:] }

func (c initChunk) valid() bool {
	return len(c) >= initFixedSize && c.tag() != 0 && c.inStreams() != 0 && c.outStreams() != 0
}

// appendPlain adds the chunk with the given streams each way, and with no parameter but its cookie
// and one other. So neither end learns of addresses (RFC 6951 5.7) or extensions.
func (c initChunk) appendPlain(b []byte, streams int, parameter uint16, value uint32) []byte {
	body := append([]byte(nil), c[chunkHeaderSize:initFixedSize]...)
	be.PutUint16(body[8:], uint16(streams))
	be.PutUint16(body[10:], uint16(streams))
	if cookie := find(c.parameters(), paramCookie); cookie != nil && c[0] == typeInitAck {
		body = appendItem(body, paramCookie, cookie)
	}
	return appendChunk(b, c[0], 0, appendItem(body, parameter, be.AppendUint32(nil, value)))
}

// addressee reads whose tag a packet bears: the sender's own if reflected (RFC 9260 8.5.1). Then
// only its first chunk counts, so that is all that remains in trimmed.
func addressee(packet []byte) (h header, reflected bool, trimmed []byte) {
	h = headerOf(packet)
	first, _ := cut(packet[headerSize:])
	switch first[0] {
	case typeInit:
		if h.tag != 0 || !initChunk(first).valid() {
			return h, false, nil
		}
		h.tag, reflected = initChunk(first).tag(), true
	case typeAbort, typeShutdownComplete:
		reflected = first[1]&flagReflected != 0
	}
	if reflected {
		packet = packet[:headerSize+len(first)]
	}
	return h, reflected, packet
}

// answerStray gives the answer to a packet that belongs to no association, or nil (RFC 9260 8.4).
// h is from addressee.
func answerStray(h header, packet []byte) []byte {
	kind, flags := uint8(typeAbort), uint8(flagReflected)
	for chunk := range items(packet[headerSize:]) {
		switch chunk[0] {
		case typeAbort, typeShutdownComplete, typeCookieAck, typeCookieEcho, typeError:
			return nil
		case typeShutdownAck:
			kind = typeShutdownComplete
		case typeInit:
			flags = 0
		}
	}
	return seal(appendChunk(header{h.destination, h.source, h.tag}.append(nil), kind, flags, nil))
}
