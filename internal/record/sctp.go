package record

import (
	"math/rand/v2"

	"github.com/iwarp/iwarp/internal/crc32c"
	"github.com/iwarp/iwarp/sctpadapt"
)

// The chunk types, flags and parameters of RFC 9260 3.
const (
	chunkData             = 0
	chunkInit             = 1
	chunkInitAck          = 2
	chunkAbort            = 6
	chunkShutdown         = 7
	chunkShutdownAck      = 8
	chunkCookieEcho       = 10
	chunkCookieAck        = 11
	chunkShutdownComplete = 14

	dataLast      = 0x01
	dataFirst     = 0x02
	dataUnordered = 0x04

	parameterCookie = 7
	causeUserAbort  = 12

	sctpHeaderSize  = 12
	chunkHeaderSize = 4
	dataHeaderSize  = 12
	maxFragment     = (maxTransport - sctpHeaderSize - chunkHeaderSize - dataHeaderSize) &^ 3
	receiveWindow   = 1 << 30
)

var cookie = []byte("none")

// sctpFlow makes up the packets of one association. Its methods need the recorder's lock.
type sctpFlow struct {
	recorder *Recorder
	route    route
	halves   [2]sctpHalf
	leaving  bool // the recorded end has begun the shutdown
	ended    bool
}

// sctpHalf is what one end sends.
type sctpHalf struct {
	tag, tsn uint32
	ordered  map[uint16]uint16 // the next sequence number of each stream
}

// beginSCTP records the handshake that gave one end its info.
func (r *Recorder) beginSCTP(route route, role Role, info *sctpadapt.Info) *sctpFlow {
	f := &sctpFlow{recorder: r, route: route}
	for from, kind := range []byte{Initiator: chunkInit, Responder: chunkInitAck} {
		half := &f.halves[from]
		*half = sctpHalf{tag: rand.Uint32() | 1, tsn: rand.Uint32(), ordered: map[uint16]uint16{}}
		out, in, indicates, indication := info.OutStreams, info.InStreams, true, uint32(sctpadapt.Indication)
		if Role(from) != role {
			out, in, indicates, indication = in, out, info.HasIndication, info.Indication
		}
		b := big.AppendUint32(big.AppendUint32(nil, half.tag), receiveWindow)
		b = big.AppendUint32(big.AppendUint16(big.AppendUint16(b, uint16(out)), uint16(in)), half.tsn)
		if indicates {
			b = appendParameter(b, sctpadapt.IndicationParameter, big.AppendUint32(nil, indication))
		}
		if kind == chunkInitAck {
			b = appendParameter(b, parameterCookie, cookie)
		}
		f.chunk(Role(from), kind, 0, b, nil)
	}
	f.chunk(Initiator, chunkCookieEcho, 0, cookie, nil)
	f.chunk(Responder, chunkCookieAck, 0, nil, nil)
	return f
}

func appendParameter(b []byte, kind uint16, value []byte) []byte {
	return append(big.AppendUint16(big.AppendUint16(b, kind), uint16(4+len(value))), value...)
}

func (f *sctpFlow) data(from Role, c sctpadapt.Chunk) {
	half := &f.halves[from]
	flags, sequence := byte(dataFirst|dataUnordered), uint16(0)
	if c.Ordered {
		flags, sequence = dataFirst, half.ordered[c.Stream]
		half.ordered[c.Stream]++
	}
	for rest := c.Payload; flags&dataLast == 0; flags &^= dataFirst {
		size := min(len(rest), maxFragment)
		if size == len(rest) {
			flags |= dataLast
		}
		header := big.AppendUint16(big.AppendUint32(make([]byte, 0, dataHeaderSize), half.tsn), c.Stream)
		f.chunk(from, chunkData, flags, big.AppendUint32(big.AppendUint16(header, sequence), c.PPID), rest[:size])
		half.tsn++
		rest = rest[size:]
	}
}

func (f *sctpFlow) shutdown(from Role) {
	f.chunk(from, chunkShutdown, 0, big.AppendUint32(nil, f.halves[from.other()].tsn-1), nil)
	f.chunk(from.other(), chunkShutdownAck, 0, nil, nil)
	f.chunk(from, chunkShutdownComplete, 0, nil, nil)
	f.ended = true
}

func (f *sctpFlow) abort(from Role, reason string) {
	var cause []byte
	if reason != "" {
		cause = appendParameter(nil, causeUserAbort, []byte(reason[:min(len(reason), maxFragment)]))
	}
	f.chunk(from, chunkAbort, 0, cause, nil)
	f.ended = true
}

// chunk adds a packet with one chunk, whose value is header followed by payload.
func (f *sctpFlow) chunk(from Role, kind, flags byte, header, payload []byte) {
	if f.ended {
		return
	}
	length := chunkHeaderSize + len(header) + len(payload)
	packet := f.recorder.packet(&f.route, from, protocolSCTP, sctpHeaderSize+(length+3)&^3, func(b []byte) []byte {
		b = big.AppendUint32(big.AppendUint32(b, f.halves[from.other()].tag), 0)
		start := len(b)
		b = big.AppendUint16(append(b, kind, flags), uint16(length))
		return pad(append(append(b, header...), payload...), start)
	})
	little.PutUint32(packet[8:], crc32c.Update(0, packet))
}
