package udpsctp

import (
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/iwarp/iwarp/sctpadapt"
)

const (
	// libraryPort is the only port that the library knows, and libraryMTU the most that it reads.
	libraryPort = 5000
	libraryMTU  = 8192
	ticketSize  = 4
)

var errAborted = fmt.Errorf("the peer aborted it: %w", syscall.ECONNRESET)

// translator turns the packets of the wire into ones that pion/sctp handles rightly, and back. It
// does no I/O.
//
// The library gets no DATA chunk's payload, only a ticket for it, on stream 0. It returns the
// ticket unless the chunk is a duplicate, and the chunk is then taken from the packet. So
// a chunk can have any size, is not copied, and keeps the flags that the library hides.
type translator struct {
	client                bool
	indication            uint32
	localPort, remotePort uint16
	info                  sctpadapt.Info // until the peer's INIT or INIT ACK, OutStreams is our wish
	ownTag, peerTag       uint32
	echoed, established   bool
	shutDown              bool

	// sent counts the DATA chunks that the library was given, and acknowledged those up to the
	// first that the peer lacks.
	firstTSN           uint32
	sent, acknowledged uint64
}

// piece is what the library is given in one packet.
type piece struct {
	packet []byte
	// data has the DATA chunks by ticket.
	data []dataChunk
	acks bool
	// heartbeat is the value of a HEARTBEAT to answer.
	heartbeat []byte
}

// inbound fills p from the start of a verified packet's chunks, and returns those that remain. An
// error ends the association.
func (t *translator) inbound(p *piece, tag uint32, chunks []byte) (rest []byte, err error) {
	*p = piece{packet: header{libraryPort, libraryPort, tag}.append(p.packet[:0]), data: p.data[:0]}
	for {
		chunk, after := cut(chunks)
		if chunk == nil {
			return nil, nil
		}
		size := padded(len(chunk))
		if chunk[0] == typeData {
			size = dataHeaderSize + ticketSize
		}
		switch {
		case headerSize+size > libraryMTU:
		case len(p.packet)+size > libraryMTU:
			return chunks, nil
		case chunk[0] == typeAbort:
			return nil, abortError(chunk)
		case !t.admit(p, chunk):
			return nil, nil
		}
		chunks = after
	}
}

// admit adds what the library is to see of a chunk, and reports whether further chunks count.
func (t *translator) admit(p *piece, chunk []byte) bool {
	switch chunk[0] {
	case typeData:
		if t.established && len(chunk) >= dataHeaderSize {
			p.addData(chunk)
		}
		return true
	case typeInit, typeInitAck:
		if len(p.packet) == headerSize {
			t.admitInit(p, chunk)
		}
		return false
	case typeHeartbeat:
		if t.established {
			p.heartbeat = chunk[chunkHeaderSize:]
		}
		return true
	case typeSack, typeShutdown:
		if len(chunk) >= chunkHeaderSize+4 {
			p.acks = true
			t.acknowledge(be.Uint32(chunk[chunkHeaderSize:]))
		}
	case typeCookieAck:
		t.established = t.established || t.echoed
	case typeShutdownComplete:
		t.shutDown = true
	case typeCookieEcho, typeShutdownAck:
	case typeHeartbeatAck, typeError:
		return true
	default:
		return chunk[0]&typeSkip != 0 // RFC 9260 3.2
	}
	p.packet = pad(append(p.packet, chunk...))
	return true
}

func (p *piece) addData(chunk dataChunk) {
	start := len(p.packet)
	p.packet = be.AppendUint32(append(p.packet, chunk[:dataHeaderSize]...), uint32(len(p.data)))
	be.PutUint16(p.packet[start+2:], dataHeaderSize+ticketSize)
	p.packet[start+1] |= flagUnordered | flagsWhole
	clear(p.packet[start+8 : start+12]) // the stream and its sequence number
	p.data = append(p.data, chunk)
}

