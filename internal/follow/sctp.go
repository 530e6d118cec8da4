package follow

import (
	"encoding/binary"
	"maps"
	"net/netip"
	"slices"

	"github.com/iwarp/iwarp/internal/capture"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/sctpadapt"
)

// The chunk types of RFC 9260 3.2 and RFC 8260.
const (
	chunkData             = 0
	chunkInit             = 1
	chunkInitAck          = 2
	chunkSACK             = 3
	chunkAbort            = 6
	chunkShutdown         = 7
	chunkShutdownAck      = 8
	chunkShutdownComplete = 14
	chunkIData            = 64

	initSize = 16
	sackSize = 12
)

// tagKey is the SCTP ports and verification tag of a direction, the same on all its paths.
type tagKey [8]byte

type taggedHalf struct {
	key  flowKey
	from int
}

type sctpHalf struct {
	address netip.AddrPort
	// tag is the one in this direction's packets, if hasTag is set.
	tag          uint32
	hasTag, seen bool
	init         *handshake
	tsns         tsnSet
	fragments    map[fragmentKey]*dataChunk
}

// handshake is what an INIT or INIT ACK says.
type handshake struct {
	moment
	out, in uint16
	// indicated is set for DDP's indication, or if the capture cut the chunk short.
	indicated, whole bool
}

// association follows an SCTP association, each stream of which may hold a session.
type association struct {
	follower *Follower
	key      flowKey
	halves   [2]sctpHalf
	client   int
	sessions map[uint16]*sctpSession
	tagKeys  []tagKey
	// isDDP tells that a session has been opened.
	isDDP bool
	// summed: a packet has had a sound checksum. tookWrong: one before it had not.
	summed, tookWrong bool
	held              int
	last              moment
	// ending is the first SHUTDOWN or ABORT, and complete tells that a shutdown ran to its end.
	ending   *ending
	complete bool
}

type ending struct {
	moment
	kind NoticeKind
	from int
	how  string
}

func (f *Follower) sctpPacket(key flowKey, from int, p *capture.Packet) {
	header, body := p.Payload[:capture.SCTPHeaderSize], p.Payload[capture.SCTPHeaderSize:]
	if known, ok := f.tags[tagKey(header)]; ok { // RFC 5043 7.2: a multihomed end has several addresses
		key, from = known.key, known.from
	}
	a, _ := f.lookup(key).(*association)
	if !a.checksumAllows(p) {
		return
	}
	if a != nil && a.beganDamaged(p) {
		a = nil
	}
	for chunk := range capture.Chunks(body, p.Missing) {
		tag := binary.BigEndian.Uint32(header[4:])
		if a == nil || !a.owns(from, tag, chunk) {
			if a != nil && chunk.Type != chunkInit && chunk.Type != chunkInitAck && chunk.Type != chunkData {
				return
			}
			a = &association{follower: f, key: key, client: from, sessions: map[uint16]*sctpSession{}}
			a.halves[0].address, a.halves[1].address = key.ends[0], key.ends[1]
			f.install(key, a)
		}
		a.summed, a.tookWrong = a.summed || p.Checksum == capture.Sound, a.tookWrong || p.Checksum == capture.Wrong
		h := &a.halves[from]
		h.seen, a.last = true, moment{p.Frame, p.Time}
		if tag != 0 && !reflectsTag(chunk) && !slices.Contains(a.tagKeys, tagKey(header)) && len(a.tagKeys) < 2 {
			h.tag, h.hasTag = tag, true
			a.tagKeys, f.tags[tagKey(header)] = append(a.tagKeys, tagKey(header)), taggedHalf{key, from}
		}
		a.take(from, chunk, len(p.Payload)+p.Missing)
	}
}

// reflectsTag reports whether a packet has its receiver's own tag (RFC 9260 8.5.1).
func reflectsTag(chunk capture.Chunk) bool {
	return (chunk.Type == chunkAbort || chunk.Type == chunkShutdownComplete) && chunk.Flags&1 != 0
}

// owns tells a chunk of this association from one of a later one between the same ports.
func (a *association) owns(from int, tag uint32, chunk capture.Chunk) bool {
	h, peer := &a.halves[from], &a.halves[1-from]
	if chunk.Type == chunkInit {
		return len(chunk.Value) < initSize || !peer.hasTag || peer.tag == binary.BigEndian.Uint32(chunk.Value)
	}
	return !h.hasTag || h.tag == tag || reflectsTag(chunk)
}

