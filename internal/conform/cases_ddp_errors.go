package conform

import (
	"fmt"
	"slices"

	"github.com/iwarp/iwarp/internal/agent"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

// What DDP must refuse: RFC 5041 7.

func ddpErrorCases() []*Case {
	return slices.Concat(headerErrorCases(), taggedErrorCases(), untaggedErrorCases(), given(withAgent,
		does(rule.NothingAfterDDP, "write-after-error", anyPeer, "a Write behind a refused segment is not placed", func(s *session) {
			s.offend(peer.Write(strangeSTag, 0, data(8)), s.arena().write(data(64)))
			s.untouched()
		}),
		does(rule.NothingAfterDDP, "send-after-error", anyPeer, "a Send behind a refused segment is not delivered", func(s *session) {
			note := s.note()
			s.offend(peer.Write(strangeSTag, 0, data(8)), note)
			s.undelivered(note)
		}),
	))
}

// noteWith and readWith give an offence: a valid message with one change.
func noteWith(change func(*peer.Segment)) func(*session) peer.Segment {
	return func(s *session) peer.Segment { return s.note().With(change) }
}

func readWith(change func(*peer.Segment)) func(*session) peer.Segment {
	return func(s *session) peer.Segment { return s.read(place{1, 0}, 0).With(change) }
}

func headerErrorCases() (cases []*Case) {
	// Version 0 is the RDMA Consortium's, but a stream cannot change to it (RFC 5041 4.1).
	for _, version := range []uint8{0, 2, 3} {
		change := func(g *peer.Segment) { g.Version = version }
		cases = append(cases,
			refuses(rule.UntaggedVersion, fmt.Sprint("untagged-version-", version), anyPeer, fmt.Sprint("a Send of DDP version ", version), noteWith(change)),
			refuses(rule.TaggedVersion, fmt.Sprint("tagged-version-", version), anyPeer, fmt.Sprint("a Write of DDP version ", version),
				func(*session) peer.Segment { return peer.Write(1, 0, nil).With(change) }))
	}
	cut := func(name, what string, segment peer.Segment, size int) *Case {
		return does(rule.SegmentHeader, name, anyPeer, what+" draws a Terminate", func(s *session) {
			s.wrote(s.PostBytes(segment.Bytes()[:size], s.note().Bytes()))
			s.refused(allow(unspecified))
		})
	}
	return append(cases,
		cut("tagged-header-cut", "a tagged segment of 10 bytes", peer.Write(1, 0, nil), 10),
		cut("untagged-header-cut", "an untagged segment of 14 bytes", peer.Untagged(rdmap.OpSend, 1, nil), 14))
}

// target is a place that an access of 16 bytes must not reach, and the errors that say why.
type target struct {
	name, what string
	needs      need
	find       func(*session) place
	// write and read have the rule first, and then those whose codes fit as well.
	write, read []*rule.Rule
}

// accessSize is that of an access to a target.
const accessSize = 16

func forbiddenTargets() []target {
	at := func(p place) func(*session) place { return func(*session) place { return p } }
	offered := func(flags agent.Flags, offset int) func(*session) place {
		return func(s *session) place { return s.offer(flags).plus(offset) }
	}
	rules := func(r ...*rule.Rule) []*rule.Rule { return r }
	invalid, invalidSource := rules(rule.STagValid), rules(rule.SourceValid)
	bounds, sourceBounds := rules(rule.STagBounds), rules(rule.SourceBounds)
	return []target{
		{"strange-stag", "an unknown STag", anyPeer, at(place{strangeSTag, 0}), invalid, invalidSource},
		// An RNIC may keep STag 0 for its kernel, and then knows it.
		{"stag-zero", "STag 0", anyPeer, at(place{}), rules(rule.STagValid, rule.STagStream), rules(rule.SourceValid, rule.SourceStream, rule.SourceRights)},
		{"wrong-key", "an STag whose lowest bit is wrong", withAgent, func(s *session) place { return place{s.advert.STag ^ 1, s.advert.Base} }, invalid, invalidSource},
		{"revoked", "a deregistered region", withAgent, (*session).revoked, invalid, invalidSource},
		{"other-domain", "a region of another protection domain", withAgent, offered(readWrite|agent.Foreign, 0),
			rules(rule.STagStream, rule.STagValid), rules(rule.SourceStream, rule.SourceValid)},
		{"before-start", "a range that begins a byte before its region", withAgent, offered(readWrite, -1), bounds, sourceBounds},
		{"past-end", "a range that ends a byte behind its region", withAgent, offered(readWrite, agent.OfferSize-accessSize+1), bounds, sourceBounds},
		{"behind-end", "a range wholly behind its region", withAgent, offered(readWrite, agent.OfferSize), bounds, sourceBounds},
		{"high-offset", "a range 2^32 bytes behind a valid one", withAgent, func(s *session) place { return place{s.advert.STag, s.advert.Base + 1<<32} }, bounds, sourceBounds},
		{"wrap", "a range that wraps around 2^64", withAgent, func(s *session) place { return place{s.advert.STag, nearWrap} },
			rules(rule.OffsetWrap, rule.STagBounds), rules(rule.SourceWrap, rule.SourceBounds)},
	}
}

func taggedErrorCases() (cases []*Case) {
	for _, t := range forbiddenTargets() {
		cases = append(cases, refuses(t.write[0], "write-"+t.name, t.needs, "a Write to "+t.what,
			func(s *session) peer.Segment { return t.find(s).write(data(accessSize)) }, t.write[1:]...))
	}
	return append(cases,
		// DDP has no code for rights, so RNICs also use RDMAP's.
		refuses(rule.STagWritable, "write-read-only", withAgent, "a Write to a region that grants only reading",
			func(s *session) peer.Segment { return s.offer(agent.Readable).write(data(accessSize)) }, rule.STagStream, rule.SourceRights),
		refuses(rule.STagBounds, "write-overruns-later", withAgent, "a Write whose second segment leaves its region", func(s *session) peer.Segment {
			pieces := s.offer(readWrite).plus(agent.OfferSize - 8).write(data(16)).Split(8)
			s.send(pieces[0])
			return pieces[1]
		}),
		refuses(rule.STagValid, "write-changes-stag", withAgent, "a Write whose second segment has an unknown STag", func(s *session) peer.Segment {
			pieces := s.arena().write(data(16)).Split(8)
			s.send(pieces[0])
			return pieces[1].With(func(g *peer.Segment) { g.STag = strangeSTag })
		}),
	)
}

// room is the size of the application's next receive.
func (s *session) room() int {
	if s.hasAgent {
		return agent.ReceiveSize
	}
	return noteSize
}

func untaggedErrorCases() []*Case {
	queue := func(n uint32) func(*peer.Segment) { return func(g *peer.Segment) { g.Queue = n } }
	far := func(g *peer.Segment) { g.MSN += 1 << 30 }
	return []*Case{
		refuses(rule.QueueNumber, "queue-4", anyPeer, "a Send to queue 4", noteWith(queue(4))),
		refuses(rule.QueueNumber, "queue-high-bits", anyPeer, "a Send to queue 2^31", noteWith(queue(1<<31))),
		refuses(rule.QueueNumber, "read-queue-4", anyPeer, "a Read Request to queue 4", readWith(queue(4))),
		// An MSN outside the range also has no buffer.
		refuses(rule.MSNRange, "send-msn-repeated", anyPeer, "a Send with the MSN of a delivered one", func(s *session) peer.Segment {
			s.echo()
			return s.note().With(func(g *peer.Segment) { g.MSN-- })
		}, rule.NoBuffer),
		refuses(rule.MSNRange, "send-msn-zero", anyPeer, "a Send with MSN 0", noteWith(func(g *peer.Segment) { g.MSN = 0 }), rule.NoBuffer),
		refuses(rule.MSNRange, "send-msn-far", anyPeer, "a Send whose MSN is 2^30 ahead", noteWith(far), rule.NoBuffer),
		refuses(rule.MSNRange, "read-msn-zero", anyPeer, "a Read Request with MSN 0", readWith(func(g *peer.Segment) { g.MSN = 0 }), rule.NoBuffer),
		refuses(rule.MSNRange, "read-msn-far", anyPeer, "a Read Request whose MSN is 2^30 ahead", readWith(far), rule.NoBuffer),
		does(rule.NoBuffer, "no-receive", withAgent, "a Send that finds no receive draws "+allow(rule.NoBuffer, rule.MSNRange).String()+", or waits", func(s *session) {
			s.exhaust()
			s.send(s.note())
			if e := s.event(); e.Outcome != peer.Silent { // RFC 5041 7.1 lets it hold the stream
				s.judge(e, allow(rule.NoBuffer, rule.MSNRange))
			}
		}),
		refuses(rule.MessageOffset, "offset-behind-buffer", anyPeer, "a Send's segment that begins behind its receive",
			noteWith(func(g *peer.Segment) { g.Offset = 1 << 20 }), rule.MessageTooLong),
		refuses(rule.MessageOffset, "offset-wraps", anyPeer, "a Send's segment whose offset and length wrap around 2^32",
			noteWith(func(g *peer.Segment) { g.Offset = 1<<32 - 8 }), rule.MessageTooLong),
		refuses(rule.MessageTooLong, "send-one-byte-too-long", anyPeer, "a Send one byte longer than its receive",
			func(s *session) peer.Segment { return s.Send(data(s.room() + 1)) }),
		refuses(rule.MessageTooLong, "send-too-long-later", anyPeer, "a Send that leaves its receive in a later segment", func(s *session) peer.Segment {
			pieces := inPieces(s.Send(data(s.room()+8)), s.room()-8)
			s.send(pieces[0])
			return pieces[1]
		}),
	}
}

// exhaust uses up the agent's receives.
func (s *session) exhaust() {
	s.do(agent.Message{Op: agent.Hold})
	for range agent.Receives - 1 {
		s.echo()
	}
}
