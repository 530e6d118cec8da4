package follow

import (
	"bytes"
	"math"
	"slices"

	"github.com/iwarp/iwarp/internal/capture"
)

// gopacket's reassembly makes no use of acknowledgements. Judging needs them: they give one order
// for both directions, and tell a packet that the capture lacks from one that will come again.

const (
	// A segment further than this from a connection's sequence numbers is of another connection.
	reachBack  = 1 << 20
	reachAhead = 1 << 28
	// resetLinger is how many frames a connection stays open after a reset, for packets in flight.
	resetLinger = 64

	noAck = math.MinInt64
)

// tcpSegment has its sequence numbers unwrapped, and counted from the first of the capture.
type tcpSegment struct {
	moment
	seq, ack int64
	data     []byte
	missing  int
	fin      bool
	damaged  bool
}

func (s *tcpSegment) end() int64 { return s.seq + int64(len(s.data)+s.missing) }

type tcpHalf struct {
	// origin is the sequence number at position 0, if known is set.
	origin        uint32
	known, hasSYN bool
	// next is the first position not passed on, and acked the first that the peer has not confirmed.
	next, acked int64
	waiting     []*tcpSegment
	// seen tells that the capture has a packet of this direction.
	seen, closed bool
	checksums
}

func (h *tcpHalf) position(seq uint32) int64 {
	if !h.known {
		h.origin, h.known = seq, true
	}
	return h.next + int64(int32(seq-h.origin-uint32(h.next)))
}

// reaches reports whether a sequence number can be of this direction.
func (h *tcpHalf) reaches(seq uint32) bool {
	if !h.known {
		return true
	}
	at := h.position(seq)
	return at >= -reachBack && at <= h.next+reachAhead && (!h.closed || at <= h.next+1) && (!h.hasSYN || at >= -1)
}

type tcpFlow struct {
	follower *Follower
	halves   [2]tcpHalf
	// session is nil once the flow has finished; it then only absorbs duplicates.
	session *mpaSession
	// earlier is the flow that had these ports before.
	earlier   *[2]tcpHalf
	held      int
	lastFrame int
	isReset   bool
}

type reset struct {
	flow  *tcpFlow
	frame int
}

func (f *Follower) tcpPacket(key flowKey, from int, p *capture.Packet) {
	t, _ := f.lookup(key).(*tcpFlow)
	if t != nil && t.setAside(from, p) {
		return
	}
	if t == nil || !t.owns(from, p) {
		empty := len(p.Payload)+p.Missing == 0
		if !p.SYN && (empty && t != nil || t != nil && t.earlier != nil && t.earlier[from].known && t.earlier[from].reaches(p.Seq)) {
			return
		}
		earlier := t
		t = &tcpFlow{follower: f, session: newMPASession(f, key.ends)}
		if f.install(key, t); earlier != nil {
			t.earlier = new(earlier.halves)
		}
	}
	if t.session != nil {
		t.take(from, p)
	}
}

// owns tells a packet of this connection from one of a later connection on the same ports.
func (t *tcpFlow) owns(from int, p *capture.Packet) bool {
	h := &t.halves[from]
	switch {
	case p.SYN && t.session == nil:
		return false
	case p.SYN && h.hasSYN:
		return p.Seq+1 == h.origin
	case p.SYN: // late in the capture
		return !h.known || h.origin-(p.Seq+1) < reachBack/16
	case t.session == nil && h.known && h.position(p.Seq) >= h.next:
		return false
	}
	return h.reaches(p.Seq)
}

