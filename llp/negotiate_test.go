package llp_test

import (
	"encoding/binary"
	"errors"
	"testing"

	"pgregory.net/rapid"

	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rule"
)

// RFC 6581 9: flags A and B lead the IRD, and C and D the ORD.
func TestTermsLayout(t *testing.T) {
	for word, terms := range map[uint32]llp.Terms{
		0x0102_0304: {IRD: 0x102, ORD: 0x304},
		0x3fff_3fff: {IRD: llp.Unnegotiated, ORD: llp.Unnegotiated},
		0x8000_0000: {PeerToPeer: true},
		0xc000_0000: {PeerToPeer: true, RTR: llp.RTRSend},
		0x8000_8000: {PeerToPeer: true, RTR: llp.RTRWrite},
		0x8000_4000: {PeerToPeer: true, RTR: llp.RTRRead},
	} {
		if got := binary.BigEndian.Uint32(terms.Append(nil)); got != word {
			t.Errorf("%+v is encoded as %#08x, want %#08x", terms, got, word)
		}
	}
}

func TestTermsRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := rapid.Make[[llp.TermsSize]byte]().Draw(t, "bytes")
		if got := llp.ParseTerms(b).Append(nil); [llp.TermsSize]byte(got) != b {
			t.Fatalf("% x came back as % x", b, got)
		}
	})
}

func peerToPeer(ird, ord int, rtr llp.RTR) llp.Terms {
	return llp.Terms{IRD: ird, ORD: ord, PeerToPeer: true, RTR: rtr}
}

func TestResponderAnswers(t *testing.T) {
	const manual = llp.Unnegotiated
	policy := llp.Policy{IRD: 8, ORD: 16, RTR: llp.RTRRead | llp.RTRSend}
	for name, c := range map[string]struct {
		offer, answer llp.Terms
		ird, ord      int
	}{
		"smaller depths":     {llp.Terms{IRD: 3, ORD: 5}, llp.Terms{IRD: 5, ORD: 3}, 5, 3},
		"larger depths":      {llp.Terms{IRD: 99, ORD: 99}, llp.Terms{IRD: 8, ORD: 16}, 8, 16},
		"zero depths":        {llp.Terms{}, llp.Terms{}, 0, 0},
		"unnegotiated ORD":   {llp.Terms{IRD: 3, ORD: manual}, llp.Terms{IRD: manual, ORD: 3}, 8, 3},
		"unnegotiated IRD":   {llp.Terms{IRD: manual, ORD: 5}, llp.Terms{IRD: 5, ORD: manual}, 5, 16},
		"flags without A":    {llp.Terms{RTR: llp.RTRAny}, llp.Terms{}, 0, 0},
		"one type in common": {peerToPeer(0, 0, llp.RTRWrite|llp.RTRSend), peerToPeer(0, 0, llp.RTRSend), 0, 0},
		"Read raises IRD":    {peerToPeer(0, 0, llp.RTRRead), peerToPeer(1, 0, llp.RTRRead), 1, 0},
		"no type in common":  {peerToPeer(2, 2, llp.RTRWrite), peerToPeer(2, 2, llp.RTRRead), 2, 2},
		"no type offered":    {peerToPeer(2, 2, 0), peerToPeer(2, 2, llp.RTRRead), 2, 2},
	} {
		answer, params := policy.Answer(&c.offer)
		if want := (llp.Params{IRD: c.ird, ORD: c.ord, RTR: c.answer.RTR}); *answer != c.answer || params != want {
			t.Errorf("%s: got %+v and %+v, want %+v and %+v", name, *answer, params, c.answer, want)
		}
	}
	if answer, params := policy.Answer(nil); answer != nil || params != (llp.Params{IRD: 8, ORD: 16}) {
		t.Errorf("no offer got %+v and %+v", answer, params)
	}
}

