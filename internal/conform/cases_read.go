package conform

import (
	"bytes"
	"errors"
	"slices"

	"github.com/iwarp/iwarp/internal/agent"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

// Reads, in both directions: RFC 5040 4.4, 5.2, 6.1 and 7.2.

func readCases() []*Case { return slices.Concat(sourceCases(), sourceErrorCases(), sinkCases()) }

func sourceCases() []*Case {
	ranged := func(name, what string, offset, size int) *Case {
		return does(rule.ReadAnswered, name, withAgent, "a Read of "+what+" is answered with those bytes", func(s *session) {
			s.send(s.read(s.arena().plus(offset), size))
			s.response(agent.Pattern(offset, size))
		})
	}
	empty := func(name, what string, from place) *Case {
		return does(rule.ReadAnswered, name, anyPeer, "an empty Read "+what+" gets an empty response", func(s *session) {
			s.send(s.read(from, 0))
			s.response(nil)
		})
	}
	sink := func(name, what string, to place) *Case {
		return does(rule.SinkCopied, name, withAgent, what+" is copied into the response", func(s *session) {
			s.send(s.Read(rdmap.ReadRequest{SinkSTag: to.stag, SinkOffset: to.offset, Size: 64, SourceSTag: s.advert.STag, SourceOffset: s.advert.Base}))
			m := s.response(agent.Pattern(0, 64))
			s.require(m.STag == to.stag && m.Offset == to.offset, "a response for offset %#x of STag %v", m.Offset, m.STag)
		})
	}
	return []*Case{
		ranged("read-first-byte", "a region's first byte", 0, 1), ranged("read-last-byte", "a region's last byte", agent.ArenaSize-1, 1),
		ranged("read-unaligned", "an odd range across pages", 4093, 4099), ranged("read-whole-region", "a whole region", 0, agent.ArenaSize),
		empty("empty-read-stag-zero", "of STag 0", place{}), empty("empty-read-strange-stag", "of an unknown STag", place{strangeSTag, 0}),
		empty("empty-read-last-offset", "at offset 2^64-1", place{strangeSTag, 1<<64 - 1}),
		sink("sink-any", "a sink with no zero byte", place{0xfedcba98, 0xfedc_ba98_7654_3211}), sink("sink-zero", "a sink of STag 0 and offset 0", place{}),
		sink("sink-at-the-top", "a sink that ends just below 2^64", place{ourSTag, 1<<64 - 65}),
		does(rule.ResponseOrder, "responses-in-order", withAgent, "as many Reads as its IRD allows are answered in order", func(s *session) {
			var burst []peer.Segment
			size := func(i int) int { return 1 + (i+1)%2*20000 }
			for i := range s.depth() {
				burst = append(burst, s.read(s.arena().plus(i), size(i)))
			}
			s.send(burst...)
			for i := range burst {
				s.response(agent.Pattern(i, size(i)))
			}
		}),
		does(rule.ReadDepth, "ird-is-reused", withAgent, "each answered Read frees its place for another", func(s *session) {
			for range 4 * ourDepth {
				s.send(s.read(s.arena(), 8))
				s.response(agent.Pattern(0, 8))
			}
		}),
		does(rule.ReadDepth, "ird-overrun", withAgent, "Reads beyond its IRD end the connection, or wait; no response is spoiled", func(s *session) {
			const reads, size = 10 * ourDepth, 8000
			var burst []peer.Segment
			for i := range reads {
				burst = append(burst, s.read(s.arena().plus(i), size))
			}
			s.send(burst...)
			for i := range reads {
				e := s.event()
				// RFC 5040 6.2.1: a Terminate may be lost behind the responses, or cut one short.
				if e.Outcome == peer.Terminated || e.Outcome == peer.Closed || e.Outcome == peer.Reset || errors.Is(e.Err, rule.ClosedMidway) {
					s.result.Observed = e.String()
					return
				}
				if !bytes.Equal(e.Message.Payload, agent.Pattern(i, size)) {
					s.failOn(e, "in place of the next response")
				}
			}
		}),
		does(rule.Ordering, "read-after-write", withAgent, "a Read right behind a Write finds its bytes", func(s *session) {
			s.send(s.arena().write(data(50000)), s.read(s.arena().plus(49000), 1000))
			s.response(data(50000)[49000:])
		}),
	}
}

func sourceErrorCases() (cases []*Case) {
	for _, t := range forbiddenTargets() {
		cases = append(cases, refuses(t.read[0], "read-"+t.name, t.needs, "a Read of "+t.what,
			func(s *session) peer.Segment { return s.read(t.find(s), accessSize) }, t.read[1:]...))
	}
	return append(cases,
		refuses(rule.SourceRights, "read-write-only", withAgent, "a Read of a region that grants only writing",
			func(s *session) peer.Segment { return s.read(s.offer(agent.Writable), accessSize) }, rule.SourceValid),
		refuses(rule.SourceBounds, "read-greatest-size", withAgent, "a Read of 2^32-1 bytes from a small region", func(s *session) peer.Segment {
			return s.Read(rdmap.ReadRequest{SinkSTag: ourSTag, Size: 1<<32 - 1, SourceSTag: s.advert.STag, SourceOffset: s.advert.Base})
		}),
		does(rule.ReadRequestHeader, "request-too-short", anyPeer, "a Read Request of 24 bytes draws a Terminate", func(s *session) {
			s.send(readWith(func(g *peer.Segment) { g.Payload = g.Payload[:24] })(s), s.note())
			s.refused(allow(unspecified))
		}),
		refuses(rule.ReadRequestHeader, "request-too-long", anyPeer, "a Read Request of 32 bytes",
			readWith(func(g *peer.Segment) { g.Payload = append(g.Payload, 0, 0, 0, 0) }), unspecified),
	)
}

// provokeRead has the peer's application read a ping's text, and gives the valid response.
func (s *session) provokeRead() peer.Segment {
	switch {
	case s.hasAgent:
		s.command(agent.Message{Op: agent.Read, Length: textSize})
	case s.target.Initiator:
		s.skip("needs the agent: rping's client makes no Reads")
	default:
		if s.pinging {
			s.echo()
		}
		s.send(s.note())
		s.pinging = true
	}
	return peer.Response(s.readRequest(), pingText())
}

// readDone requires that the application has got the text.
func (s *session) readDone() {
	if s.hasAgent {
		s.require(s.report(agent.Done).Value == agent.Digest(pingText()), "the Read completed with other bytes than we had sent")
		return
	}
	s.next(rdmap.OpSend)
	s.echo()
}

func sinkCases() []*Case {
	taken := func(name, how string, send func(*session, peer.Segment)) *Case {
		return does(rule.ResponseTaken, name, anyPeer, "a Read Response "+how+" completes its Read", func(s *session) {
			send(s, s.provokeRead())
			s.readDone()
		})
	}
	bad := func(r *rule.Rule, name, what string, change func(*peer.Segment), others ...*rule.Rule) *Case {
		allowed := allow(r, others...)
		return does(r, name, anyPeer, "a Read Response "+what+" draws "+allowed.String(), func(s *session) {
			s.send(s.provokeRead().With(change))
			s.refused(allowed)
		})
	}
	// early requires that the agent reports nothing while the response lacks its end.
	early := func(name, expected string, flags agent.Flags) *Case {
		return does(rule.Ordering, name, withAgent, expected, func(s *session) {
			s.command(agent.Message{Op: agent.Read, Flags: flags, Length: textSize})
			pieces := inPieces(peer.Response(s.readRequest(), pingText()), textSize-1)
			if flags&agent.Trailed != 0 {
				s.next(rdmap.OpWrite)
			}
			s.send(pieces[0])
			s.quiet("before the end of the response")
			s.send(pieces[1])
			s.readDone()
		})
	}
	return []*Case{
		taken("response-whole", "in one segment", asItIs), taken("response-one-byte-segments", "in segments of one byte", byteByByte),
		taken("response-empty-last", "whose last segment is empty", emptyLast), taken("response-shuffled", "whose offsets do not rise", shuffled),
		does(rule.ReadRequestHeader, "request-sent", withAgent, "its Read Requests name what was posted, in order", func(s *session) {
			const reads, size = 8, 300
			s.command(agent.Message{Op: agent.Read, Count: reads, Length: size})
			for i := range reads {
				request := s.readRequest()
				s.require(request.SourceSTag == ourSTag && request.SourceOffset == ourOffset+uint64(i*size) && request.Size == size, "request %d is %+v", i, request)
				s.send(peer.Response(request, data(size)))
			}
			s.report(agent.Done)
		}),
		does(rule.ResponseTaken, "response-empty", withAgent, "an empty Read Response completes its empty Read", func(s *session) {
			s.command(agent.Message{Op: agent.Read})
			s.send(peer.Response(s.readRequest(), nil))
			s.report(agent.Done)
		}),
		early("read-completes-last", "a Read completes only with the last segment of its response", 0),
		early("completions-in-order", "a Write does not complete before the Read that was posted before it", agent.Trailed),
		bad(rule.STagValid, "response-strange-stag", "for an unknown STag", func(g *peer.Segment) { g.STag = strangeSTag }),
		bad(rule.STagBounds, "response-behind-region", "far behind its region", func(g *peer.Segment) { g.Offset += 1 << 32 }),
		does(rule.ReadResponseRange, "response-too-short", anyPeer, "a Read Response that is too short draws a Terminate, if that is checked", func(s *session) {
			s.send(s.provokeRead().With(func(g *peer.Segment) { g.Payload = g.Payload[:textSize-1] }))
			s.mayRefuse(allow(unspecified))
		}),
		refuses(rule.ReadResponseRange, "response-unasked", anyPeer, "a Read Response for an unknown STag, with no Read outstanding,",
			func(*session) peer.Segment { return peer.Tagged(rdmap.OpReadResponse, strangeSTag, 0, data(8)) }, unspecified),
	}
}
