package conform

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/agent"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

// What DDP must place and deliver, and how it must send: RFC 5041 4 to 6.

const ddpReserved, rdmapReserved = 0x3c, 0x30

// reserving sends a segment with bits of one of its first bytes set.
func (s *session) reserving(segment peer.Segment, index int, bits byte) {
	b := segment.Bytes()
	b[index] |= bits
	s.wrote(s.PostBytes(b))
}

// placed makes a case in which a Write, sent in some way, must be placed.
func placed(r *rule.Rule, name, expected string, offset, size int, send func(s *session, write peer.Segment)) *Case {
	return does(r, name, withAgent, expected, func(s *session) {
		send(s, s.arena().plus(offset).write(data(size)))
		s.holds(offset, data(size))
	})
}

// delivered makes a case in which a note, sent in some way, must be delivered.
func delivered(r *rule.Rule, name, expected string, send func(s *session, note peer.Segment)) *Case {
	return does(r, name, anyPeer, expected, func(s *session) { s.echoAs(func(note peer.Segment) { send(s, note) }) })
}

func asItIs(s *session, message peer.Segment) { s.send(message) }

func byteByByte(s *session, message peer.Segment) { s.send(message.Split(1)...) }

func emptyInside(s *session, message peer.Segment) { s.send(inPieces(message, 8, 0)...) }

func emptyLast(s *session, message peer.Segment) { s.send(inPieces(message, len(message.Payload))...) }

// shuffled keeps the last segment last (RFC 5041 4.1). The order of the others is a SHOULD.
func shuffled(s *session, message peer.Segment) {
	pieces := inPieces(message, 4, 4, 4)
	s.send(pieces[2], pieces[0], pieces[1], pieces[3])
}

func placementCases() []*Case {
	emptyWrite := func(name, what string, to place) *Case {
		return delivered(rule.EmptyMessage, name, "an empty Write "+what+" is not checked", func(s *session, note peer.Segment) { s.send(to.write(nil), note) })
	}
	return append(sentSegmentCases(),
		delivered(rule.DDPReserved, "reserved-ignored-untagged", "the reserved bits of an untagged segment are ignored", func(s *session, note peer.Segment) {
			s.reserving(note, 0, ddpReserved)
		}),
		placed(rule.DDPReserved, "reserved-ignored-tagged", "the reserved bits of a tagged segment are ignored", 0, 16, func(s *session, write peer.Segment) {
			s.reserving(write, 0, ddpReserved)
		}),
		delivered(rule.Placement, "send-in-two", "a Send in two segments is delivered whole", func(s *session, note peer.Segment) { s.send(inPieces(note, 8)...) }),
		delivered(rule.Placement, "send-one-byte-segments", "a Send in segments of one byte is delivered whole", byteByByte),
		delivered(rule.Placement, "send-empty-segment", "a Send with an empty segment inside is delivered whole", emptyInside),
		delivered(rule.Placement, "send-empty-last", "a Send whose last segment is empty is delivered whole", emptyLast),
		delivered(rule.Placement, "send-shuffled", "a Send whose offsets do not rise is delivered whole", shuffled),
		placed(rule.Placement, "write-one-byte-segments", "a Write in segments of one byte is placed", 64, 40, byteByByte),
		placed(rule.Placement, "write-empty-segment", "a Write with an empty segment inside is placed", 64, 40, emptyInside),
		placed(rule.Placement, "write-empty-last", "a Write whose last segment is empty is placed", 64, 40, emptyLast),
		placed(rule.Placement, "write-shuffled", "a Write whose offsets do not rise is placed", 64, 40, shuffled),
		placed(rule.Placement, "write-first-byte", "a Write of a region's first byte is placed", 0, 1, asItIs),
		placed(rule.Placement, "write-last-byte", "a Write of a region's last byte is placed", agent.ArenaSize-1, 1, asItIs),
		placed(rule.Placement, "write-unaligned", "a Write at an odd offset, across pages, is placed", 4093, 4099, asItIs),
		placed(rule.Placement, "write-whole-region", "a Write of a whole region is placed", 0, agent.ArenaSize, asItIs),
		placed(rule.Placement, "write-twice", "a region can be written again", 0, 64, func(s *session, write peer.Segment) {
			s.send(s.arena().write(make([]byte, 64)))
			s.echo() // RFC 5040 5.5: without it, either could be placed last
			s.send(write)
		}),
		placed(rule.Placement, "send-inside-write", "a Send's segments may come between a Write's", 0, 64, func(s *session, write peer.Segment) {
			s.echoAs(func(note peer.Segment) {
				writes, sends := write.Split(32), note.Split(8)
				s.send(writes[0], sends[0], writes[1], sends[1])
			})
		}),
		placed(rule.Placement, "write-inside-send", "a whole Write may come between a Send's segments", 0, 64, func(s *session, write peer.Segment) {
			s.echoAs(func(note peer.Segment) { s.send(slices.Insert(note.Split(8), 1, write)...) })
		}),
		emptyWrite("empty-write-stag-zero", "to STag 0", place{}),
		emptyWrite("empty-write-strange-stag", "to an unknown STag", place{strangeSTag, 0}),
		emptyWrite("empty-write-last-offset", "at offset 2^64-1", place{strangeSTag, 1<<64 - 1}),
		does(rule.MSNSequence, "msn-past-255", anyPeer, "300 Sends in a row are delivered", func(s *session) {
			for range 300 {
				s.echo()
			}
		}),
		does(rule.Delivery, "undelivered-without-last", withAgent, "a Send whose last segment never comes is not delivered", func(s *session) {
			first := inPieces(s.note(), noteSize)[0]
			s.send(first)
			s.wrote(s.Link.CloseWrite())
			s.undelivered(first)
		}),
		does(rule.GracefulClose, "close-answered", anyPeer, "our graceful close is answered with one", func(s *session) {
			s.wrote(s.Link.CloseWrite())
			if e := s.event(); e.Outcome != peer.Closed {
				s.failOn(e, "in place of a close")
			}
		}),
		does(rule.FinishMessage, "sends-before-closing", withAgent, "its last Send arrives whole before its close", func(s *session) {
			s.command(agent.Message{Op: agent.Close, Length: 100_000})
			s.carries(s.next(rdmap.OpSend), 0, 100_000)
			s.ends()
		}),
	)
}

