package conform

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"
	"strings"

	"github.com/iwarp/iwarp/internal/agent"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

// Atomics: RFC 7306 5 and 8.

const (
	allOnes = 1<<64 - 1
	// atomicID is the request's identifier, unless a case gives one.
	atomicID = 0xfeedface
)

// atomic builds a request. Without an STag, its offset counts from the arena's start.
func (s *session) atomic(request rdmap.AtomicRequest) peer.Segment {
	if request.STag == 0 {
		request.STag, request.Offset = s.advert.STag, s.advert.Base+request.Offset
	}
	if request.Op == rdmap.FetchAdd && request.Compare == 0 {
		request.CompareMask = allOnes
	}
	request.ID = cmp.Or(request.ID, atomicID)
	return s.Untagged(rdmap.OpAtomicRequest, request.Append(nil))
}

func (s *session) atomicResponse() (response rdmap.AtomicResponse) {
	m := s.next(rdmap.OpAtomicResponse)
	s.require(response.Parse(m.Payload), "an Atomic Response of %d bytes", len(m.Payload))
	return response
}

// operate gives the word's former value.
func (s *session) operate(request rdmap.AtomicRequest) uint64 {
	s.send(s.atomic(request))
	return s.atomicResponse().Original
}

// setWord needs no knowledge of the peer's byte order.
func (s *session) setWord(value uint64) {
	s.operate(rdmap.AtomicRequest{Data: value - s.operate(rdmap.AtomicRequest{})})
}

func (s *session) wordIs(want uint64) {
	got := s.operate(rdmap.AtomicRequest{})
	s.require(got == want, "the word is %#x, not %#x", got, want)
}

func atomicCases() []*Case {
	return given(atomics|withAgent, slices.Concat(arithmeticCases(), atomicOrderCases(), atomicErrorCases(), requesterCases())...)
}

// The results are worked out by hand from RFC 7306 5.1.
func arithmeticCases() []*Case {
	const word = 0x1122_3344_5566_77ff
	turns := func(r *rule.Rule, name, expected string, request rdmap.AtomicRequest, after uint64) *Case {
		return does(r, name, anyPeer, expected, func(s *session) {
			s.setWord(word)
			original := s.operate(request)
			s.require(original == word, "it returned %#x for %#x", original, uint64(word))
			s.wordIs(after)
		})
	}
	swap := func(compare, compareMask, mask uint64) rdmap.AtomicRequest {
		return rdmap.AtomicRequest{Op: rdmap.CmpSwap, Compare: compare, CompareMask: compareMask, Data: 0xaabb_ccdd_eeff_0011, Mask: mask}
	}
	return []*Case{
		turns(rule.FetchAddResult, "add", "FetchAdd returns the word, and adds with carries", rdmap.AtomicRequest{Data: 0x1_aa99_8801}, 0x1122_3346_0000_0000),
		turns(rule.FetchAddResult, "add-wraps", "FetchAdd wraps around 2^64", rdmap.AtomicRequest{Data: allOnes}, word-1),
		turns(rule.FetchAddResult, "add-masked", "no carry leaves a field of FetchAdd's mask", rdmap.AtomicRequest{Data: 0xaa99_8801, Mask: 0x8000_0080}, 0x1122_3344_ffff_ff00),
		turns(rule.FetchAddResult, "add-ignores-compare", "FetchAdd ignores the compare fields", rdmap.AtomicRequest{Data: 1, Compare: 5, CompareMask: 7}, word+1),
		turns(rule.CmpSwapResult, "swap-equal", "CmpSwap replaces an equal word", swap(word, allOnes, allOnes), 0xaabb_ccdd_eeff_0011),
		turns(rule.CmpSwapResult, "swap-unequal", "CmpSwap leaves a word that differs in its top bit", swap(word^1<<63, allOnes, allOnes), word),
		turns(rule.CmpSwapResult, "swap-compare-masked", "CmpSwap compares only the bits of its compare mask", swap(0x77ff, 0xffff, allOnes), 0xaabb_ccdd_eeff_0011),
		turns(rule.CmpSwapResult, "swap-masked", "CmpSwap replaces only the bits of its swap mask", swap(word, allOnes, 0xffff_0000), 0x1122_3344_eeff_77ff),
		does(rule.AtomicRequestHeader, "reserved-ignored", anyPeer, "the reserved bits and the STag field of an Atomic Request are ignored", func(s *session) {
			s.send(s.atomic(rdmap.AtomicRequest{}).With(func(g *peer.Segment) {
				g.ULPWord = uint32(strangeSTag)
				binary.BigEndian.PutUint32(g.Payload, 0xffff_fff0)
			}))
			s.atomicResponse()
		}),
		does(rule.ExtensionHeader, "response-header", anyPeer, "its Atomic Responses are untagged, of 12 bytes, and count from 1 on queue 3", func(s *session) {
			for msn := uint32(1); msn < 3; msn++ {
				s.send(s.atomic(rdmap.AtomicRequest{}))
				m := s.next(rdmap.OpAtomicResponse)
				want := peer.Untagged(rdmap.OpAtomicResponse, msn, nil).Header
				s.require(m.Header == want && len(m.Payload) == rdmap.AtomicResponseSize, "the header % x, and %d bytes", m.Append(nil), len(m.Payload))
			}
		}),
	}
}

