package conform

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/agent"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

// RDMAP's control byte, Sends and Writes: RFC 5040 4.1, 5.1, 5.3, 5.5 and 7.2.

func messageCases() []*Case {
	return slices.Concat(controlCases(), given(withAgent, sendCases()...), given(withAgent, invalidationCases()...))
}

func asOp(op rdmap.Opcode) func(*peer.Segment) { return func(g *peer.Segment) { g.ULP = op.Control() } }

func controlCases() (cases []*Case) {
	// Version 0 is the RDMA Consortium's, and valid too.
	for _, version := range []uint8{2, 3} {
		change := func(g *peer.Segment) { g.ULP = g.ULP&0x3f | version<<6 }
		name, what := fmt.Sprint("-version-", version), fmt.Sprint(" of RDMAP version ", version)
		cases = append(cases,
			refuses(rule.Version, "send"+name, anyPeer, "a Send"+what, noteWith(change)),
			refuses(rule.Version, "read"+name, anyPeer, "a Read Request"+what, readWith(change)),
			refuses(rule.Version, "write"+name, anyPeer, "a Write"+what, func(*session) peer.Segment { return peer.Write(1, 0, nil).With(change) }))
	}
	for op := rdmap.OpAtomicResponse + 1; op < 16; op++ {
		cases = append(cases, refuses(rule.Opcode, fmt.Sprint("opcode-", uint8(op)), anyPeer, "the reserved "+op.String(), noteWith(asOp(op))))
	}
	stray := func(g *peer.Segment) { g.ULPWord = uint32(strangeSTag) }
	return append(cases,
		refuses(rule.Opcode, "opcode-tagged", anyPeer, "a reserved opcode in a tagged message", func(*session) peer.Segment { return peer.Tagged(15, 1, 0, nil) }),
		refuses(rule.OpcodeQueue, "send-tagged", anyPeer, "a tagged Send", func(*session) peer.Segment { return peer.Tagged(rdmap.OpSend, 1, 0, data(noteSize)) }, unspecified),
		does(rule.OpcodeQueue, "write-untagged", anyPeer, "an untagged Write draws a Terminate", func(s *session) {
			note := s.note()
			s.send(peer.Untagged(rdmap.OpWrite, note.MSN, nil), note)
			s.refused(allow(unspecified))
		}),
		refuses(rule.OpcodeQueue, "send-to-read-queue", anyPeer, "a Send to queue 1", noteWith(func(g *peer.Segment) { g.Queue, g.MSN = rdmap.QueueRequest, 1 }), unspecified),
		refuses(rule.OpcodeQueue, "read-to-send-queue", anyPeer, "a Read Request to queue 0", readWith(func(g *peer.Segment) { g.Queue = rdmap.QueueSend }), unspecified),
		delivered(rule.RDMAPReserved, "reserved-ignored-send", "the reserved bits of a Send's control byte are ignored", func(s *session, note peer.Segment) {
			s.reserving(note, 1, rdmapReserved)
		}),
		placed(rule.RDMAPReserved, "reserved-ignored-write", "the reserved bits of a Write's control byte are ignored", 0, 16, func(s *session, write peer.Segment) {
			s.reserving(write, 1, rdmapReserved)
		}),
		does(rule.RDMAPReserved, "reserved-ignored-read", anyPeer, "the reserved bits of a Read Request's control byte are ignored", func(s *session) {
			s.reserving(s.read(place{1, 0}, 0), 1, rdmapReserved)
			s.response(nil)
		}),
		delivered(rule.UnusedSTag, "stag-ignored-send", "the STag field of a plain Send is ignored", func(s *session, note peer.Segment) { s.send(note.With(stray)) }),
		does(rule.UnusedSTag, "stag-ignored-read", anyPeer, "the STag field of a Read Request is ignored", func(s *session) {
			s.send(readWith(stray)(s))
			s.response(nil)
		}),
		delivered(rule.SendDelivered, "send-solicited", "a Send with Solicited Event is delivered", func(s *session, note peer.Segment) {
			s.send(note.With(asOp(rdmap.OpSendSolicited)))
		}),
		sends(rule.RDMAPReserved, "reserved-sent", "the reserved bits of its control bytes are zero", func(_ []byte, g peer.Segment) bool { return g.ULP&rdmapReserved == 0 }),
		sends(rule.Version, "version-sent", "its messages have RDMAP version 1", func(_ []byte, g peer.Segment) bool { return g.ULP>>6 == rdmap.Version }),
		sends(rule.UnusedSTag, "stag-zero-sent", "the STag field of its plain Sends and Read Requests is zero", func(_ []byte, g peer.Segment) bool { return g.ULPWord == 0 }),
		sends(rule.OpcodeQueue, "queues-sent", "each of its messages has the buffer model and the queue of its opcode", func(_ []byte, g peer.Segment) bool {
			return g.Tagged == g.Op().Tagged() && g.Queue == g.Op().Queue()
		}),
	)
}

