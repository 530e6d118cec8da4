package conform

import (
	"fmt"
	"slices"
	"strings"

	"github.com/iwarp/iwarp/internal/agent"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

// Enhanced connection establishment: RFC 6581.

func enhancedCases() []*Case {
	return append(given(enhanced, slices.Concat(given(responder, responderTermsCases()...), given(initiator, initiatorTermsCases()...), []*Case{
		badFrame(rule.EnhancedData, "terms-cut-short", "an enhanced frame with 2 bytes of private data", withLength(2)).crashingSiwCaller(),
		ordRespected(1), ordRespected(4),
	})...), starts(rule.EnhancedInKind, "revision-1", responder, "a request without RFC 6581 is accepted, and answered without it", func(s *session) {
		s.ours.Revision, s.ours.Terms = 1, nil
		s.greetPlainly()
	}))
}

// greetPlainly leaves rping alone, which may be without a Read depth if none is negotiated.
func (s *session) greetPlainly() {
	s.greet()
	s.require(s.theirs.Terms == nil, "an enhanced answer")
	if s.hasAgent {
		s.proceed()
	}
}

// ordRespected withholds our responses for a moment.
func ordRespected(ird int) *Case {
	const reads, size = 8, 16
	return starts(rule.InitiatorDepth, fmt.Sprint("reads-within-ird-", ird), withAgent, fmt.Sprintf("with our IRD at %d, it never has more Reads outstanding", ird), func(s *session) {
		s.ours.Terms.IRD = ird
		s.start()
		s.command(agent.Message{Op: agent.Read, Count: reads, Length: size})
		waiting := []rdmap.ReadRequest{s.readRequest()}
		for e := s.briefly(); e.Outcome != peer.Silent; e = s.briefly() {
			request, ok := e.Message.ReadRequest()
			if waiting = append(waiting, request); !ok {
				s.failOn(e, "among the Read Requests")
			}
			s.require(len(waiting) <= ird, "%d Reads outstanding", len(waiting))
		}
		for i := range reads {
			if i == len(waiting) {
				waiting = append(waiting, s.readRequest())
			}
			s.send(peer.Response(waiting[i], data(size)))
		}
		s.report(agent.Done)
	})
}

// answers makes a case about the terms with which a responder answers ours.
func answers(r *rule.Rule, name, expected string, ours llp.Terms, holds func(theirs llp.Terms) bool) *Case {
	return starts(r, name, anyPeer, expected, func(s *session) {
		s.ours.Terms = &ours
		s.sendGreeting()
		s.answer()
		s.require(s.theirs.Terms != nil, "an answer that is not enhanced")
		if s.theirs.Reject { // RFC 6581 7 and 9.1 allow that for terms that do not suit
			s.skip("the peer rejects these terms")
		}
		s.require(holds(*s.theirs.Terms), "its terms are %+v", *s.theirs.Terms)
	})
}

func responderTermsCases() []*Case {
	const depth = 4
	ordWithin := func(ird int) *Case {
		return answers(rule.ResponderORD, fmt.Sprint("ord-within-ird-", ird), fmt.Sprintf("with our IRD at %d, its ORD is no more", ird),
			llp.Terms{IRD: ird, ORD: depth}, func(t llp.Terms) bool { return t.ORD <= ird })
	}
	namesRTR := func(name string, offer llp.RTR) *Case {
		return answers(rule.RTRAgreed, name, fmt.Sprintf("offered %v as ready-to-receive, it names at least one kind", offer),
			llp.Terms{IRD: depth, ORD: depth, PeerToPeer: true, RTR: offer}, func(t llp.Terms) bool { return t.RTR != 0 })
	}
	return append(rtrCases(), []*Case{
		answers(rule.EnhancedInKind, "enhanced-answer", "an enhanced request gets an enhanced answer", llp.Terms{IRD: depth, ORD: depth}, func(llp.Terms) bool { return true }),
		starts(rule.EnhancedInKind, "revision-2-plain", overTCP, "revision 2 without the S flag is answered without it", func(s *session) {
			s.ours.Terms = nil
			s.greetPlainly()
		}),
		ordWithin(0), ordWithin(1), ordWithin(depth),
		answers(rule.UnnegotiatedDepth, "ord-unnegotiated", "our ORD of 0x3FFF is answered with that IRD",
			llp.Terms{IRD: depth, ORD: llp.Unnegotiated}, func(t llp.Terms) bool { return t.IRD == llp.Unnegotiated }),
		answers(rule.UnnegotiatedDepth, "ird-unnegotiated", "our IRD of 0x3FFF is answered with that ORD",
			llp.Terms{IRD: llp.Unnegotiated, ORD: depth}, func(t llp.Terms) bool { return t.ORD == llp.Unnegotiated }),
		answers(rule.ConnectionModel, "peer-to-peer-mirrored", "the peer-to-peer flag is answered with the same",
			llp.Terms{IRD: depth, ORD: depth, PeerToPeer: true, RTR: llp.RTRAny}, func(t llp.Terms) bool { return t.PeerToPeer }),
		answers(rule.ConnectionModel, "client-server-mirrored", "a client-server request gets a client-server answer",
			llp.Terms{IRD: depth, ORD: depth}, func(t llp.Terms) bool { return !t.PeerToPeer && t.RTR == 0 }),
		answers(rule.RTRFlags, "flags-ignored", "ready-to-receive flags in a client-server request are ignored",
			llp.Terms{IRD: depth, ORD: depth, RTR: llp.RTRAny}, func(t llp.Terms) bool { return !t.PeerToPeer && t.RTR == 0 }),
		namesRTR("names-one-of-all", llp.RTRAny), namesRTR("names-one-for-send", llp.RTRSend), namesRTR("names-one-for-none", 0),
		starts(rule.RTRFirst, "sends-after-rtr", withAgent, "a responder's Send waits for our ready-to-receive message, and for no more", func(s *session) {
			s.ours.PrivateData = agent.Greet.Bytes()
			s.greet()
			s.quiet("before the ready-to-receive message")
			if kind := s.agreedRTR(); kind != 0 {
				s.readied = true
				s.send(s.RTR(kind))
			}
			if s.anyOf(rdmap.OpSend, rdmap.OpReadResponse).Op() != rdmap.OpSend {
				s.report(agent.Greeting)
			}
		}),
		starts(rule.InsufficientIRD, "terminate-taken", anyPeer, "our Terminate 2/0/6 in place of a first message ends the connection", func(s *session) {
			s.clientServer()
			s.greet()
			s.send(s.Terminate(rule.InsufficientIRD.Code), s.note())
			s.ends()
		}),
	}...)
}

// rtrCases use each kind of ready-to-receive message, in either role.
func rtrCases() (cases []*Case) {
	for _, kind := range []llp.RTR{llp.RTRWrite, llp.RTRRead, llp.RTRSend} {
		expected := fmt.Sprintf("an empty %v serves as ready-to-receive, unseen by the application, if that kind is supported", kind)
		cases = append(cases, starts(rule.RTRAgreed, "takes-rtr-"+strings.ToLower(kind.String()), anyPeer, expected, func(s *session) {
			s.ours.Terms.RTR = kind
			s.sendGreeting()
			if s.answer(); s.theirs.Terms != nil && s.theirs.Terms.RTR&kind == 0 {
				s.skip("the peer does not support this kind")
			}
			s.proceed()
		}))
	}
	return cases
}

// peerToPeer skips a case unless the initiator has asked for that model.
func (s *session) peerToPeer() llp.RTR {
	if !s.theirs.Terms.PeerToPeer {
		s.skip("the peer does not ask for the peer-to-peer model")
	}
	return s.theirs.Terms.RTR
}

// demand sends a Reply that the initiator may be unable to go on with. It asks for no CRC, so
// that the Terminate counts even if it is made before the framing is set.
func (s *session) demand() {
	s.ours.CRC, s.ours.Markers = s.theirs.CRC, false
	s.greet()
}

func initiatorTermsCases() []*Case {
	sendsRTR := func(kind llp.RTR) *Case {
		return starts(rule.RTRAgreed, "sends-rtr-"+strings.ToLower(kind.String()), offersAnyRTR, fmt.Sprintf("if it offers an empty %v and we choose that, it begins with one", kind), func(s *session) {
			if s.peerToPeer()&kind == 0 {
				s.skip("the peer does not offer this kind")
			}
			s.ours.Terms.RTR, s.ours.Terms.IRD = kind, max(s.ours.Terms.IRD, 1)
			s.start()
		})
	}
	return []*Case{
		does(rule.RTRFlags, "flags-offered", anyPeer, "it offers ready-to-receive messages exactly if it asks for peer-to-peer", func(s *session) {
			s.require(s.theirs.Terms.PeerToPeer == (s.theirs.Terms.RTR != 0), "its terms are %+v", *s.theirs.Terms)
		}),
		sendsRTR(llp.RTRWrite), sendsRTR(llp.RTRRead), sendsRTR(llp.RTRSend),
		starts(rule.NoMatchingRTR, "no-matching-rtr", anyPeer, "a Reply with no ready-to-receive kind of its offer draws "+allow(rule.NoMatchingRTR).String(), func(s *session) {
			s.ours.Terms.RTR = llp.RTRAny &^ s.peerToPeer()
			s.demand()
			s.refused(allow(rule.NoMatchingRTR))
		}),
		starts(rule.InsufficientIRD, "ord-too-great", anyPeer, "our ORD of 16382 draws "+allow(rule.InsufficientIRD).String()+", unless it can serve so many", func(s *session) {
			s.ours.Terms.ORD = llp.Unnegotiated - 1
			s.demand()
			s.mayRefuse(allow(rule.InsufficientIRD))
		}),
		starts(rule.UnnegotiatedDepth, "reply-unnegotiated", anyPeer, "depths of 0x3FFF in the Reply leave its own unchanged", func(s *session) {
			s.ours.Terms.IRD, s.ours.Terms.ORD = llp.Unnegotiated, llp.Unnegotiated
			s.demand()
			s.proceed()
		}),
	}
}
