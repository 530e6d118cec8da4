package follow

import (
	"net/netip"
	"time"

	"github.com/iwarp/iwarp/internal/text"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rule"
)

// mpaSession looks for MPA in the two byte streams of a TCP connection.
type mpaSession struct {
	follower *Follower
	ends     [2]netip.AddrPort
	framers  [2]framer
	// conn is nil until there is a sign of iWARP.
	conn *Connection

	// client is the end that opened the TCP connection, if hasClient is set.
	client    int
	hasClient bool
	mss       [2]int
	last      moment
	// resetBy has reset the connection, if resetAt is set.
	resetBy int
	resetAt moment
}

func newMPASession(f *Follower, ends [2]netip.AddrPort) *mpaSession {
	s := &mpaSession{follower: f, ends: ends}
	for end := range s.framers {
		s.framers[end] = framer{session: s, peer: &s.framers[1-end], end: end, blind: true, hunting: true}
	}
	return s
}

// open makes the connection known, with the given end as its initiator.
func (s *mpaSession) open(initiator int, assumed bool) {
	c := &Connection{RolesAssumed: assumed}
	for end := range s.framers {
		f := &s.framers[end]
		f.side = Side(end ^ initiator)
		c.Sides[f.side] = Half{Address: s.ends[end], Blind: f.blind, Damaged: f.damage.frame, MSS: s.mss[end]}
	}
	s.conn = s.follower.open(c)
}

// openMidStream takes the initiator to be TCP's client, or else the end with the higher port.
func (s *mpaSession) openMidStream() {
	if !s.hasClient && s.ends[1].Port() > s.ends[0].Port() {
		s.client = 1
	}
	s.open(s.client, !s.hasClient)
}

// negotiate applies what the start-up frames seen so far say of the format (RFC 5044 7.1.1).
func (s *mpaSession) negotiate() {
	for end := range s.framers {
		f := &s.framers[end]
		own, peer := f.startup(), f.peer.startup()
		f.crcAgreed = own != nil && own.MPA.CRC || peer != nil && peer.MPA.CRC
		f.crcKnown = f.crcAgreed || own != nil && peer != nil
		f.decoder.CRC = f.crcAgreed || f.decoder.CRC && !f.crcKnown
		if own != nil && peer != nil && !f.framed {
			f.decoder.Markers, f.markersKnown = peer.MPA.Markers, true
		}
		s.conn.Sides[f.side].Format = f.decoder.Format
		if s.conn.Rejected() { // the connection may go on with anything (RFC 5044 7.1.2)
			f.inStep, f.hunting = false, true
		}
	}
}

func (s *mpaSession) finish() {
	for end := range s.framers {
		s.framers[end].flush()
	}
	for end := range s.framers {
		s.framers[end].release()
	}
	c := s.conn
	if c == nil {
		return
	}
	for end := range s.framers {
		s.framers[end].sumUp()
	}
	if s.resetAt.frame > 0 {
		c.end(Reset, s.framers[s.resetBy].side, s.resetAt, "TCP reset")
	}
	c.close()
}

// sumUp says why a side has shown no start-up frame.
func (f *framer) sumUp() {
	c, peer := f.session.conn, f.peer.startup()
	switch {
	case !f.seen:
		c.notice(OneDirection, f.side, f.session.last,
			"the capture has no packet of the %v, so nothing that depends on its messages was checked", f.side)
	case f.startup() != nil || f.blind || peer == nil || f.peer.half().Preamble > 0:
	case f.stray != "" && (f.side == Initiator || f.strayAt.frame > peer.Frame):
		c.breach(rule.StartupKey, f.side, f.strayAt, "sent \"%s\" in place of an MPA %v", text.Safe(f.stray), mpa.Kind(f.side))
	}
}

// Stream is a TCP connection whose bytes the caller has in order, as a proxy does.
type Stream struct{ session *mpaSession }

// Stream starts to follow such a connection from its first byte. Its Feed calls stand for
// frames. The caller makes one call at a time to a follower and all its streams.
func (f *Follower) Stream(initiator, responder netip.AddrPort) Stream {
	s := newMPASession(f, [2]netip.AddrPort{initiator, responder})
	s.hasClient = true
	for end := range s.framers {
		s.framers[end].fromStart()
		s.framers[end].seen = true
	}
	return Stream{s}
}

func (s Stream) next(at time.Time) moment {
	f := s.session.follower
	f.tick(f.frame+1, at)
	return moment{f.frame, at}
}

// Feed takes the next bytes that a side has sent, and keeps nothing of them.
func (s Stream) Feed(from Side, data []byte, at time.Time) {
	s.session.framers[from].take(s.next(at), data, len(data), 0)
}

// End tells that a side has closed its half, or has reset the connection.
func (s Stream) End(from Side, reset bool, at time.Time) {
	if !reset {
		s.session.framers[from].close(s.next(at))
	} else if s.session.resetAt.frame == 0 {
		s.session.resetBy, s.session.resetAt = int(from), s.next(at)
	}
}

// Close comes last, and once.
func (s Stream) Close() { s.session.finish() }
