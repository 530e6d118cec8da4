package conform

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"iter"
	"slices"
	"strings"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/agent"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rule"
)

// FPDUs: RFC 5044 3 to 6, and 8.

// The places in the FPDU of a note, without markers.
const (
	noteHeaderAt  = 2
	notePayloadAt = noteHeaderAt + ddp.UntaggedHeaderSize
	noteCRCAt     = notePayloadAt + noteSize
	crcSize       = 4
)

// flipped changes a bit of the byte at an index, which counts from the end if it is negative.
func flipped(b []byte, index int) []byte {
	b[(index+len(b))%len(b)] ^= 0x04
	return b
}

func framingCases() []*Case {
	return given(overTCP, slices.Concat(boundaryCases(), layoutCases(), crcCases())...)
}

func boundaryCases() []*Case {
	cutIn := func(part string, from, to int) *Case {
		return does(rule.FPDUBoundaries, "cut-in-"+strings.ToLower(part), anyPeer, "an FPDU is taken whole, wherever TCP cuts its "+part, func(s *session) {
			for at := from; at < to; at++ {
				s.echoAs(func(note peer.Segment) { s.write(s.fpdus(note), at) })
			}
		})
	}
	// These leave the CRC in one piece, so that a fault there shows only in its own cases.
	trickle := func(s *session, segment peer.Segment) {
		b := s.fpdus(segment)
		s.write(b, everyByte(b[:len(b)-crcSize])...)
	}
	return []*Case{
		cutIn("length", 1, noteHeaderAt+1), cutIn("header", noteHeaderAt+1, notePayloadAt+1),
		cutIn("payload", notePayloadAt+1, noteCRCAt+1), cutIn("CRC", noteCRCAt+1, noteCRCAt+crcSize),
		does(rule.FPDUBoundaries, "cut-in-padding", withAgent, "an FPDU is taken whole, wherever TCP cuts its padding", func(s *session) {
			for back := 1; back < 3; back++ {
				send := s.Send(data(1))
				b := s.fpdus(send)
				s.write(b, len(b)-crcSize-back)
				s.received(send)
			}
		}),
		does(rule.FPDUBoundaries, "send-byte-by-byte", anyPeer, "a Send that arrives a byte at a time is delivered", func(s *session) {
			s.echoAs(func(note peer.Segment) { trickle(s, note) })
		}),
		does(rule.FPDUBoundaries, "write-byte-by-byte", withAgent, "a Write that arrives a byte at a time is placed", func(s *session) {
			trickle(s, s.arena().plus(100).write(data(32)))
			s.holds(100, data(32))
		}),
		does(rule.FPDUBoundaries, "read-byte-by-byte", withAgent, "a Read Request that arrives a byte at a time is answered", func(s *session) {
			trickle(s, s.read(s.arena(), 32))
			s.response(agent.Pattern(0, 32))
		}),
		does(rule.FPDUBoundaries, "packed", anyPeer, "50 FPDUs in one TCP segment are all taken", func(s *session) {
			s.echoAs(func(note peer.Segment) {
				s.send(append(slices.Repeat([]peer.Segment{peer.Write(1, 0, nil)}, 49), note)...)
			})
		}),
		does(rule.FPDUBoundaries, "never-aligned", withAgent, "FPDUs that all straddle TCP segments are taken", func(s *session) {
			var b []byte
			var cuts []int
			for _, segment := range s.arena().write(data(2000)).Split(100) {
				b, cuts = append(b, s.fpdus(segment)...), append(cuts, len(b)+50)
			}
			s.write(b, cuts...)
			s.holds(0, data(2000))
		}),
	}
}

// theirFPDUs gives each FPDU that the peer has sent, with its ULPDU's length.
func (s *session) theirFPDUs() iter.Seq2[[]byte, int] {
	return func(yield func([]byte, int) bool) {
		rest := s.bytes[mpa.FrameHeaderSize+int(binary.BigEndian.Uint16(s.bytes[lengthAt:])):]
		for decoder := (mpa.Decoder{Format: s.tcp.Decoder.Format}); decoder.Measure(rest) > 0; {
			fpdu := rest[:decoder.Measure(rest)]
			ulpdu, _, _ := decoder.Next(slices.Clone(fpdu)) // the link has verified it
			if rest = rest[len(fpdu):]; !yield(fpdu, len(ulpdu)) {
				return
			}
		}
	}
}

// resealed gives an FPDU the CRC of its bytes as they are now (RFC 5044 4.4).
func resealed(fpdu []byte) []byte {
	body := fpdu[:len(fpdu)-crcSize]
	return binary.LittleEndian.AppendUint32(body, crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli)))
}

// inPieces cuts a message into segments with payloads of these sizes, and one with the rest.
func inPieces(message peer.Segment, sizes ...int) (pieces []peer.Segment) {
	for _, size := range sizes {
		piece := message
		piece.Last, piece.Payload = false, message.Payload[:size]
		message.Offset, message.Payload = message.Offset+uint64(size), message.Payload[size:]
		pieces = append(pieces, piece)
	}
	return append(pieces, message)
}