// carries requires that a message of the agent's has its arena's bytes.
func (s *session) carries(m peer.Message, offset, size int) {
	s.require(bytes.Equal(m.Payload, agent.Pattern(offset, size)), "a %v of %d bytes, which are not the %d that were posted", m.Op(), len(m.Payload), size)
}

// sample has the peer send a message of each basic kind that it can, and gives their raw segments.
func (s *session) sample() [][]byte {
	tapped := &segmentTap{Link: s.Link}
	s.Link = tapped
	s.echo()
	if s.echo(); s.hasAgent {
		s.command(agent.Message{Op: agent.Read, Length: 8, Flags: agent.Trailed})
		s.send(peer.Response(s.readRequest(), data(8)), s.read(s.arena(), 8))
		for range 3 {
			s.anyOf(rdmap.OpWrite, rdmap.OpSend, rdmap.OpReadResponse)
		}
	}
	return tapped.segments
}

type segmentTap struct {
	peer.Link
	segments [][]byte
}

func (t *segmentTap) ReadSegment() ([]byte, error) {
	segment, err := t.Link.ReadSegment()
	if err == nil {
		t.segments = append(t.segments, segment)
	}
	return segment, err
}

// sends makes a case about every segment of a sample.
func sends(r *rule.Rule, name, expected string, holds func(raw []byte, segment peer.Segment) bool) *Case {
	return does(r, name, anyPeer, expected, func(s *session) {
		for _, raw := range s.sample() {
			segment, _ := peer.ParseSegment(raw) // the peer has parsed it
			s.require(holds(raw, segment), "a %v has the header % x", segment.Op(), raw[:segment.Size()])
		}
	})
}

// Putting a message together checks that its offsets leave no hole, and that it keeps its STag.
func sentSegmentCases() []*Case {
	const long = 150_000
	ops := map[agent.Op]rdmap.Opcode{agent.Send: rdmap.OpSend, agent.Write: rdmap.OpWrite}
	posted := func(s *session, op agent.Op, size int) peer.Message {
		s.command(agent.Message{Op: op, Length: uint32(size)})
		m := s.next(ops[op])
		s.carries(m, 0, size)
		s.require(!m.Tagged || size == 0 || m.STag == ourSTag && m.Offset == ourOffset, "a Write to offset %#x of STag %v", m.Offset, m.STag)
		s.report(agent.Done)
		return m
	}
	return []*Case{
		sends(rule.DDPReserved, "reserved-sent", "the reserved bits of its DDP headers are zero", func(raw []byte, _ peer.Segment) bool { return raw[0]&ddpReserved == 0 }),
		sends(rule.UntaggedVersion, "version-sent", "its segments have DDP version 1", func(_ []byte, g peer.Segment) bool { return g.Version == ddp.Version }),
		starts(rule.MSNSequence, "msn-sent", anyPeer, "the MSNs of each of its queues count up from 1", func(s *session) {
			tapped := &segmentTap{Link: s.Link}
			s.Link = tapped
			s.start()
			s.sample()
			last := map[uint32]uint32{}
			for _, raw := range tapped.segments {
				if g, _ := peer.ParseSegment(raw); !g.Tagged && g.Last {
					last[g.Queue]++
					s.require(g.MSN == last[g.Queue], "message %d of queue %d has MSN %d", last[g.Queue], g.Queue, g.MSN)
				}
			}
		}),
		does(rule.UntaggedOffsets, "long-send-sent", withAgent, "the segments of its long Send cover it from offset 0", func(s *session) { posted(s, agent.Send, long) }),
		does(rule.TaggedOffsets, "long-write-sent", withAgent, "the segments of its long Write cover the range that was posted", func(s *session) { posted(s, agent.Write, long) }),
		does(rule.IncreasingOffsets, "offsets-rise", withAgent, "it sends a message's segments by rising offset", func(s *session) {
			for _, op := range []agent.Op{agent.Send, agent.Write} {
				byOffset := func(a, b peer.Segment) int { return cmp.Compare(a.Offset, b.Offset) }
				s.require(slices.IsSortedFunc(posted(s, op, long).Segments, byOffset), "the offsets of a %v fall", ops[op])
			}
		}),
		does(rule.EmptyMessage, "empty-sent", withAgent, "its empty Send and Write are one segment each", func(s *session) {
			for _, op := range []agent.Op{agent.Send, agent.Write} {
				s.require(len(posted(s, op, 0).Segments) == 1, "an empty %v in several segments", ops[op])
			}
		}),
	}
}
