package llp

import (
	"cmp"

	"github.com/iwarp/iwarp/rule"
)

// Policy is what one end wants from the start-up negotiation.
type Policy struct {
	// IRD is how many Reads this end offers to serve at once, and ORD how many it wants to issue.
	IRD, ORD int
	// MaxIRD is how far an initiator raises IRD when the responder asks for more.
	MaxIRD int
	// Unnegotiated makes an initiator keep IRD and ORD as they are, and tell the responder so.
	Unnegotiated bool
	// PeerToPeer makes an initiator ask for the model in which either end may send first.
	PeerToPeer bool
	// RTR holds the ready-to-receive messages that this end supports: at least one.
	RTR RTR
}

// Params is what the negotiation settled for one end.
type Params struct {
	Initiator bool
	// IRD is how many Reads this end serves at once, and ORD how many it may issue.
	IRD, ORD int
	// RTR is the one ready-to-receive message agreed, or 0 in the client-server model.
	RTR RTR
}

// Offer gives the initiator's terms.
func (p Policy) Offer() Terms {
	offer := Terms{IRD: p.IRD, ORD: p.ORD, PeerToPeer: p.PeerToPeer}
	if p.Unnegotiated {
		offer.IRD, offer.ORD = Unnegotiated, Unnegotiated
	}
	if p.PeerToPeer {
		offer.RTR = p.RTR
	}
	return offer
}

// Answer gives the responder's terms and parameters. A nil offer, from an initiator without
// RFC 6581, gets a nil answer (RFC 6581 10).
func (p Policy) Answer(offer *Terms) (*Terms, Params) {
	params := Params{IRD: p.IRD, ORD: p.ORD}
	if offer == nil {
		return nil, params
	}
	// RFC 6581 9.1. Unnegotiated exceeds every real depth, so it leaves ours unchanged.
	params.IRD, params.ORD = min(p.IRD, offer.ORD), min(p.ORD, offer.IRD)
	if offer.PeerToPeer {
		// RFC 6581 9.2 allows several, but Chelsio fails on a reply that names more than one.
		params.RTR = cmp.Or(offer.RTR&p.RTR, p.RTR).preferred()
	}
	if params.RTR == RTRRead {
		params.IRD = max(params.IRD, 1)
	}
	answer := &Terms{IRD: params.IRD, ORD: params.ORD, PeerToPeer: offer.PeerToPeer, RTR: params.RTR}
	if offer.ORD == Unnegotiated {
		answer.IRD = Unnegotiated
	}
	if offer.IRD == Unnegotiated {
		answer.ORD = Unnegotiated
	}
	return answer, params
}

// Conclude gives the initiator's parameters once the responder has accepted; answer is nil if
// that was without RFC 6581. After an error, the initiator owes the responder its Terminate.
func (p Policy) Conclude(answer *Terms) (Params, error) {
	params := Params{Initiator: true, IRD: p.IRD, ORD: p.ORD}
	if answer == nil {
		return params, nil
	}
	params.ORD = min(p.ORD, answer.IRD)
	if answer.ORD != Unnegotiated && answer.ORD > p.IRD {
		if limit := max(p.IRD, p.MaxIRD); answer.ORD > limit {
			return params, rule.InsufficientIRD.Errorf(
				"peer wants to issue %d Reads at once, but this end serves at most %d", answer.ORD, limit)
		}
		params.IRD = answer.ORD
	}
	switch {
	case p.PeerToPeer && !answer.PeerToPeer:
		return params, rule.ConnectionModel.Errorf("peer answered a peer-to-peer request with the client-server model")
	case !p.PeerToPeer && answer.PeerToPeer:
		return params, rule.ConnectionModel.Errorf("peer answered a client-server request with the peer-to-peer model")
	case p.PeerToPeer && answer.RTR&p.RTR == 0:
		return params, rule.NoMatchingRTR.Errorf(
			"peer takes %v as the ready-to-receive message, but this end offered %v", answer.RTR, p.RTR)
	case p.PeerToPeer:
		params.RTR = (answer.RTR & p.RTR).preferred()
	}
	return params, nil
}