func (a *association) take(from int, chunk capture.Chunk, packetSize int) {
	switch value := chunk.Value; chunk.Type {
	case chunkData, chunkIData:
		a.takeData(from, chunk, packetSize)
	case chunkInit, chunkInitAck:
		if len(value) >= initSize {
			a.takeInit(from, chunk)
		}
	case chunkSACK:
		if len(value) >= sackSize {
			cumulative, beyond := binary.BigEndian.Uint32(value), uint16(0)
			if end := sackSize + 4*int(binary.BigEndian.Uint16(value[8:])); end > sackSize && end <= len(value) {
				beyond = binary.BigEndian.Uint16(value[end-2:])
			}
			a.halves[1-from].tsns.acknowledge(cumulative, cumulative+uint32(beyond))
		}
	case chunkShutdown:
		if len(value) >= 4 {
			a.halves[1-from].tsns.acknowledge(binary.BigEndian.Uint32(value), binary.BigEndian.Uint32(value))
		}
		a.noteEnding(Closed, from, "SCTP SHUTDOWN")
	case chunkShutdownAck:
		a.complete = true
	case chunkAbort:
		a.noteEnding(Reset, from, "SCTP ABORT")
	}
}

func (a *association) noteEnding(kind NoticeKind, from int, how string) {
	if a.ending == nil {
		a.ending = &ending{a.last, kind, from, how}
	}
}

func (a *association) takeInit(from int, chunk capture.Chunk) {
	h, peer, value := &a.halves[from], &a.halves[1-from], chunk.Value
	if h.tsns.known && (h.init == nil || len(a.sessions) > 0 || len(h.fragments) > 0) { // late, or a duplicate
		return
	}
	h.init = &handshake{
		moment: a.last, out: binary.BigEndian.Uint16(value[8:]), in: binary.BigEndian.Uint16(value[10:]),
		whole: chunk.Missing == 0, indicated: chunk.Missing > 0,
	}
	for parameter := range capture.Chunks(value[initSize:], chunk.Missing) {
		if int(parameter.Type)<<8|int(parameter.Flags) == sctpadapt.IndicationParameter && len(parameter.Value) >= 4 {
			h.init.indicated = binary.BigEndian.Uint32(parameter.Value) == sctpadapt.Indication
		}
	}
	h.tsns = tsnSet{next: binary.BigEndian.Uint32(value[12:]), known: true}
	if a.client = from; chunk.Type == chunkInitAck {
		a.client = 1 - from
	} else {
		peer.tag, peer.hasTag = binary.BigEndian.Uint32(value), true
	}
}

// indicated reports whether both ends have said that they speak DDP.
func (a *association) indicated() bool {
	first, second := a.halves[0].init, a.halves[1].init
	return first != nil && second != nil && first.indicated && second.indicated && first.whole && second.whole
}

// judgeHandshake runs for the first session, which the given end has begun.
func (a *association) judgeHandshake(s *sctpSession, from int) {
	own, peer := a.halves[from].init, a.halves[1-from].init
	switch {
	case own != nil && !own.indicated:
		s.conn.breach(rule.AdaptationIndication, s.side(from), own.moment, "uses DDP, but did not send DDP's adaptation layer indication")
	case peer != nil && !peer.indicated:
		s.conn.breach(rule.AdaptationIndication, s.side(from), a.last, "uses DDP, but its peer did not send DDP's adaptation layer indication")
	}
	// An INIT ACK may already have been cut down to what the INIT allows.
	client, server := a.halves[a.client].init, a.halves[1-a.client].init
	const unequal = "set up the association with %d outbound and %d inbound streams"
	switch {
	case client == nil:
	case client.out != client.in:
		s.conn.breach(rule.StreamCounts, s.side(a.client), client.moment, unequal, client.out, client.in)
	case server != nil && min(server.out, client.in) != min(server.in, client.out):
		s.conn.breach(rule.StreamCounts, s.side(1-a.client), server.moment, unequal, server.out, server.in)
	}
}

func (a *association) account(size int) { a.held, a.follower.held = a.held+size, a.follower.held+size }

func (a *association) finish() {
	for _, stream := range slices.Sorted(maps.Keys(a.sessions)) {
		a.sessions[stream].finish(true)
	}
	for _, key := range a.tagKeys {
		delete(a.follower.tags, key)
	}
	a.account(-a.held)
}