// redeem gives the chunk for a ticket that the library has returned after this piece, or nil.
func (p *piece) redeem(ticket uint32) dataChunk {
	if ticket >= uint32(len(p.data)) {
		return nil
	}
	return p.data[ticket]
}

// admitInit learns the peer's terms from its first INIT or INIT ACK.
func (t *translator) admitInit(p *piece, chunk initChunk) {
	first := t.peerTag == 0
	if !chunk.valid() || t.established || t.client != (chunk[0] == typeInitAck) || !first && (t.client || chunk.tag() != t.peerTag) {
		return
	}
	// The checksums are ours to make and check, so the library is told to do without.
	plain := chunk.appendPlain(slices.Clip(p.packet), t.info.OutStreams, paramZeroChecksum, 1)
	if len(plain) > libraryMTU {
		return
	}
	if p.packet = append(p.packet[:0], plain...); !first {
		return
	}
	t.peerTag = chunk.tag()
	t.info.InStreams, t.info.OutStreams = min(t.info.OutStreams, chunk.outStreams()), min(t.info.OutStreams, chunk.inStreams())
	if !t.client { // RFC 5043 8: our answer has the same number each way
		both := min(t.info.InStreams, t.info.OutStreams)
		t.info.InStreams, t.info.OutStreams = both, both
	}
	if value := find(chunk.parameters(), sctpadapt.IndicationParameter); len(value) == 4 {
		t.info.Indication, t.info.HasIndication = be.Uint32(value), true
	}
}

func (t *translator) acknowledge(cumulativeTSN uint32) {
	if more := uint64(cumulativeTSN + 1 - t.tsn(t.acknowledged)); more <= t.sent-t.acknowledged {
		t.acknowledged += more
	}
}

func (t *translator) tsn(count uint64) uint32 { return t.firstTSN + uint32(count) }

// outbound makes one of the library's packets fit for the wire, but for its checksum. It gives nil
// for one to drop. An error says that the packet ends the association.
func (t *translator) outbound(packet []byte) ([]byte, error) {
	be.PutUint16(packet, t.localPort)
	be.PutUint16(packet[2:], t.remotePort)
	for chunk := range items(packet[headerSize:]) {
		switch chunk[0] {
		case typeData:
			// A delayed SACK would hold up a close, or look like a loss, when no other chunk follows.
			if tsn := be.Uint32(chunk[4:]); tsn == t.tsn(t.sent-1) || tsn == t.tsn(t.acknowledged) {
				chunk[1] |= flagImmediate
			}
		case typeInit, typeInitAck:
			init := initChunk(chunk)
			t.ownTag, t.firstTSN = init.tag(), init.tsn()
			return init.appendPlain(packet[:headerSize:headerSize], t.info.OutStreams, sctpadapt.IndicationParameter, t.indication), nil
		case typeHeartbeat:
			return nil, nil // it lacks its parameter, for which Linux aborts
		case typeCookieEcho:
			t.echoed = true
		case typeCookieAck:
			t.established = true
		case typeShutdownComplete:
			t.shutDown = true
		case typeAbort:
			return packet, errors.New("the peer broke the rules of SCTP")
		}
	}
	return packet, nil
}

// sentInit reports whether an ICMP message quotes our INIT (RFC 9260 10).
func (t *translator) sentInit(quoted []byte) bool {
	return len(quoted) >= headerSize+chunkHeaderSize+4 && headerOf(quoted) == header{t.localPort, t.remotePort, 0} &&
		quoted[headerSize] == typeInit && initChunk(quoted[headerSize:]).tag() == t.ownTag
}

// control makes a packet of one chunk for the peer, but for its checksum.
func (t *translator) control(kind uint8, value []byte) []byte {
	return appendChunk(header{t.localPort, t.remotePort, t.peerTag}.append(nil), kind, 0, value)
}

func abortError(chunk []byte) error {
	if reason := find(chunk[chunkHeaderSize:], causeUserAbort); len(reason) > 0 {
		return fmt.Errorf("%w, saying %+.200q", errAborted, reason)
	}
	return errAborted
}
