package follow

import (
	"bytes"
	"slices"

	"github.com/iwarp/iwarp/internal/capture"
)

// A TCP segment with a wrong checksum was damaged on the wire, and comes again; or was damaged in
// the capture; or is intact, and an offload has left the checksum behind. So it is set aside, and
// used only if no sound copy comes. It then proves nothing, unless MPA's CRCs bear it out.

// maxAside limits the segments that one direction sets aside. Past it the oldest is dropped.
const maxAside = 1024

// checksums is what one direction's have shown.
type checksums struct {
	// sound: a packet has had a sound one. soundData: so has one with data.
	sound, soundData bool
	// used counts the segments that were set aside and then needed.
	used  int
	aside []tcpSegment
	// furthest is where the data seen so far ends, sound or not.
	furthest int64
}

// telling reports whether a wrong checksum is a sign of damage, and not just the rule.
func (c *checksums) telling() bool { return c.soundData || c.sound && c.used < 2 }

// setAside reports whether a packet is damaged. Not even its header is believed then.
func (t *tcpFlow) setAside(from int, p *capture.Packet) bool {
	h := &t.halves[from]
	if p.Checksum != capture.Wrong || t.session == nil || !h.telling() {
		return false
	}
	if mss := t.session.mss[1-from]; mss > 0 && len(p.Payload) > mss { // merged by an offload
		return false
	}
	if len(p.Payload) == 0 || p.SYN || !h.reaches(p.Seq) {
		return true
	}
	if len(h.aside) == maxAside {
		t.takeAside(from, 0)
	}
	s := tcpSegment{moment{p.Frame, p.Time}, h.position(p.Seq), noAck, bytes.Clone(p.Payload), p.Missing, p.FIN, true}
	// An acknowledgement still gives the order, if it is of something that the capture has.
	if peer := &t.halves[1-from]; p.ACK && peer.known && peer.position(p.Ack) <= peer.furthest {
		s.ack = peer.position(p.Ack)
	}
	h.aside, h.furthest = append(h.aside, s), max(h.furthest, s.end())
	t.follower.held += len(s.data) + packetCost
	return true
}

func (t *tcpFlow) takeAside(from, index int) tcpSegment {
	h := &t.halves[from]
	s := h.aside[index]
	h.aside = slices.Delete(h.aside, index, index+1)
	t.follower.held -= len(s.data) + packetCost
	return s
}

// salvage lets the segments that were set aside wait with the others, as far as a position up to
// which nothing better will come. It reports whether any was needed.
func (t *tcpFlow) salvage(from int, limit int64) (needed bool) {
	h, ack := &t.halves[from], int64(noAck)
	for i := 0; i < len(h.aside); {
		if h.aside[i].end() > limit {
			i++
		} else if s := t.takeAside(from, i); s.end() > h.next {
			t.hold(from, s)
			needed, ack = true, max(ack, s.ack)
		}
	}
	if needed {
		t.salvage(1-from, ack)
	}
	return needed
}

// salvageRest uses what continues a direction at the end of the capture, and drops the rest.
func (t *tcpFlow) salvageRest(from int) {
	for h := &t.halves[from]; len(h.aside) > 0; {
		if s := t.takeAside(from, 0); s.seq <= h.next && s.end() > h.next {
			t.hold(from, s)
			t.drain(true)
		}
	}
}

// damage is the stretch of a stream that came with wrong checksums, and that no CRC has borne out.
type damage struct {
	frame    int
	from, to int64
}

func (f *framer) setDamage(d damage) {
	if f.damage = d; f.session.conn != nil {
		f.half().Damaged = d.frame
	}
}

// takeDamaged is take for a segment with a wrong checksum.
func (f *framer) takeDamaged(at moment, data []byte, size, old int) {
	start, d := f.at+int64(len(f.pending)), f.damage
	if d.frame == 0 {
		d = damage{frame: at.frame, from: start}
	}
	d.to = start + int64(size)
	f.setDamage(d)
	f.take(at, data, size, old)
	if c := f.session.conn; c != nil {
		c.notice(Damaged, f.side, at, "this packet of the %v has a wrong checksum, and the capture has no sound copy of it", f.side)
	}
}

// vouch takes the next FPDU's size, if its CRC is good.
func (f *framer) vouch(size int) {
	if d := &f.damage; d.frame > 0 && f.at <= d.from {
		if d.from = max(d.from, f.at+int64(size)); d.from >= d.to {
			f.setDamage(damage{})
		}
	}
}

// checksumAllows reports whether an SCTP packet is to be used. Once an association has shown a
// sound checksum, a packet with a wrong one counts as lost, as it does for the receiver.
func (a *association) checksumAllows(p *capture.Packet) bool {
	return a == nil || !a.summed || p.Checksum != capture.Wrong
}

// beganDamaged reports whether a packet shows that the handshake so far is not to be believed.
func (a *association) beganDamaged(p *capture.Packet) bool {
	return a.tookWrong && p.Checksum == capture.Sound && len(a.sessions) == 0
}
