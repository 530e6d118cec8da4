package bench

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/iwarp/iwarp/verbs"
)

// mismatchCredit, in place of a count, is the server's word that a Send arrived changed.
const mismatchCredit = math.MaxUint64

// streamer is the client of a bandwidth run.
type streamer struct {
	*endpoint
	flows []flow
	// signalEvery is how many requests share a completion.
	signalEvery uint64
}

// flow counts the messages of one QP.
type flow struct {
	posted, completed uint64
	// allowed is the count up to which the server has receives posted.
	allowed  uint64
	toSignal uint64
}

func newStreamer(e *endpoint) (*streamer, error) {
	s := &streamer{endpoint: e, flows: make([]flow, e.QPs), signalEvery: uint64(max(1, e.Depth/4))}
	if e.Verify {
		s.signalEvery = 1
	}
	for qp := range s.flows {
		s.flows[qp].allowed = math.MaxUint64
		if !e.Op.takesReceive() {
			continue
		}
		s.flows[qp].allowed = e.granted
		for i := range uint64(credits) {
			if err := e.postRecv(qp, i, s.credit(qp, i)); err != nil {
				return nil, err
			}
		}
	}
	return s, nil
}

func (s *streamer) credit(qp int, i uint64) verbs.SGE {
	offset := (qp*credits + int(i)) * creditSize
	return s.mail.Slice(offset, offset+creditSize)
}

func (s *streamer) total() (posted uint64) {
	for i := range s.flows {
		posted += s.flows[i].posted
	}
	return posted
}

// run streams for the duration, and returns the count once the server has confirmed it all.
func (s *streamer) run(ctx context.Context, duration time.Duration) (uint64, error) {
	before, end := s.total(), time.Now().Add(duration)
	for qp := range s.flows {
		if err := s.topUp(qp); err != nil {
			return 0, err
		}
	}
	for time.Now().Before(end) && ctx.Err() == nil {
		if _, err := s.reap(ctx, true); err != nil {
			return 0, err
		}
	}
	// A Read is answered only after all that came before it has been placed (RFC 5040 5.5).
	for qp, queuePair := range s.qps {
		if _, err := queuePair.PostSend(verbs.SendWR{ID: requestID(qp, s.flows[qp].posted), Op: verbs.OpRead, Flags: verbs.Signaled}); err != nil {
			return 0, err
		}
	}
	for waiting := s.QPs; waiting > 0; {
		confirmed, err := s.reap(ctx, false)
		if err != nil {
			return 0, err
		}
		waiting -= confirmed
	}
	return s.total() - before, ctx.Err()
}

// reap takes a batch of completions, and returns how many of them were final confirmations.
func (s *streamer) reap(ctx context.Context, refill bool) (confirmed int, err error) {
	wcs, err := s.completions(ctx)
	for i := 0; err == nil && i < len(wcs); i++ {
		wc := &wcs[i]
		qp, count := splitID(wc.ID)
		switch {
		case wc.Op == verbs.OpRecv:
			err = s.takeCredit(qp, count)
		case wc.Op == verbs.OpRead && wc.Len == 0:
			s.flows[qp].completed = count
			confirmed++
		default:
			s.flows[qp].completed = count
			err = s.verify(qp, count-1)
		}
		if err == nil && refill {
			err = s.topUp(qp)
		}
	}
	return confirmed, err
}

func (s *streamer) takeCredit(qp int, i uint64) error {
	sge := s.credit(qp, i)
	received := binary.BigEndian.Uint64(sge.Buf)
	if received == mismatchCredit {
		return fmt.Errorf("%w: the server received other bytes than were sent", ErrMismatch)
	}
	s.flows[qp].allowed = received + s.granted
	return s.postRecv(qp, i, sge)
}

func (s *streamer) verify(qp int, seq uint64) error {
	if !s.Verify || s.Op.takesReceive() {
		return nil
	}
	b := s.message(s.inbox, qp, seq).Buf
	defer clear(b)
	switch s.Op {
	case FetchAdd:
		return checkCount(b, seq)
	case Read:
		return checkPattern(b, uint64(s.slot(qp, seq)))
	default:
		return checkPattern(b, seq)
	}
}

// topUp posts, one request a call, as many as the depth and the credits allow.
func (s *streamer) topUp(qp int) error {
	f := &s.flows[qp]
	op, local := s.Op.opcode(), s.outbox
	if s.Op.fetches() {
		local = s.inbox
	}
	for limit := min(f.completed+uint64(s.Depth), f.allowed); f.posted < limit; f.posted++ {
		wr := verbs.SendWR{
			ID: requestID(qp, f.posted+1), Op: op, SGL: []verbs.SGE{s.message(local, qp, f.posted)},
			Remote: s.remote(qp, f.posted), Atomic: &addOne,
		}
		if f.toSignal++; f.toSignal == s.signalEvery {
			f.toSignal, wr.Flags = 0, verbs.Signaled
		}
		if s.Verify && local == s.outbox {
			fillPattern(wr.SGL[0].Buf, f.posted)
		}
		if s.Verify && s.Op == Write {
			wr.Flags = 0
			if _, err := s.qps[qp].PostSend(wr); err != nil {
				return err
			}
			wr.Op, wr.Flags, wr.SGL[0] = verbs.OpRead, verbs.Signaled, s.message(s.inbox, qp, f.posted)
		}
		if _, err := s.qps[qp].PostSend(wr); err != nil {
			return err
		}
	}
	return nil
}

// absorb is the server of a bandwidth run that takes receives: it reposts receives and tells the client so.
func (e *endpoint) absorb(ctx context.Context) error {
	window := uint64(e.window())
	// At most four credits are on their way, as the client stays within the window.
	step := (window + 3) / 4
	for {
		wcs, err := e.completions(ctx)
		if err != nil {
			return err
		}
		for i := range wcs {
			if !received(&wcs[i]) {
				continue
			}
			qp, seq := splitID(wcs[i].ID)
			sge := e.message(e.inbox, qp, seq)
			if e.Verify && (wcs[i].Len != e.Size || checkPattern(sge.Buf, seq) != nil) {
				return errors.Join(fmt.Errorf("%w in Send number %d", ErrMismatch, seq), e.sendCredit(qp, mismatchCredit), e.disconnect(ctx))
			}
			if err := e.postRecv(qp, seq+window, sge); err != nil {
				return err
			}
			if (seq+1)%step != 0 {
				continue
			}
			if err := e.sendCredit(qp, seq+1); err != nil {
				return err
			}
		}
	}
}

func (e *endpoint) sendCredit(qp int, received uint64) error {
	credit := e.mail.Bytes()[:creditSize]
	binary.BigEndian.PutUint64(credit, received)
	_, err := e.qps[qp].PostSend(verbs.SendWR{Flags: verbs.Inline | verbs.Signaled, SGL: []verbs.SGE{{Buf: credit}}})
	return err
}