func (t *tcpFlow) take(from int, p *capture.Packet) {
	h, peer := &t.halves[from], &t.halves[1-from]
	seq := p.Seq
	if p.SYN {
		seq++
		t.noteSYN(from, seq)
		if p.ACK {
			t.noteSYN(1-from, p.Ack)
		}
		t.session.client, t.session.hasClient, t.session.mss[from] = from, true, p.MSS
		if p.ACK {
			t.session.client = 1 - from
		}
	}
	s := tcpSegment{moment{p.Frame, p.Time}, h.position(seq), noAck, p.Payload, p.Missing, p.FIN, false}
	if p.Checksum == capture.Sound {
		h.sound, h.soundData = true, h.soundData || len(p.Payload) > 0
	}
	h.seen, t.session.framers[from].seen, t.lastFrame = true, true, p.Frame
	if p.ACK && !p.RST && peer.reaches(p.Ack) {
		s.ack = peer.position(p.Ack)
		peer.acked = max(peer.acked, s.ack)
		t.salvage(1-from, peer.acked)
	} else if p.ACK && !p.RST { // the two directions may not be of one connection
		t.session.framers[1-from].doubt()
	}
	// Where the capture begins is known only from an acknowledgement until data comes.
	if s.seq < 0 && h.next == 0 && !h.hasSYN && !h.closed && len(h.waiting) == 0 && len(s.data) > 1 {
		t.rewind(from, &s)
	}
	switch h.furthest = max(h.furthest, s.end()); {
	case p.RST:
		t.noteReset(from, s.moment)
	case h.closed, s.end() < h.next, !s.fin && (s.end() == h.next || s.end() == s.seq):
	case len(h.waiting) == 0 && t.ready(from, &s):
		t.pass(from, &s)
	default:
		t.hold(from, s)
	}
	t.drain(false)
	if h.closed && peer.closed {
		t.finish()
	}
}

func (t *tcpFlow) noteSYN(from int, first uint32) {
	if h := &t.halves[from]; !h.hasSYN && h.position(first) == 0 && h.next == 0 {
		h.hasSYN = true
		t.session.framers[from].fromStart()
	}
}

// rewind makes an earlier segment the start of its direction.
func (t *tcpFlow) rewind(from int, s *tcpSegment) {
	h := &t.halves[from]
	h.origin, h.acked = h.origin+uint32(s.seq), h.acked-s.seq
	for _, w := range t.halves[1-from].waiting {
		if w.ack != noAck {
			w.ack -= s.seq
		}
	}
	for i := range h.aside {
		h.aside[i].seq -= s.seq
	}
	s.seq = 0
}

func (t *tcpFlow) noteReset(from int, at moment) {
	if !t.isReset {
		t.isReset, t.session.resetBy, t.session.resetAt = true, from, at
		t.follower.resets = append(t.follower.resets, reset{t, at.frame})
	}
}

// settleResets ends the connections that have been quiet since their reset.
func (f *Follower) settleResets() {
	for len(f.resets) > 0 && f.frame-f.resets[0].frame > resetLinger {
		r := f.resets[0]
		if f.resets = f.resets[1:]; r.flow.lastFrame > r.frame && r.flow.session != nil {
			f.resets = append(f.resets, reset{r.flow, r.flow.lastFrame})
		} else {
			r.flow.finish()
		}
	}
}

func (t *tcpFlow) hold(from int, s tcpSegment) {
	h := &t.halves[from]
	at := len(h.waiting)
	for at > 0 && h.waiting[at-1].seq > s.seq {
		at--
	}
	s.data = bytes.Clone(s.data)
	h.waiting = slices.Insert(h.waiting, at, &s)
	t.account(len(s.data) + packetCost)
}

func (t *tcpFlow) account(size int) { t.held, t.follower.held = t.held+size, t.follower.held+size }

func (t *tcpFlow) finish() {
	if t.session == nil {
		return
	}
	t.drain(true)
	for from := range t.halves {
		t.salvageRest(from)
	}
	for from := range t.halves {
		// One more than the data may be a FIN that the capture lacks.
		if h := &t.halves[from]; !h.closed && h.acked > h.next+1 {
			t.skip(from, h.acked, t.session.last)
		}
	}
	t.session.finish()
	t.session = nil
}
