package conform

import (
	"bytes"
	"encoding/binary"

	"github.com/iwarp/iwarp/internal/agent"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

// The Terminate message, and the end of a connection: RFC 5040 4.8, 5.4, 6.2.1 and 7.1.

// terminated sends an offence, and requires any Terminate: other cases judge the codes.
func (s *session) terminated(offence ...peer.Segment) peer.Event {
	s.offend(offence...)
	return s.refused(allow(unspecified))
}

func strayWrite(*session) peer.Segment { return peer.Write(strangeSTag, ourOffset, data(21)) }

func strayRead(s *session) peer.Segment { return s.read(place{strangeSTag, ourOffset}, 21) }

func straySend(s *session) peer.Segment {
	return s.note().With(func(g *peer.Segment) { g.MSN += 1 << 30 })
}

func terminateCases() []*Case {
	encloses := func(name, what string, offence func(*session) peer.Segment) *Case {
		return does(rule.TerminateEncloses, name, anyPeer, "the Terminate for "+what+" encloses its DDP header", func(s *session) {
			segment := offence(s)
			t := s.terminated(segment).Terminate
			s.require(t.DDPHeader != nil, "%s, without the header", s.result.Observed)
			s.require(bytes.Equal(t.DDPHeader, segment.Append(nil)), "it encloses % x, but we had sent % x", t.DDPHeader, segment.Append(nil))
		})
	}
	taken := func(name, what string, build func(*session) peer.Segment) *Case {
		return does(rule.TerminateTaken, name, anyPeer, "our Terminate "+what+" ends the connection", func(s *session) {
			s.send(build(s), s.note())
			s.ends()
		})
	}
	return []*Case{
		does(rule.TerminateLayout, "terminate-layout", anyPeer, "the fields of its Terminate lie where figures 7 and 8 have them", func(s *session) {
			e := s.terminated(straySend(s))
			s.require(!e.Terminate.SiwLayout, "the control word is % x: layer and type are exchanged, and the header flags misplaced, as siw does it", e.Message.Payload[:4])
		}),
		does(rule.TerminateReserved, "terminate-reserved-sent", anyPeer, "the reserved bits of its Terminate are zero", func(s *session) {
			e := s.terminated(strayWrite(s))
			reserved := map[bool]uint16{false: 0x1fff, true: 0xf8ff}[e.Terminate.SiwLayout]
			s.require(binary.BigEndian.Uint16(e.Message.Payload[2:])&reserved == 0, "the control word is % x", e.Message.Payload[:4])
		}),
		does(rule.TerminateHeader, "terminate-complete", anyPeer, "its Terminate has the headers that its flags announce", func(s *session) {
			err := s.terminated(strayRead(s)).Err
			s.require(err == nil, "%v", err)
		}),
		does(rule.TerminateHeader, "terminate-segment-length", anyPeer, "a length in its Terminate is that of the segment at fault", func(s *session) {
			write := strayWrite(s)
			t := s.terminated(write).Terminate
			s.require(!t.HasLength || int(t.SegmentLength) == len(write.Bytes()), "it gives %d for a segment of %d bytes", t.SegmentLength, len(write.Bytes()))
		}),
		encloses("encloses-tagged", "a Write", strayWrite), encloses("encloses-untagged", "a Send", straySend), encloses("encloses-read", "a Read", strayRead),
		does(rule.TerminateEncloses, "encloses-read-request", anyPeer, "the Terminate for a Read's source encloses the request", func(s *session) {
			read := strayRead(s)
			t := s.terminated(read).Terminate
			s.require(bytes.Equal(t.RDMAPHeader, read.Payload), "it encloses [% x], but we had sent [% x]", t.RDMAPHeader, read.Payload)
		}),
		does(rule.TerminateEncloses, "encloses-for-opcode", anyPeer, "the Terminate for a reserved opcode encloses the DDP header", func(s *session) {
			t := s.terminated(noteWith(asOp(15))(s)).Terminate
			s.require(t.DDPHeader != nil, "%s, without the header", s.result.Observed)
		}),
		withCRC(rule.TerminateEncloses, "encloses-nothing-for-crc", overTCP, "the Terminate for a wrong CRC encloses no header", func(s *session) {
			s.write(flipped(s.fpdus(s.note()), -1))
			t := s.event().Terminate
			s.require(t.DDPHeader == nil && t.RDMAPHeader == nil, "it encloses a header that failed its CRC")
		}),
		does(rule.TerminateQueue, "terminate-queue", anyPeer, "its Terminate is untagged, and the first message of queue 2", func(s *session) {
			m := s.terminated(strayWrite(s)).Message
			s.require(!m.Tagged && m.Queue == rdmap.QueueTerminate && m.MSN == 1 && m.ULPWord == 0, "its header is % x", m.Append(nil))
		}),
		does(rule.FirstError, "first-error-wins", anyPeer, "of two errors, the Terminate names the first", func(s *session) {
			s.send(strayWrite(s), noteWith(asOp(15))(s))
			s.refused(allow(rule.STagValid))
		}),
		does(rule.AfterTerminate, "nothing-after-terminate", anyPeer, "its Terminate is its last message", func(s *session) {
			s.terminated(strayWrite(s), s.read(place{1, 0}, 0), noteWith(asOp(15))(s))
			s.wrote(s.Link.CloseWrite())
			if e := s.event(); e.Outcome == peer.Delivered || e.Outcome == peer.Terminated || e.Outcome == peer.Garbled {
				s.failOn(e, "after the Terminate")
			}
		}),
		does(rule.GracefulTerminate, "closes-after-terminate", anyPeer, "a graceful close follows its Terminate", func(s *session) {
			s.terminated(straySend(s))
			s.wrote(s.Link.CloseWrite())
			if e := s.event(); e.Outcome != peer.Closed {
				s.failOn(e, "after the Terminate")
			}
		}),
		does(rule.LocalFailure, "local-error", withAgent, "a Send from memory that is not registered draws "+allow(rule.LocalFailure).String()+" in its place", func(s *session) {
			s.command(agent.Message{Op: agent.Fail, Length: 4096})
			s.refused(allow(rule.LocalFailure))
		}),
		taken("terminate-bare", "without headers", func(s *session) peer.Segment { return s.Terminate(rule.LocalFailure.Code) }),
		taken("terminate-with-headers", "with both headers", func(s *session) peer.Segment {
			read := peer.Untagged(rdmap.OpReadRequest, 1, make([]byte, rdmap.ReadRequestSize))
			t := rdmap.Terminate{Code: rule.SourceValid.Code, HasLength: true, SegmentLength: uint16(len(read.Bytes())), DDPHeader: read.Append(nil), RDMAPHeader: read.Payload}
			return s.Untagged(rdmap.OpTerminate, t.Append(nil))
		}),
		taken("terminate-unknown-code", "with a code that no RFC has", func(s *session) peer.Segment { return s.Terminate(rule.Code{Layer: 15, Type: 15, Number: 99}) }),
	}
}
