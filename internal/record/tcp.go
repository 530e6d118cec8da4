package record

import (
	"math/rand/v2"
	"slices"

	"github.com/iwarp/iwarp/internal/inet"
)

const (
	flagFIN = 0x01
	flagSYN = 0x02
	flagRST = 0x04
	flagPSH = 0x08
	flagACK = 0x10

	tcpHeaderSize = 20
	maxTCPPayload = maxTransport - tcpHeaderSize
)

// synOptions give the largest segment size and window, so that neither seems to be exceeded.
var synOptions = []byte{2, 4, maxTCPPayload >> 8, maxTCPPayload & 0xff, 1, 3, 3, 14}

// tcpFlow makes up the packets of one connection. Its methods need the recorder's lock.
type tcpFlow struct {
	recorder *Recorder
	route    route
	framer   framer
	halves   [2]tcpHalf
	wasReset bool
	// opening is the start of what an end without addresses sent first, and opener is that end.
	opening []byte
	opener  Role
}

// tcpHalf is what one end sends.
type tcpHalf struct {
	seq      uint32
	seen     uint64
	held     []byte // the start of a frame
	finished bool
}

func (r *Recorder) beginTCP(route route) *tcpFlow {
	f := &tcpFlow{recorder: r, route: route}
	// A new initial sequence number is what tells a reused port from the earlier connection.
	f.halves[Initiator].seq, f.halves[Responder].seq = rand.Uint32(), rand.Uint32()
	f.segment(Initiator, flagSYN, nil)
	f.segment(Responder, flagSYN|flagACK, nil)
	f.segment(Initiator, flagACK, nil)
	return f
}

// data takes the bytes at an offset of one direction, and skips those that the other end has
// reported already.
func (f *tcpFlow) data(from Role, offset uint64, b []byte) {
	half := &f.halves[from]
	if end := offset + uint64(len(b)); end <= half.seen || half.finished || f.wasReset {
		return
	}
	b = b[half.seen-min(offset, half.seen):]
	half.seen += uint64(len(b))
	if len(half.held) > 0 {
		half.held = append(half.held, b...)
		b = half.held
	}
	for len(b) > 0 {
		size := f.framer.next(from, b)
		if size == 0 {
			break
		}
		f.push(from, b[:size])
		b = b[size:]
	}
	if len(b) != len(half.held) {
		half.held = append(half.held[:0], b...)
	}
}

func (f *tcpFlow) push(from Role, b []byte) {
	for payload := range slices.Chunk(b, maxTCPPayload) {
		f.segment(from, flagPSH|flagACK, payload)
	}
}

// flush gives up waiting for the rest of any frame.
func (f *tcpFlow) flush() {
	f.flushHalf(Initiator)
	f.flushHalf(Responder)
}

func (f *tcpFlow) flushHalf(from Role) {
	f.push(from, f.halves[from].held)
	f.halves[from].held = nil
}

func (f *tcpFlow) finish(from Role) {
	if half := &f.halves[from]; !half.finished && !f.wasReset {
		f.flushHalf(from)
		half.finished = true
		f.segment(from, flagFIN|flagACK, nil)
		f.segment(from.other(), flagACK, nil)
	}
}

func (f *tcpFlow) reset(from Role) {
	if !f.wasReset && (!f.halves[Initiator].finished || !f.halves[Responder].finished) {
		f.flush()
		f.wasReset = true
		f.segment(from, flagRST|flagACK, nil)
	}
}

func (f *tcpFlow) segment(from Role, flags byte, payload []byte) {
	half, ack := &f.halves[from], f.halves[from.other()].seq
	var options []byte
	if flags&flagSYN != 0 {
		options = synOptions
	}
	if flags&flagACK == 0 {
		ack = 0
	}
	headerSize := tcpHeaderSize + len(options)
	segment := f.recorder.packet(&f.route, from, protocolTCP, headerSize+len(payload), func(b []byte) []byte {
		b = big.AppendUint32(big.AppendUint32(b, half.seq), ack)
		b = append(b, byte(headerSize/4<<4), flags, 0xff, 0xff, 0, 0, 0, 0)
		return append(append(b, options...), payload...)
	})
	addresses := appendAddresses(make([]byte, 0, 32), f.route[0].Addr(), f.route[1].Addr())
	big.PutUint16(segment[16:], inet.Checksum(inet.Sum(addresses)+protocolTCP+uint64(len(segment))+inet.Sum(segment)))
	if half.seq += uint32(len(payload)); flags&(flagSYN|flagFIN) != 0 {
		half.seq++
	}
}