func atomicOrderCases() []*Case {
	return []*Case{
		does(rule.AtomicResponse, "identifier-returned", anyPeer, "the response has the request's identifier", func(s *session) {
			s.send(s.atomic(rdmap.AtomicRequest{}))
			id := s.atomicResponse().ID
			s.require(id == atomicID, "it returned %#x for %#x", id, uint32(atomicID))
		}),
		does(rule.AtomicOrder, "atomics-in-order", anyPeer, "as many atomics as its IRD allows are done and answered in order", func(s *session) {
			s.setWord(0)
			var burst []peer.Segment
			for range s.depth() {
				burst = append(burst, s.atomic(rdmap.AtomicRequest{Data: 1}))
			}
			s.send(burst...)
			for i := range burst {
				original := s.atomicResponse().Original
				s.require(original == uint64(i), "response %d has the value %d", i, original)
			}
		}),
		does(rule.AtomicOrder, "atomic-after-write", anyPeer, "an atomic right behind a Write finds its bytes", func(s *session) {
			s.send(s.arena().write([]byte{1, 2, 3, 4, 4, 3, 2, 1})) // the same in either byte order
			s.wordIs(0x0102_0304_0403_0201)
		}),
		does(rule.AtomicOrder, "atomic-between-reads", anyPeer, "Reads and atomics are answered in one order", func(s *session) {
			if s.depth() < 3 {
				s.skip("its IRD is below 3")
			}
			s.send(s.read(s.arena().plus(8), 50000), s.atomic(rdmap.AtomicRequest{}), s.read(s.arena().plus(8), 1))
			s.response(agent.Pattern(8, 50000))
			s.atomicResponse()
			s.response(agent.Pattern(8, 1))
		}),
		does(rule.Atomicity, "one-word-changes", anyPeer, "an atomic changes its word and nothing beside it", func(s *session) {
			s.operate(rdmap.AtomicRequest{Op: rdmap.CmpSwap, Offset: 64, Data: allOnes, Mask: allOnes})
			s.holds(64, bytes.Repeat([]byte{0xff}, rdmap.AtomicSize))
		}),
	}
}

