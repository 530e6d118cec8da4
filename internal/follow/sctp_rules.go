package follow

import (
	"github.com/iwarp/iwarp/internal/text"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/sctpadapt"
)

// These are the rules of RFC 5043 that show in chunks, which observers do not get to see.

// suspicion is a breach that a lost acknowledgement would explain as well.
type suspicion struct {
	at   moment
	from int
	text string
}

func (s *sctpSession) suspect(r *rule.Rule, from int, d *dataChunk, text string) {
	if s.suspicions == nil {
		s.suspicions = map[*rule.Rule]suspicion{}
	}
	if _, known := s.suspicions[r]; !known {
		s.suspicions[r] = suspicion{d.moment(), from, text}
	}
}

// judgeChunk judges the chunk at an end's next position.
func (s *sctpSession) judgeChunk(from int, d *dataChunk) {
	c, side := s.conn, s.side(from)
	if d.flags&flagUnordered == 0 {
		c.breach(rule.ChunkUnordered, side, d.moment(), "sent a DATA chunk without the U flag")
	}
	if len(d.Pieces) > 1 {
		c.announce(Notice{
			Kind: Breach, From: side, Rule: rule.ChunkFragmentation, Doubt: "the path's MTU may have shrunk",
			Text: "sent a message in " + text.Count(len(d.Pieces), "SCTP fragment"),
		}, d.moment())
	}
	control, legible, err := d.control()
	if d.ppid == sctpadapt.PPIDControl && (!legible || err != nil && !control.Function.Defined()) {
		return
	}
	name := "DDP segment"
	if legible {
		name = control.Function.String()
	}
	if why := s.misplaced(from, control.Function.Plain()); why != "" && !s.muddled {
		c.breach(rule.SessionSequence, side, d.moment(), "sent a %s %s", name, why)
		return
	}
	// RFC 5043 6.6: an answer shows that the first message has arrived, as a SACK does.
	h := &s.halves[from]
	answered := s.halves[1-from].began && (side == Initiator || s.halves[1-from].next > 1)
	switch {
	case h.next == 0 || c.Blind() || answered || s.association.halves[from].tsns.confirmed(h.firstTSN):
	case legible:
		s.suspect(rule.ControlOrder, from, d, "sent a "+name+" before its last session control message was acknowledged")
	case side == Initiator:
		s.suspect(rule.InitiateFirst, from, d, "sent a DDP segment before its Session Initiate was acknowledged or answered")
	}
}

// misplaced says why no legal sequence has a message here (RFC 5043 6.2 to 6.4). A DDP segment
// has function 0.
func (s *sctpSession) misplaced(from int, function sctpadapt.Function) string {
	h, side := &s.halves[from], s.side(from)
	switch {
	case h.terminated:
		return "after its Session Terminate"
	case h.next > 0 && function != 0 && function != sctpadapt.Terminate:
		return "in the middle of a session"
	case h.next > 0 && function == 0 && side == Responder && s.conn.Rejected():
		return "after its Session Reject"
	case h.next == 0 && function == 0:
		return "as its first chunk"
	case h.next == 0 && function == sctpadapt.Initiate && side == Responder:
		return "in answer to one"
	}
	return ""
}

func (s *sctpSession) sumUp(last bool) {
	a, c := s.association, s.conn
	for _, r := range []*rule.Rule{rule.StreamReuse, rule.InitiateFirst, rule.ControlOrder} {
		if suspected, ok := s.suspicions[r]; ok && a.halves[suspected.from].tsns.hasAck {
			c.announce(Notice{
				Kind: Breach, From: s.side(suspected.from), Rule: r, Text: suspected.text,
				Doubt: "the capture may lack an acknowledgement",
			}, suspected.at)
		}
	}
	complete := true
	for end := range a.halves {
		h, side := &a.halves[end], s.side(end)
		complete = complete && h.complete()
		switch {
		case !h.seen:
			c.notice(OneDirection, side, a.last, "the capture has no packet of the %v, so nothing that depends on its messages was checked", side)
		case !h.complete() && !s.halves[end].terminated && !c.Sides[side].Blind:
			c.notice(Gap, side, a.last, "the capture lacks chunks of the %v's association, which may belong to this session", side)
		default:
			continue
		}
		c.lose(side)
	}
	if last && complete && a.complete && a.ending != nil && !c.Rejected() && !s.halves[0].terminated && !s.halves[1].terminated {
		c.announce(Notice{
			Kind: Breach, From: s.side(a.ending.from), Rule: rule.SessionEnd, Doubt: "the capture may lack the last chunk",
			Text: "shut the association down, but neither side had sent a Session Terminate",
		}, a.ending.moment)
	}
}
