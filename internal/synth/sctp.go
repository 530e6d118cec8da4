package synth

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/sctpadapt"
)

// The flags of a DATA chunk (RFC 9260 3.3.1).
const (
	Ending    = 1
	Beginning = 2
	Unordered = 4
)

// SCTP is an association with a session on one of its streams.
type SCTP struct {
	Stream
	// Streams are the outbound and inbound counts, and Indication the one, that the INITs have.
	Streams    [2]uint16
	Indication uint32
	// SSN is each side's next DDP-SSN.
	SSN [2]uint16
	// Silent stops the SACK that follows each DATA chunk, and Bundle puts it in the next packet.
	Silent, Bundle bool

	capture *Capture
	ports   [2]uint16
	tsn     [2]uint32
	pending [2][]byte
}

// SCTP makes an association of which nothing has been sent. Its TSNs soon wrap.
func (c *Capture) SCTP() *SCTP {
	s := &SCTP{capture: c, ports: c.nextPorts(), tsn: [2]uint32{1<<32 - 3, 7}, Streams: [2]uint16{8, 8}, Indication: sctpadapt.Indication}
	s.Stream = Stream{MaxPayload: 1400, Segment: func(from follow.Side, segment []byte) {
		s.Data(from, sctpadapt.PPIDSegment, Unordered|Beginning|Ending, sctpadapt.AppendSegment(nil, s.SSN[from], segment))
		s.SSN[from]++
	}}
	return s
}

func (s *SCTP) tag(to follow.Side) uint32 { return uint32(s.ports[0])<<8 + uint32(to) }

func appendChunk(b []byte, kind, flags byte, value ...any) []byte {
	var body []byte
	for _, v := range value {
		body, _ = binary.Append(body, binary.BigEndian, v) // every value has a fixed size
	}
	b = binary.BigEndian.AppendUint16(append(b, kind, flags), uint16(4+len(body)))
	return append(append(b, body...), make([]byte, -len(body)&3)...)
}

func (s *SCTP) packet(from follow.Side, kind layers.SCTPChunkType, flags byte, value ...any) {
	tag := s.tag(from.Peer())
	if kind == layers.SCTPChunkTypeInit {
		tag = 0
	}
	b := binary.BigEndian.AppendUint32(nil, uint32(s.ports[from])<<16|uint32(s.ports[from.Peer()]))
	b = append(binary.BigEndian.AppendUint32(b, tag), 0, 0, 0, 0)
	b, s.pending[from] = appendChunk(append(b, s.pending[from]...), byte(kind), flags, value...), nil
	binary.LittleEndian.PutUint32(b[8:], crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)))
	s.capture.add(from, layers.IPProtocolSCTP, gopacket.Payload(b))
}

// Handshake sends the INIT and the INIT ACK.
func (s *SCTP) Handshake() {
	for side, kind := range []layers.SCTPChunkType{layers.SCTPChunkTypeInit, layers.SCTPChunkTypeInitAck} {
		from := follow.Side(side)
		s.packet(from, kind, 0, s.tag(from), uint32(1<<20), s.Streams, s.tsn[from], [2]uint16{sctpadapt.IndicationParameter, 8}, s.Indication)
	}
}

// Data sends a DATA chunk on stream 1.
func (s *SCTP) Data(from follow.Side, ppid uint32, flags byte, payload []byte) {
	s.packet(from, layers.SCTPChunkTypeData, flags, s.tsn[from], [2]uint16{1, 0}, ppid, payload)
	s.acknowledge(from)
}

// IData sends an I-DATA chunk (RFC 8260 2.1). word is a first fragment's PPID, or another's number.
func (s *SCTP) IData(from follow.Side, stream uint16, message, word uint32, flags byte, payload []byte) {
	const chunkIData = 64
	s.packet(from, chunkIData, flags, s.tsn[from], [2]uint16{stream, 0}, message, word, payload)
	s.acknowledge(from)
}

func (s *SCTP) acknowledge(from follow.Side) {
	switch sack := [3]uint32{s.tsn[from], 1 << 20, 0}; {
	case s.Bundle:
		s.pending[from.Peer()] = appendChunk(nil, byte(layers.SCTPChunkTypeSack), 0, sack)
	case !s.Silent:
		s.packet(from.Peer(), layers.SCTPChunkTypeSack, 0, sack)
	}
	s.tsn[from]++
}

// Control sends a session control message, with Read depth 4 if it is enhanced.
func (s *SCTP) Control(from follow.Side, function sctpadapt.Function, privateData []byte) {
	c := sctpadapt.Control{SSN: s.SSN[from], Function: function, Terms: llp.Terms{IRD: 4, ORD: 4}, PrivateData: privateData}
	s.Data(from, sctpadapt.PPIDControl, Unordered|Beginning|Ending, c.Append(nil))
	s.SSN[from]++
}

// Start begins a session.
func (s *SCTP) Start() {
	s.SSN, s.msn = [2]uint16{}, Stream{}.msn
	s.Control(follow.Initiator, sctpadapt.EnhancedInitiate, nil)
	s.Control(follow.Responder, sctpadapt.EnhancedAccept, nil)
}

// Shutdown ends the association gracefully.
func (s *SCTP) Shutdown(from follow.Side) {
	s.packet(from, layers.SCTPChunkTypeShutdown, 0, s.tsn[from.Peer()]-1)
	s.packet(from.Peer(), layers.SCTPChunkTypeShutdownAck, 0)
}
