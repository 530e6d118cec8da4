package follow

// ready reports whether all has been passed on that a segment's sender had sent or received
// before it.
func (t *tcpFlow) ready(from int, s *tcpSegment) bool {
	h, peer := &t.halves[from], &t.halves[1-from]
	return s.seq <= h.next && (s.ack <= peer.next || peer.closed || s.end() <= h.next && !s.fin)
}

func (t *tcpFlow) pass(from int, s *tcpSegment) {
	h, framer := &t.halves[from], &t.session.framers[from]
	if h.closed {
		return
	}
	if old := int(h.next - s.seq); s.end() > h.next {
		if s.damaged {
			h.used++
		}
		switch data, size := s.data[min(old, len(s.data)):], int(s.end()-h.next); {
		case !s.damaged:
			framer.take(s.moment, data, size, old)
		case h.telling():
			framer.takeDamaged(s.moment, data, size, old)
		default: // no data has had a sound checksum, so the first wrong one meant nothing either
			framer.setDamage(damage{})
			framer.take(s.moment, data, size, old)
		}
		h.next = s.end()
	}
	if s.fin && s.end() == h.next {
		h.closed = true
		framer.close(s.moment)
	}
}

func (t *tcpFlow) passFirst(from int) {
	h := &t.halves[from]
	s := h.waiting[0]
	h.waiting[0], h.waiting = nil, h.waiting[1:]
	t.account(-len(s.data) - packetCost)
	t.pass(from, s)
}

// skip gives up on the bytes before a position, unless there is a damaged copy of some.
func (t *tcpFlow) skip(from int, to int64, at moment) {
	h := &t.halves[from]
	if t.salvage(from, to) {
		return
	}
	t.session.framers[from].skip(at, to-h.next)
	h.next = to
}

// drain passes on the segments that are ready, in the capture's order where there is a choice.
// It gives up on what they wait for when patience runs out, or if the capture is over.
func (t *tcpFlow) drain(over bool) {
	for t.held > 0 {
		first := t.oldest()
		switch {
		case t.firstIsReady(first):
			t.passFirst(first)
		case t.firstIsReady(1 - first):
			t.passFirst(1 - first)
		case over || t.outOfPatience(first):
			t.giveUp(first)
		default:
			return
		}
	}
}

func (t *tcpFlow) firstIsReady(from int) bool {
	waiting := t.halves[from].waiting
	return len(waiting) > 0 && t.ready(from, waiting[0])
}

// oldest is the direction whose first waiting segment came first.
func (t *tcpFlow) oldest() int {
	a, b := t.halves[0].waiting, t.halves[1].waiting
	if len(a) == 0 || len(b) > 0 && b[0].frame < a[0].frame {
		return 1
	}
	return 0
}

func (t *tcpFlow) outOfPatience(from int) bool {
	h, peer := &t.halves[from], &t.halves[1-from]
	s := h.waiting[0]
	late := t.follower.time.Sub(s.time) > patienceTime
	switch {
	case t.held > MaxHeldByFlow:
		return true
	case s.seq > h.next && h.acked <= h.next:
		// The network lost it, and TCP will send it again, unless we cannot see acknowledgements.
		return late && !peer.seen
	case s.seq <= h.next && !peer.seen && peer.next > 0: // given up on before
		return true
	}
	return late || len(h.waiting)+len(peer.waiting) > patiencePackets
}

// giveUp removes one reason for which a direction's first segment waits.
func (t *tcpFlow) giveUp(from int) {
	h, peer := &t.halves[from], &t.halves[1-from]
	s := h.waiting[0]
	switch {
	case s.seq > h.next:
		t.skip(from, s.seq, s.moment)
	case len(peer.waiting) == 0:
		t.skip(1-from, s.ack, s.moment)
	case peer.waiting[0].seq > peer.next:
		t.skip(1-from, min(s.ack, peer.waiting[0].seq), s.moment)
	default:
		// Retransmissions acknowledge each other, so the order is lost.
		t.session.framers[1-from].doubt()
		t.passFirst(from)
	}
}