func atomicErrorCases() []*Case {
	aimed := func(s *session, p place) peer.Segment {
		return s.atomic(rdmap.AtomicRequest{STag: p.stag, Offset: p.offset, Data: 1})
	}
	changed := func(change func(*peer.Segment)) func(*session) peer.Segment {
		return func(s *session) peer.Segment { return s.atomic(rdmap.AtomicRequest{}).With(change) }
	}
	cases := []*Case{
		refuses(rule.AtomicOpcode, "operation-unknown", anyPeer, "atomic operation 15", changed(func(g *peer.Segment) { g.Payload[3] = 15 }), unspecified),
		refuses(rule.AtomicRequestHeader, "request-too-short", anyPeer, "an Atomic Request of 44 bytes", changed(func(g *peer.Segment) { g.Payload = g.Payload[:44] }), unspecified),
		refuses(rule.ExtensionHeader, "request-to-queue-3", anyPeer, "an Atomic Request to queue 3", changed(func(g *peer.Segment) { g.Queue = 3 }), unspecified),
		refuses(rule.AtomicTarget, "atomic-strange-stag", anyPeer, "an atomic on an unknown STag", func(s *session) peer.Segment { return aimed(s, place{strangeSTag, 0}) }, unspecified),
		refuses(rule.AtomicTarget, "atomic-read-only", anyPeer, "an atomic on a region that grants only reading",
			func(s *session) peer.Segment { return aimed(s, s.offer(agent.Readable)) }, unspecified),
		refuses(rule.AtomicTarget, "atomic-behind-end", anyPeer, "an atomic on the word behind a region",
			func(s *session) peer.Segment { return aimed(s, s.offer(readWrite).plus(agent.OfferSize)) }, unspecified),
	}
	for _, op := range []rdmap.AtomicOp{rdmap.FetchAdd, rdmap.CmpSwap} {
		misaligned := func(s *session) peer.Segment {
			return s.atomic(rdmap.AtomicRequest{Op: op, Offset: 4, Data: allOnes, Mask: allOnes})
		}
		name := strings.ToLower(op.String())
		cases = append(cases, refuses(rule.AtomicAlignment, name+"-misaligned", anyPeer, "a misaligned "+op.String(), misaligned),
			does(rule.AtomicAlignment, name+"-misaligned-undone", anyPeer, "a misaligned "+op.String()+" changes no byte", func(s *session) {
				s.send(misaligned(s))
				s.untouched()
			}))
	}
	return cases
}

func requesterCases() []*Case {
	const operand, original = 0x0102_0304_0506_0708, 0x1122_3344_5566_7788
	requests := func(op agent.Op, want rdmap.AtomicRequest) *Case {
		name := strings.ToLower(want.Op.String()) + "-sent"
		return does(rule.AtomicRequestHeader, name, anyPeer, "its "+want.Op.String()+" has what was posted, and completes with our response", func(s *session) {
			s.command(agent.Message{Op: op, Length: rdmap.AtomicSize, Value: operand})
			m := s.posted(rdmap.OpAtomicRequest)
			var got rdmap.AtomicRequest
			got.Parse(m.Payload)
			want := want
			want.ID, want.STag = got.ID, ourSTag
			s.require(m.Queue == rdmap.QueueRequest && bytes.Equal(m.Payload, want.Append(nil)), "a request on queue %d with % x", m.Queue, m.Payload)
			s.send(s.Untagged(rdmap.OpAtomicResponse, (&rdmap.AtomicResponse{ID: got.ID, Original: original}).Append(nil)))
			value := s.report(agent.Done).Value
			s.require(value == original || value == bits.ReverseBytes64(original), "it completed with %#x", value) // verbs leave the byte order open
		})
	}
	return []*Case{
		requests(agent.FetchAdd, rdmap.AtomicRequest{Data: operand, CompareMask: allOnes}),
		requests(agent.CmpSwap, rdmap.AtomicRequest{Op: rdmap.CmpSwap, Compare: operand, CompareMask: allOnes, Data: allOnes ^ operand, Mask: allOnes}),
		does(rule.AtomicResponse, "response-unasked", anyPeer, "an Atomic Response with no request outstanding draws a Terminate", func(s *session) {
			s.send(s.Untagged(rdmap.OpAtomicResponse, make([]byte, rdmap.AtomicResponseSize)), s.note())
			s.refused(allow(unspecified))
		}),
	}
}
