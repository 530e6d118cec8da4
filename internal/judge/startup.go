package judge

import (
	"github.com/iwarp/iwarp/internal/dissect"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rule"
)

// The bits that the stack's codec ignores, as a receiver must.
const (
	frameFlagsAt  = 16
	frameReject   = 0x20
	frameEnhanced = 0x10
	frameReserved = 0x0f

	// shortPrivateData is what the drivers that count private data in 8 bits can take.
	shortPrivateData = 255
)

func (c *connection) startup(s *follow.Startup) {
	c.at = site{side: s.From, frame: s.Frame}
	if s.Err != nil {
		c.codecError(s.Err)
		return
	}
	if c.overTCP() {
		c.frame(s)
	}
	if t := s.MPA.Terms; t != nil && !s.Reject {
		c.terms(s, t)
	}
	request, reply := c.exchange()
	if request != nil && (s == request || s == reply) {
		c.at = site{side: follow.Responder, frame: reply.Frame}
		c.negotiation(request, reply)
	}
}

// exchange gives the two start-up frames if the capture has both, and they are well-formed.
func (c *connection) exchange() (request, reply *follow.Startup) {
	request, reply = c.Sides[follow.Initiator].Startup, c.Sides[follow.Responder].Startup
	if request == nil || reply == nil || request.Err != nil || reply.Err != nil || request.MPA.Kind == reply.MPA.Kind {
		return nil, nil
	}
	return request, reply
}

func (c *connection) frame(s *follow.Startup) {
	f, flags, reserved := &s.MPA, s.Raw[frameFlagsAt], byte(frameReserved)
	if f.Kind == mpa.Request {
		reserved |= frameReject
	}
	if f.Kind != mpa.Kind(s.From) {
		c.broke(rule.StartupRoles, "sent an %s, as its peer had", s.Name())
	}
	if flags&reserved != 0 {
		c.broke(rule.StartupReserved, "set the bits %#02x in the flags of its %s", flags&reserved, s.Name())
	}
	switch {
	case f.Revision < 1 || f.Revision > 2:
		c.broke(rule.StartupRevision, "sent an %s of revision %d", s.Name(), f.Revision)
	case f.Revision == 1 && flags&frameEnhanced != 0:
		c.broke(rule.EnhancedRevision, "set the enhanced flag in an %s of revision 1", s.Name())
	}
	if size := len(s.Raw) - mpa.FrameHeaderSize; size > shortPrivateData {
		c.report(longPrivateData, c.subject()+"sent %d bytes of private data", size)
	}
	if len(s.Pieces) > 1 && s.Whole() {
		c.report(intelSplitFrame, c.subject()+"sent its %s in %d TCP segments", s.Name(), len(s.Pieces))
	}
}

func (c *connection) terms(s *follow.Startup, t *llp.Terms) {
	const both = llp.RTRWrite | llp.RTRRead
	switch {
	case t.PeerToPeer && t.RTR == 0:
		c.broke(rule.RTRFlags, "named no ready-to-receive message for the peer-to-peer model")
	case !t.PeerToPeer && t.RTR != 0:
		c.broke(rule.RTRFlags, "named %v as ready-to-receive in the client-server model", t.RTR)
	case s.From == follow.Responder && t.RTR&both == both && c.overTCP():
		c.report(chelsioRTRChoice, c.subject()+"named %v as ready-to-receive", t.RTR)
	}
}

func (c *connection) negotiation(request, reply *follow.Startup) {
	offer, answer := request.MPA.Terms, reply.MPA.Terms
	switch {
	case offer == nil && answer != nil:
		c.broke(rule.EnhancedInKind, "gave an enhanced answer to a plain request")
	case offer != nil && answer == nil && (c.overTCP() || !reply.Reject):
		c.broke(rule.EnhancedInKind, "gave a plain answer to an enhanced request")
	}
	if offer == nil || answer == nil || reply.Reject {
		return
	}
	if offer.PeerToPeer != answer.PeerToPeer {
		models := map[bool]string{false: "client-server", true: "peer-to-peer"}
		c.broke(rule.ConnectionModel, "answered a %s request with the %s model", models[offer.PeerToPeer], models[answer.PeerToPeer])
	}
	if offer.ORD == llp.Unnegotiated && answer.IRD != llp.Unnegotiated {
		c.broke(rule.UnnegotiatedDepth, "answered ORD 0x3fff with IRD %d", answer.IRD)
	}
	if offer.IRD == llp.Unnegotiated && answer.ORD != llp.Unnegotiated {
		c.broke(rule.UnnegotiatedDepth, "answered IRD 0x3fff with ORD %d", answer.ORD)
	}
	if answer.ORD > offer.IRD && answer.ORD != llp.Unnegotiated {
		c.broke(rule.ResponderORD, "accepted with ORD %d, but the initiator's IRD is %d", answer.ORD, offer.IRD)
	}
}

// refusal notes a connection that was not accepted, and what known peers would refuse it for.
func (c *connection) refusal() {
	request, responder := c.Sides[follow.Initiator].Startup, &c.Sides[follow.Responder]
	if c.Rejected() {
		c.at = site{side: follow.Responder, frame: responder.Startup.Frame}
		c.report(rejected, "the connection was %s", dissect.Ending(c.Connection))
	}
	// A refusal with private data is the application's, not the driver's.
	refused := c.Rejected() && len(responder.Startup.MPA.PrivateData) == 0 ||
		responder.Startup == nil && !responder.Blind && (responder.Closed || responder.Reset)
	if request == nil || !refused || !c.overTCP() {
		return
	}
	c.at = site{side: follow.Initiator, frame: request.Frame}
	if request.MPA.Markers {
		c.report(siwMarkers, "the initiator asked for markers and was refused, as siw would refuse it")
	}
	if t := request.MPA.Terms; t != nil && !t.PeerToPeer {
		c.report(intelClientServer, "the initiator asked for revision 2 in the client-server model and was refused, as Intel's irdma would refuse it")
	}
}