func sendCases() []*Case {
	sized := func(name, what string, size int) *Case {
		return does(rule.SendDelivered, name, anyPeer, what+" completes one receive, with its length", func(s *session) {
			send := s.Send(data(size))
			s.send(send)
			s.received(send)
			s.echo()
		})
	}
	sent := func(name string, flags agent.Flags, op rdmap.Opcode) *Case {
		return does(rule.SendDelivered, name, anyPeer, "its application can send a "+op.String(), func(s *session) {
			s.command(agent.Message{Op: agent.Send, Flags: flags, Length: 40})
			m := s.next(op)
			s.carries(m, 0, 40)
			s.require(!op.Invalidates() || ddp.STag(m.ULPWord) == ourSTag, "it names STag %v", ddp.STag(m.ULPWord))
		})
	}
	inOrder := func(name string, command agent.Op, op rdmap.Opcode) *Case {
		return does(rule.Ordering, name, anyPeer, fmt.Sprintf("its %vs leave in the order that they were posted", op), func(s *session) {
			s.command(agent.Message{Op: command, Count: agent.MaxCount, Length: 100})
			for i := range agent.MaxCount {
				s.carries(s.next(op), i*100, 100)
			}
		})
	}
	return []*Case{
		sized("send-empty", "an empty Send", 0), sized("send-one-byte", "a Send of one byte", 1),
		sized("send-fills-receive", "a Send as long as its receive", agent.ReceiveSize),
		does(rule.Ordering, "sends-delivered-in-order", anyPeer, "Sends for all its receives at once are delivered in order", func(s *session) {
			var burst []peer.Segment
			for i := range agent.Receives {
				burst = append(burst, s.Send(data(5000-i*700)))
			}
			s.send(burst...)
			for _, send := range burst {
				s.received(send)
			}
		}),
		does(rule.WritePlaced, "write-takes-no-receive", anyPeer, "Writes complete no receive", func(s *session) {
			s.send(slices.Repeat([]peer.Segment{s.arena().write(data(8))}, 2*agent.Receives)...)
			s.echo()
		}),
		does(rule.Ordering, "write-before-send", anyPeer, "when a Send is delivered, the Write before it is in place", func(s *session) {
			const size = 100_000
			s.send(s.arena().write(data(size)))
			s.command(agent.Message{Op: agent.Send, Length: size})
			s.require(bytes.Equal(s.next(rdmap.OpSend).Payload, data(size)), "the application found other bytes than we had written")
		}),
		sent("solicited-sent", agent.Solicited, rdmap.OpSendSolicited), sent("invalidate-sent", agent.Invalidate, rdmap.OpSendInvalidate),
		sent("solicited-invalidate-sent", agent.Solicited|agent.Invalidate, rdmap.OpSendSolicitedInvalidate),
		inOrder("sends-sent-in-order", agent.Send, rdmap.OpSend), inOrder("writes-sent-in-order", agent.Write, rdmap.OpWrite),
	}
}

// invalidate has a region offered, and invalidates it with a Send of the given kind.
// It also gives the STag that the completion names.
func (s *session) invalidate(op rdmap.Opcode) (_ place, named ddp.STag) {
	offer := s.do(agent.Message{Op: agent.Offer, Flags: readWrite | agent.Invalidate})
	send := s.SendInvalidate(offer.STag, data(8)).With(asOp(op))
	s.send(send)
	e := s.event()
	if e.Outcome == peer.Terminated && offer.Flags&agent.Invalidate == 0 && cannotInvalidate().has(e.Terminate.Code) {
		s.skip("the RNIC has no windows, and lets no plain region be invalidated")
	}
	if e.Outcome != peer.Delivered {
		s.failOn(e, "in place of the report of the Send")
	}
	report, _ := agent.ParseMessage(e.Message.Payload) // other bytes name no STag
	return place{offer.STag, s.advert.Base + agent.OfferStart}, report.STag
}

func (s *session) invalidated() place {
	p, _ := s.invalidate(rdmap.OpSendInvalidate)
	return p
}

// cannotInvalidate has the code under both its error types (RFC 5040 figure 9), and those of the
// checks in RFC 5040 7.2.
func cannotInvalidate() allowed {
	a := allow(rule.CannotInvalidate, rule.SourceValid, rule.SourceStream)
	a.codes = slices.Insert(a.codes, 1, rule.Code{Layer: rule.LayerRDMAP, Type: 2, Number: rule.CannotInvalidate.Code.Number})
	return a
}

func invalidationCases() []*Case {
	refused := func(name, what string, stag func(*session) ddp.STag) *Case {
		return does(rule.CannotInvalidate, name, anyPeer, "a Send that invalidates "+what+" draws "+cannotInvalidate().String(), func(s *session) {
			s.send(s.SendInvalidate(stag(s), data(8)), s.read(place{1, 0}, 0))
			s.refused(cannotInvalidate())
		})
	}
	return []*Case{
		does(rule.CannotInvalidate, "invalidate-reported", anyPeer, "the completion of a Send with Invalidate names its STag", func(s *session) {
			p, named := s.invalidate(rdmap.OpSendInvalidate)
			s.require(named == p.stag, "it names STag %v, not %v", named, p.stag)
		}),
		does(rule.CannotInvalidate, "invalidate-solicited", anyPeer, "a solicited Send with Invalidate is delivered, and invalidates", func(s *session) {
			p, _ := s.invalidate(rdmap.OpSendSolicitedInvalidate)
			s.offend(p.write(data(accessSize)))
			s.stops()
		}),
		refuses(rule.STagValid, "write-invalidated", anyPeer, "a Write to an STag that we have invalidated",
			func(s *session) peer.Segment { return s.invalidated().write(data(accessSize)) }),
		refuses(rule.SourceValid, "read-invalidated", anyPeer, "a Read of an STag that we have invalidated",
			func(s *session) peer.Segment { return s.read(s.invalidated(), accessSize) }),
		refused("invalidate-strange-stag", "an unknown STag", func(*session) ddp.STag { return strangeSTag }),
		refused("invalidate-wrong-key", "an STag whose lowest bit is wrong", func(s *session) ddp.STag { return s.offer(readWrite|agent.Invalidate).stag ^ 1 }),
		refused("invalidate-other-domain", "an STag of another protection domain", func(s *session) ddp.STag {
			return s.offer(readWrite | agent.Invalidate | agent.Foreign).stag
		}),
	}
}