func TestInitiatorConcludes(t *testing.T) {
	const manual = llp.Unnegotiated
	policy := llp.Policy{IRD: 8, ORD: 16, MaxIRD: 12, PeerToPeer: true, RTR: llp.RTRWrite | llp.RTRRead}
	for name, c := range map[string]struct {
		answer   llp.Terms
		ird, ord int
		rtr      llp.RTR
		err      error
	}{
		"ORD is lowered":      {answer: peerToPeer(2, 8, llp.RTRWrite), ird: 8, ord: 2, rtr: llp.RTRWrite},
		"zero depths":         {answer: peerToPeer(0, 0, llp.RTRWrite), ird: 8, ord: 0, rtr: llp.RTRWrite},
		"IRD is raised":       {answer: peerToPeer(99, 12, llp.RTRRead), ird: 12, ord: 16, rtr: llp.RTRRead},
		"unnegotiated":        {answer: peerToPeer(manual, manual, llp.RTRRead), ird: 8, ord: 16, rtr: llp.RTRRead},
		"extra types":         {answer: peerToPeer(16, 8, llp.RTRRead|llp.RTRSend), ird: 8, ord: 16, rtr: llp.RTRRead},
		"IRD is insufficient": {answer: peerToPeer(16, 13, llp.RTRWrite), err: rule.InsufficientIRD},
		"no type in common":   {answer: peerToPeer(16, 8, llp.RTRSend), err: rule.NoMatchingRTR},
		"no type":             {answer: peerToPeer(16, 8, 0), err: rule.NoMatchingRTR},
		"the other model":     {answer: llp.Terms{RTR: llp.RTRWrite}, err: rule.ConnectionModel},
	} {
		params, err := policy.Conclude(&c.answer)
		want := llp.Params{Initiator: true, IRD: c.ird, ORD: c.ord, RTR: c.rtr}
		if !errors.Is(err, c.err) || err == nil && params != want {
			t.Errorf("%s: got %+v and %v, want %+v and %v", name, params, err, want, c.err)
		}
	}
}

func TestClientServerInitiatorSetsAndHeedsNoFlags(t *testing.T) {
	policy := llp.Policy{RTR: llp.RTRAny}
	if offer := policy.Offer(); offer != (llp.Terms{}) {
		t.Errorf("the offer is %+v", offer)
	}
	if params, err := policy.Conclude(&llp.Terms{RTR: llp.RTRAny}); err != nil || params.RTR != 0 {
		t.Errorf("flags without A gave %+v and %v", params, err)
	}
	if _, err := policy.Conclude(new(peerToPeer(0, 0, llp.RTRWrite))); !errors.Is(err, rule.ConnectionModel) {
		t.Errorf("an unasked A gave %v", err)
	}
}

// RFC 6581 9.1 and 9.2.
func TestNegotiationLeavesBothEndsInAgreement(t *testing.T) {
	depth := rapid.OneOf(rapid.IntRange(0, 3), rapid.IntRange(0, llp.Unnegotiated-1))
	policies := rapid.Custom(func(t *rapid.T) llp.Policy {
		return llp.Policy{
			IRD: depth.Draw(t, "IRD"), ORD: depth.Draw(t, "ORD"), PeerToPeer: rapid.Bool().Draw(t, "A"),
			RTR: llp.RTR(rapid.IntRange(1, int(llp.RTRAny)).Draw(t, "RTR")),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		initiator, responder := policies.Draw(t, "initiator"), policies.Draw(t, "responder")
		answer, theirs := responder.Answer(new(initiator.Offer()))
		ours, err := initiator.Conclude(answer)
		common := initiator.RTR & responder.RTR
		switch {
		case initiator.PeerToPeer && common == 0:
			if !errors.Is(err, rule.NoMatchingRTR) {
				t.Fatalf("no type in common gave %v", err)
			}
		case err != nil:
			t.Fatal(err)
		case ours.ORD > theirs.IRD || theirs.ORD > ours.IRD:
			t.Fatalf("%+v and %+v can overrun each other", ours, theirs)
		case ours.ORD != min(initiator.ORD, responder.IRD) && ours.RTR != llp.RTRRead:
			t.Fatalf("ORD is %d", ours.ORD)
		case ours.RTR != theirs.RTR || ours.RTR&^common != 0 || (ours.RTR != 0) != initiator.PeerToPeer:
			t.Fatalf("the ready-to-receive messages are %v and %v", ours.RTR, theirs.RTR)
		}
	})
}