func layoutCases() []*Case {
	return []*Case{
		does(rule.Padding, "padding-of-each-length", anyPeer, "FPDUs with 0 to 3 bytes of padding are taken", func(s *session) {
			s.echoAs(func(note peer.Segment) { s.send(inPieces(note, 1, 2, 3, 4)...) })
		}),
		does(rule.Padding, "padding-ignored", anyPeer, "padding that is not zero is ignored", func(s *session) {
			s.echoAs(func(note peer.Segment) {
				for _, piece := range inPieces(note, 1) {
					s.write(resealed(flipped(s.fpdus(piece), -crcSize-1)))
				}
			})
		}),
		starts(rule.Padding, "padding-sent", withAgent, "its padding is zero", func(s *session) {
			s.ours.Markers = false
			s.start()
			for _, size := range []int{1003, 64, 3, 2, 1} {
				s.send(s.read(s.arena().plus(1), size))
				s.response(agent.Pattern(1, size))
			}
			for fpdu, length := range s.theirFPDUs() {
				padding := fpdu[2+length : len(fpdu)-crcSize]
				s.require(len(bytes.Trim(padding, "\x00")) == 0, "an FPDU's padding is % x", padding)
			}
		}),
		does(rule.ULPDUSize, "ulpdu-128", withAgent, "ULPDUs of 128 bytes, which every MULPDU allows, are taken", func(s *session) {
			s.send(s.arena().write(data(1140)).Split(mpa.MinULPDU - ddp.TaggedHeaderSize)...)
			s.holds(0, data(1140))
		}),
		does(rule.ULPDUSize, "ulpdu-64768", withAgent, "the greatest ULPDU is placed, unless it is refused", func(s *session) {
			payload := data(mpa.MaxULPDU - ddp.TaggedHeaderSize)
			s.wrote(s.Post(s.arena().write(payload), s.note()))
			if e := s.event(); e.Outcome == peer.Terminated || e.Outcome == peer.Closed || e.Outcome == peer.Reset {
				s.skip("%s: the peer need not take more than its MULPDU", s.describe(e))
			}
			s.holds(0, payload)
		}),
		does(rule.ULPDULength, "ulpdu-sent", withAgent, "none of its ULPDUs exceeds 64768 bytes", func(s *session) {
			s.send(s.read(s.arena(), agent.ArenaSize))
			for _, segment := range s.response(agent.Pattern(0, agent.ArenaSize)).Segments {
				s.require(len(segment.Bytes()) <= mpa.MaxULPDU, "a ULPDU of %d bytes", len(segment.Bytes()))
			}
		}),
		does(rule.ClosedMidway, "closed-in-fpdu", anyPeer, "a close inside an FPDU ends the connection, and delivers nothing", func(s *session) {
			s.write(s.fpdus(s.note())[:noteCRCAt])
			s.wrote(s.tcp.CloseWrite())
			s.ends()
		}),
	}
}

// withCRC makes a case that begins on a connection with CRCs.
func withCRC(r *rule.Rule, name string, needs need, expected string, script func(*session)) *Case {
	return starts(r, name, needs, expected, func(s *session) {
		s.ours.CRC = true
		s.start()
		script(s)
	})
}

// refusedFPDU allows silence, as the receiver may drop the TCP segment instead (RFC 5044 8).
func (s *session) refusedFPDU(r *rule.Rule) {
	if e := s.event(); e.Outcome != peer.Silent {
		s.judge(e, allow(r))
	} else {
		s.conclude(Pass, "%s", s.describe(e))
	}
}

func crcCases() []*Case {
	corrupt := func(name, what string, message func(*session) peer.Segment, index int) *Case {
		return withCRC(rule.CRC, name, anyPeer, what+" draws "+allow(rule.CRC).String(), func(s *session) {
			s.write(flipped(s.fpdus(message(s)), index))
			s.refusedFPDU(rule.CRC)
		})
	}
	odd := func(s *session) peer.Segment { return s.Send(data(13)) }
	return []*Case{
		corrupt("crc-field", "a wrong CRC", (*session).note, -1),
		corrupt("crc-header", "a flipped reserved bit of the DDP header", (*session).note, noteHeaderAt),
		corrupt("crc-payload", "a flipped bit of the payload", (*session).note, noteCRCAt-1),
		corrupt("crc-padding", "a flipped bit of the padding", odd, -crcSize-1),
		corrupt("crc-read-request", "a Read Request with a wrong CRC", func(s *session) peer.Segment { return s.read(place{1, 0}, 0) }, -1),
		withCRC(rule.FPDUBoundaries, "verified-before-placing", withAgent, "no byte of a Write with a wrong CRC is placed", func(s *session) {
			s.write(append(flipped(s.fpdus(s.arena().write(data(64))), -1), s.fpdus(s.note())...))
			s.untouched()
		}),
		withCRC(rule.FPDUBoundaries, "verified-before-delivery", withAgent, "a Send with a wrong CRC is not delivered", func(s *session) {
			note := s.note()
			s.write(flipped(s.fpdus(note), -1))
			s.undelivered(note)
		}),
		withCRC(rule.NothingAfterMPA, "nothing-after-crc", withAgent, "a Write behind an FPDU with a wrong CRC is not placed", func(s *session) {
			s.write(append(flipped(s.fpdus(s.note()), -1), s.fpdus(s.arena().write(data(64)))...))
			s.untouched()
		}),
	}
}
