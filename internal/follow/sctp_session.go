package follow

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/iwarp/iwarp/internal/text"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/sctpadapt"
)

// sessionCost stands for the memory of one session.
const sessionCost = 2048

// sctpSession puts the chunks of one DDP stream session in the order of their DDP-SSNs.
type sctpSession struct {
	association *association
	stream      uint16
	halves      [2]sessionHalf
	// conn is nil until the first chunk is passed on.
	conn      *Connection
	initiator int
	// reused tells that the stream has had a session before.
	reused bool
	// muddled tells that a chunk came early, and so may be of a later session.
	muddled bool
	// suspicions are reported at the end, if the capture turns out to have acknowledgements.
	suspicions map[*rule.Rule]suspicion
}

type sessionHalf struct {
	next    uint64
	waiting map[uint64]*dataChunk
	// began: a chunk has been taken. firstTSN is that of position 0, and lastTSN the latest passed on.
	began, snapped, terminated bool
	firstTSN, lastTSN          uint32
	// highestTSN is that of all chunks taken on the stream, and floor that of earlier sessions'.
	highestTSN, floor    uint32
	hasHighest, hasFloor bool
}

func (s *sctpSession) side(end int) Side { return Side(end ^ s.initiator) }

// opens reports whether a chunk is the first of its sender in a session.
func opens(d *dataChunk) bool {
	c, legible, _ := d.control()
	return d.ppid == sctpadapt.PPIDControl && d.Captured >= sctpadapt.SSNSize && binary.BigEndian.Uint16(d.Raw) == 0 &&
		(!legible || c.Function.Defined())
}

// sessionOf gives the session that a chunk belongs to, which may be a new one on a used stream.
func (a *association) sessionOf(from int, d *dataChunk) *sctpSession {
	old := a.sessions[d.stream]
	if old != nil {
		h := &old.halves[from]
		restarts := opens(d) && (uint16(h.next) != 0 || h.terminated) && before(h.firstTSN, d.tsn)
		if !restarts && (!h.terminated || a.halves[from].complete() || before(d.tsn, h.lastTSN)) {
			return old
		}
		old.finish(false)
	} else {
		a.account(sessionCost)
	}
	s := &sctpSession{association: a, stream: d.stream, reused: old != nil}
	for end := 0; old != nil && end < len(s.halves); end++ {
		last := &old.halves[end]
		s.halves[end] = sessionHalf{highestTSN: last.highestTSN, floor: last.highestTSN, hasHighest: last.hasHighest, hasFloor: last.hasHighest}
	}
	if a.sessions[d.stream] = s; old != nil && !a.halves[from].tsns.confirmed(old.halves[from].lastTSN) {
		s.suspect(rule.StreamReuse, from, d, "began a session while chunks of the stream's last one were unacknowledged")
	}
	return s
}

func (s *sctpSession) take(from int, d *dataChunk) {
	a, h := s.association, &s.halves[from]
	if !s.admissible(from, d) {
		return
	}
	ssn := binary.BigEndian.Uint16(d.Raw)
	if !h.began && a.halves[from].init == nil && !opens(d) {
		h.next = uint64(ssn) + 1<<16 // somewhere in the middle
	}
	if !h.hasHighest || before(h.highestTSN, d.tsn) {
		h.highestTSN, h.hasHighest = d.tsn, true
	}
	h.began, s.muddled = true, s.muddled || d.early
	switch position, ahead := sctpadapt.Position(ssn, h.next); {
	case s.reused && h.next > 0 && before(d.tsn, h.firstTSN): // a straggler of the last session
	case !ahead || h.waiting[position] != nil:
		if a.halves[from].complete() && !s.reused && !s.muddled {
			s.open(from, d).breach(rule.SSNRange, s.side(from), d.moment(), "sent DDP-SSN %d, but the next was %d", ssn, uint16(h.next))
		}
	case position == h.next:
		s.pass(from, d)
	default:
		if h.waiting == nil {
			h.waiting = map[uint64]*dataChunk{}
		}
		h.waiting[position] = d.own()
		a.account(d.cost())
	}
	s.drain(from)
	tsns := &a.halves[from].tsns
	lost := len(h.waiting) > patiencePackets && (!a.halves[1-from].seen || tsns.hasAck && before(tsns.next, tsns.acked) || tsns.lossy)
	if len(h.waiting) > 0 && (lost || a.held > MaxHeldByFlow) {
		s.skip(from, false)
	}
}

func (s *sctpSession) admissible(from int, d *dataChunk) bool {
	switch {
	case d.ppid != sctpadapt.PPIDSegment && d.ppid != sctpadapt.PPIDControl:
		s.open(from, d).breach(rule.ChunkProtocol, s.side(from), d.moment(), "sent a chunk with payload protocol identifier %d", d.ppid)
	case len(d.Raw) < sctpadapt.SSNSize:
		s.open(from, d).breach(rule.ChunkHeader, s.side(from), d.moment(), "sent a chunk of %s", text.Count(len(d.Raw), "byte"))
	default:
		return true
	}
	return false
}

