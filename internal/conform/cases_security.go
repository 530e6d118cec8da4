package conform

import (
	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/agent"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

// That a refused access has had no effect: RFC 5042 6, and RFC 5040 8.1.1.

func securityCases() []*Case {
	unwritten := func(r *rule.Rule, name, what string, find func(*session) place) *Case {
		return does(r, name, anyPeer, "no byte is placed by a Write to "+what, func(s *session) {
			s.offend(find(s).write(data(accessSize)))
			s.untouched()
		})
	}
	// Any segment that comes is a leak, whether or not its message is ever finished.
	unread := func(r *rule.Rule, name, what string, size int, find func(*session) place) *Case {
		return does(r, name, anyPeer, "no byte outside its rights is given to a Read of "+what, func(s *session) {
			from := find(s)
			tapped := &segmentTap{Link: s.Link}
			s.Link = tapped
			s.send(s.read(from, size))
			s.event()
			given := 0
			for _, raw := range tapped.segments {
				if g, _ := peer.ParseSegment(raw); g.Op() == rdmap.OpReadResponse {
					given += len(g.Payload)
				}
			}
			s.require(given <= size-accessSize, "it sent %d bytes", given)
		})
	}
	offered := func(flags agent.Flags, offset int) func(*session) place {
		return func(s *session) place { return s.offer(flags).plus(offset) }
	}
	return given(withAgent,
		unwritten(rule.OtherDomain, "other-domain-unwritten", "another protection domain", offered(readWrite|agent.Foreign, 0)),
		unread(rule.OtherDomain, "other-domain-unread", "another protection domain", accessSize, offered(readWrite|agent.Foreign, 0)),
		unwritten(rule.BufferOverrun, "below-unwritten", "the bytes below a region", offered(readWrite, -accessSize)),
		unwritten(rule.BufferOverrun, "behind-unwritten", "the bytes behind a region", offered(readWrite, agent.OfferSize)),
		unread(rule.BufferOverrun, "behind-unread", "a region and the bytes behind it", agent.OfferSize+accessSize, offered(readWrite, 0)),
		unwritten(rule.AfterRevoking, "revoked-unwritten", "a deregistered region", (*session).revoked),
		unwritten(rule.AfterRevoking, "invalidated-unwritten", "an invalidated STag", (*session).invalidated),
		unread(rule.AfterRevoking, "revoked-unread", "a deregistered region", accessSize, (*session).revoked),
		unwritten(rule.AccessRights, "read-only-unwritten", "a region that grants only reading", offered(agent.Readable, 0)),
		unread(rule.AccessRights, "write-only-unread", "a region that grants only writing", accessSize, offered(agent.Writable, 0)),
		does(rule.OtherDomain, "other-connection-unwritten", responder, "no byte is placed by a Write to another connection's STag", func(s *session) {
			intruder := s.open()
			intruder.start()
			intruder.offend(s.arena().write(data(accessSize)))
			intruder.stops()
			s.holds(0, agent.Pattern(0, accessSize))
		}),
		does(rule.StreamsApart, "error-ends-one-connection", responder, "one connection's error leaves another alone", func(s *session) {
			other := s.open()
			other.start()
			other.offend(strayWrite(other))
			other.stops()
			s.echo()
		}),
		does(rule.StreamsApart, "stall-holds-one-connection", responder, "a connection that stops inside a message holds up no other", func(s *session) {
			other := s.open()
			other.start()
			s.send(s.note().Split(8)[0])
			other.echo()
		}),
		does(rule.STagRandom, "stags-unpredictable", anyPeer, "its STags do not count up", func(s *session) {
			// The low byte is a key, which alone is guessed in a few tries.
			var stags []ddp.STag
			far := false
			for i := range 6 {
				stags = append(stags, s.offer(readWrite).stag)
				step := int64(stags[i]>>8) - int64(stags[max(i-1, 0)]>>8)
				far = far || max(step, -step) > 16
			}
			s.require(far, "it gave out %v", stags)
		}),
	)
}
