package mpa

import (
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rule"
)

// Config is what one end wants from the start-up exchange.
type Config struct {
	// Revision is the one that an initiator asks for, and the highest that a responder accepts.
	Revision uint8
	// CRC asks for CRCs. They are used if either end does.
	CRC bool
	// Markers asks the peer to send markers.
	Markers bool
	Policy  llp.Policy
}

// Session is what the start-up exchange settled for one end.
type Session struct {
	llp.Params
	Revision      uint8
	Send, Receive Format
}

// Request gives the initiator's frame.
func (c Config) Request(privateData []byte) Frame {
	request := Frame{Kind: Request, Revision: c.Revision, Markers: c.Markers, CRC: c.CRC, PrivateData: privateData}
	if c.Revision >= 2 {
		request.Terms = new(c.Policy.Offer())
	}
	return request
}

// Check judges the peer's frame. After an error the connection must be closed (RFC 5044 7.1.1).
// An initiator accepts a Reply of a lower revision, as Intel's RNICs do.
func (c Config) Check(peer *Frame) error {
	if peer.Revision < 1 || peer.Revision > c.Revision {
		return rule.StartupRevision.Errorf("peer's MPA %v has revision %d, but this end speaks %s",
			peer.Kind, peer.Revision, [...]string{1: "revision 1 only", 2: "revisions 1 and 2"}[min(max(c.Revision, 1), 2)])
	}
	return nil
}

// Reply gives the responder's answer to a checked Request, and the session if it is accepted.
func (c Config) Reply(request *Frame, privateData []byte) (Frame, Session) {
	terms, params := c.Policy.Answer(request.Terms)
	session := c.session(request, params)
	return Frame{
		Kind:        Reply,
		Revision:    request.Revision,
		Markers:     c.Markers,
		CRC:         session.Send.CRC,
		Terms:       terms,
		PrivateData: privateData,
	}, session
}

// Conclude gives the initiator's session from a checked Reply that accepts. After an error, the
// session is good for sending the Terminate that the error calls for.
func (c Config) Conclude(reply *Frame) (Session, error) {
	params, err := c.Policy.Conclude(reply.Terms)
	return c.session(reply, params), err
}

// RFC 5044 7.1.1: either end can switch CRCs on for both, and markers for the other.
func (c Config) session(peer *Frame, params llp.Params) Session {
	crc := c.CRC || peer.CRC
	return Session{
		Params:   params,
		Revision: peer.Revision,
		Send:     Format{CRC: crc, Markers: peer.Markers},
		Receive:  Format{CRC: crc, Markers: c.Markers},
	}
}
