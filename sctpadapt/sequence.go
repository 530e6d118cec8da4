package sctpadapt

import "github.com/iwarp/iwarp/rule"

// sequence judges the peer's chunks of one session by their DDP-SSNs, whatever the order of
// their arrival (RFC 5043 6.1). After an error it must get no more.
type sequence struct {
	// asked is our Initiate's function, or 0 on the passive side.
	asked Function

	next  uint64              // the first position that is missing
	early map[uint64]struct{} // those beyond it that have arrived
	reach uint64              // one more than the greatest position seen
	total uint64              // the number of chunks, once the last has arrived
}

// arrival is a segment, or a control message if its Function is set.
type arrival struct {
	Control
	position uint64
	segment  []byte
}

// complete reports that the peer has ended the session, and that nothing is missing.
func (q *sequence) complete() bool { return q.total != 0 && q.next == q.total }

// gapless reports that nothing is known to be missing.
func (q *sequence) gapless() bool { return q.next == q.reach }

func (q *sequence) take(chunk Chunk) (a arrival, err error) {
	switch {
	case chunk.Oversized:
		err = rule.ChunkFragmentation.Errorf("peer sent fragments that make no message of up to %d bytes", MaxMessage)
	case chunk.Ordered:
		err = rule.ChunkUnordered.Errorf("peer sent an ordered chunk, but DDP's are all unordered")
	case chunk.PPID == PPIDSegment:
		a.SSN, a.segment, err = ParseSegment(chunk.Payload)
	case chunk.PPID == PPIDControl:
		a.Control, err = ParseControl(chunk.Payload)
	default:
		err = rule.ChunkProtocol.Errorf("peer sent a chunk with payload protocol %d, but DDP's are %d and %d", chunk.PPID, PPIDSegment, PPIDControl)
	}
	if err != nil {
		return a, err
	}
	position, ahead := Position(a.SSN, q.next)
	if _, repeated := q.early[position]; repeated || !ahead {
		return a, rule.SSNRange.Errorf("peer sent DDP-SSN %d, which is a repeat or too far from the expected %d", a.SSN, uint16(q.next))
	}
	a.position = position
	if err := q.checkPlace(&a); err != nil {
		return a, err
	}
	q.record(position)
	return a, nil
}

// checkPlace applies the legal sequences of RFC 5043 6.2 to 6.4, and notes the last chunk.
func (q *sequence) checkPlace(a *arrival) error {
	what, plain := "DDP segment", a.Function.Plain()
	if a.Function != 0 {
		what = a.Function.String()
	}
	opens, active := a.position == 0, q.asked != 0
	switch {
	case !active && q.next == 0 && !opens:
		return rule.InitiateFirst.Errorf("peer's %s with DDP-SSN %d came before its Session Initiate", what, a.SSN)
	case !active && opens && plain != Initiate:
		return rule.SessionSequence.Errorf("peer began the session with a %s, not a Session Initiate", what)
	case active && opens && (plain == 0 || plain == Initiate):
		return rule.SessionSequence.Errorf("peer answered our %v with a %s", q.asked, what)
	case active && opens && a.Function != Reject && plain != Terminate && a.Function.Enhanced() != q.asked.Enhanced():
		return rule.EnhancedInKind.Errorf("peer answered our %v with a %s", q.asked, what)
	case !opens && plain != 0 && plain != Terminate:
		return rule.SessionSequence.Errorf("peer sent a %s in the middle of the session", what)
	case q.total != 0 && a.position >= q.total:
		return rule.SessionSequence.Errorf("peer sent a %s with DDP-SSN %d after ending the session", what, a.SSN)
	case plain != Terminate && plain != Reject:
	case a.position < q.reach:
		return rule.SessionSequence.Errorf("peer's %s has DDP-SSN %d, but it has sent a later chunk", what, a.SSN)
	default:
		q.total = a.position + 1
	}
	return nil
}

func (q *sequence) record(position uint64) {
	q.reach = max(q.reach, position+1)
	if position != q.next {
		if q.early == nil {
			q.early = map[uint64]struct{}{}
		}
		q.early[position] = struct{}{}
		return
	}
	for q.next++; q.next < q.reach; q.next++ {
		if _, ok := q.early[q.next]; !ok {
			return
		}
		delete(q.early, q.next)
	}
	q.early = nil
}

// opensSession reports whether a chunk is meant to begin a session, even if it is malformed.
func opensSession(chunk Chunk) bool {
	if chunk.PPID != PPIDControl {
		return false
	}
	c, _ := ParseControl(chunk.Payload) // the new session reports that
	return c.SSN == 0 && c.Function != 0 && c.Function != Terminate
}