func (s *sctpSession) drain(from int) {
	for h := &s.halves[from]; len(h.waiting) > 0 && h.waiting[h.next] != nil; {
		d := h.waiting[h.next]
		delete(h.waiting, h.next)
		s.association.account(-d.cost())
		if s.reused && before(d.tsn, h.firstTSN) {
			return
		}
		s.pass(from, d)
	}
}

// skip gives up on the chunks before the first that waits. If no more will come, and the capture
// has them all, their sender left the hole.
func (s *sctpSession) skip(from int, final bool) {
	h := &s.halves[from]
	first := slices.Min(slices.Collect(maps.Keys(h.waiting)))
	d := h.waiting[first]
	c, side := s.open(from, d), s.side(from)
	if final && s.association.halves[from].complete() && !s.reused && !s.muddled {
		c.breach(rule.SessionSequence, side, d.moment(), "sent DDP-SSN %d, but never %d", uint16(first), uint16(h.next))
	} else {
		c.notice(Gap, side, d.moment(), "the capture lacks %s of the %v before this frame; what they held could not be checked",
			text.Count(first-h.next, "chunk"), side)
	}
	c.lose(side)
	if h.next == 0 {
		h.firstTSN = d.tsn
	}
	h.next = first
	s.drain(from)
}

// open gives the connection, which a chunk opens if it is the first.
func (s *sctpSession) open(from int, d *dataChunk) *Connection {
	if s.conn != nil {
		return s.conn
	}
	a := s.association
	c := &Connection{Transport: a.key.transport, Stream: s.stream}
	switch control, legible, _ := d.control(); {
	case legible && control.Function.Plain() == sctpadapt.Initiate:
		s.initiator = from
	case legible && opens(d):
		s.initiator = 1 - from
	default:
		s.initiator, c.RolesAssumed = a.client, true
	}
	for end := range a.halves {
		c.Sides[s.side(end)].Address = a.halves[end].address
	}
	if s.conn = a.follower.open(c); !a.isDDP {
		a.isDDP = true
		a.judgeHandshake(s, from)
	}
	return c
}

// pass passes on the next chunk of an end.
func (s *sctpSession) pass(from int, d *dataChunk) {
	c, side, h := s.open(from, d), s.side(from), &s.halves[from]
	if h.terminated && d.early { // of a later session
		h.next++
		return
	}
	// Behind missing chunks, a later session may have come to the same DDP-SSN.
	skips := d.early && s.association.halves[from].tsns.lacksBetween(h.lastTSN, d.tsn)
	// So may an earlier one, if that has taken chunks that were sent after the last.
	mixed := h.hasFloor && before(h.lastTSN, h.floor)
	if h.next > 0 && (skips || mixed || before(d.tsn, h.lastTSN)) {
		c.lose(side)
	}
	if h.lastTSN = d.tsn; h.next == 0 {
		h.firstTSN = d.tsn
	} else if c.Sides[side].Startup == nil && !c.Sides[side].Blind && s.association.halves[from].init == nil {
		h.firstTSN = d.tsn
		c.notice(MidStream, side, d.moment(), "the capture lacks the start of the %v's session, so the negotiation and Reads were not checked", side)
		c.lose(side)
	}
	if !d.Whole() && !h.snapped {
		h.snapped = true
		c.notice(Snapped, side, d.moment(), "the snap length cut packets of the %v, so the payload of those chunks could not be checked", side)
	}
	if len(s.halves[1-from].waiting) > 0 || !s.association.halves[1-from].complete() {
		c.assembly.unpaired = true
	}
	s.judgeChunk(from, d)
	h.next++
	switch control, legible, err := d.control(); {
	case legible:
		s.passControl(from, d, control, err)
	case d.ppid == sctpadapt.PPIDSegment:
		ssn, segment, _ := sctpadapt.ParseSegment(d.Raw[:d.Captured])
		c.segment(&Segment{From: side, Origin: d.Origin, Length: len(d.Raw) - sctpadapt.SSNSize, ULPDU: segment, SSN: ssn})
	default:
		c.lose(side)
	}
}

func (s *sctpSession) passControl(from int, d *dataChunk, control sctpadapt.Control, err error) {
	side, function := s.side(from), control.Function.Plain()
	startup := &Startup{
		From: side, Origin: d.own().Origin, Function: control.Function, SSN: control.SSN, Err: err,
		Reject: function == sctpadapt.Reject,
	}
	startup.MPA = mpa.Frame{Kind: mpa.Kind(side), Reject: startup.Reject, PrivateData: bytes.Clone(control.PrivateData)}
	if control.Function.Enhanced() && err == nil {
		startup.MPA.Terms = &control.Terms
	}
	s.conn.startup(startup)
	if function == sctpadapt.Terminate {
		s.halves[from].terminated = true
		s.conn.end(Closed, side, d.moment(), function.String())
	}
}

// finish closes the session; last tells that the association ends with it.
func (s *sctpSession) finish(last bool) {
	a := s.association
	for from := range s.halves {
		for len(s.halves[from].waiting) > 0 {
			s.skip(from, last)
		}
	}
	if s.conn == nil {
		return
	}
	s.sumUp(last)
	if terminated := s.halves[0].terminated || s.halves[1].terminated; last && a.ending != nil && !terminated {
		s.conn.end(a.ending.kind, s.side(a.ending.from), a.ending.moment, a.ending.how)
	}
	s.conn.close()
}
