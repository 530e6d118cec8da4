package conform

import (
	"encoding/binary"
	"slices"

	"github.com/iwarp/iwarp/internal/agent"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/rule"
)

// Markers: RFC 5044 4.2 and 4.3.

const markerInterval = 512

func startWithMarkers(s *session) {
	s.ours.Markers = true
	s.start()
}

func markerCases() []*Case {
	return given(overTCP, slices.Concat(given(sendsMarkers, sentMarkerCases()...), given(wantsMarkers, takenMarkerCases()...), []*Case{
		starts(rule.MarkersAsAsked, "markers-on-request", anyPeer, "it sends markers when we ask for them", startWithMarkers),
		starts(rule.MarkersAsAsked, "markers-not-unasked", anyPeer, "it sends no markers unless we ask", func(s *session) {
			s.ours.Markers = false
			s.start()
		}),
	})...)
}

// The link checks the pointer of each marker that it reads.
func sentMarkerCases() []*Case {
	reads := func(s *session, sizes ...int) {
		startWithMarkers(s)
		for _, size := range sizes {
			s.send(s.read(s.arena(), size))
			s.response(agent.Pattern(0, size))
		}
	}
	return []*Case{
		starts(rule.MarkerPlacement, "sent-among-small-fpdus", anyPeer, "its markers point rightly among small FPDUs", func(s *session) {
			for startWithMarkers(s); s.tcp.Decoder.Offset < 4*markerInterval; {
				s.echo()
			}
		}),
		starts(rule.MarkerPlacement, "sent-in-long-fpdus", withAgent, "all the markers of a long FPDU point at its start", func(s *session) { reads(s, 20000) }),
		starts(rule.MarkerPlacement, "sent-at-every-position", withAgent, "its markers point rightly from every position in an FPDU", func(s *session) {
			reads(s, slices.Repeat([]int{markerInterval - 28}, markerInterval/4)...) // each FPDU shifts them by a word
		}),
		starts(rule.MarkerReserved, "reserved-sent", withAgent, "the reserved bits of its markers are zero", func(s *session) {
			reads(s, 2000)
			var stream []byte
			for fpdu := range s.theirFPDUs() {
				stream = append(stream, fpdu...)
			}
			for piece := range slices.Chunk(stream, markerInterval) {
				s.require(binary.BigEndian.Uint32(piece)&0xffff0003 == 0, "a marker is % x", piece[:4])
			}
		}),
	}
}

// marked sends empty Writes and then a note, until that has a marker inside, which change spoils.
func (s *session) marked(change func(marker []byte), seal bool) peer.Segment {
	note := s.note()
	toMarker := func() int { return int(-s.tcp.Encoder.Offset % markerInterval) }
	for toMarker() == 0 || toMarker() > noteCRCAt {
		s.send(peer.Write(1, 0, nil))
	}
	at := toMarker()
	fpdu := s.fpdus(note)
	if change(fpdu[at:][:4]); seal {
		fpdu = resealed(fpdu)
	}
	s.write(fpdu)
	return note
}

func takenMarkerCases() []*Case {
	return []*Case{
		does(rule.MarkerPlacement, "taken-at-every-position", withAgent, "markers are removed from every position in an FPDU", func(s *session) {
			const size = markerInterval - 28
			s.send(s.arena().write(data(size * markerInterval / 4)).Split(size)...)
			s.holds(0, data(size*markerInterval/4))
		}),
		does(rule.MarkerReserved, "reserved-ignored", anyPeer, "a marker's reserved half is ignored", func(s *session) {
			s.heard(s.marked(func(marker []byte) { marker[0], marker[1] = 0xff, 0xff }, true))
		}),
		does(rule.MarkerReserved, "low-bits-ignored", anyPeer, "the two low bits of a marker's pointer are ignored", func(s *session) {
			s.heard(s.marked(func(marker []byte) { marker[3] |= 3 }, true))
		}),
		withCRC(rule.CRC, "crc-marker", anyPeer, "a flipped bit of a marker draws "+allow(rule.CRC).String(), func(s *session) {
			s.marked(func(marker []byte) { marker[0] ^= 1 }, false)
			s.refusedFPDU(rule.CRC)
		}),
		does(rule.MarkerPointer, "wrong-pointer", anyPeer, "a marker that points elsewhere draws "+allow(rule.MarkerPointer).String()+", if it is checked", func(s *session) {
			s.marked(func(marker []byte) { marker[3] += 4 }, true)
			s.mayRefuse(allow(rule.MarkerPointer))
		}),
	}
}
