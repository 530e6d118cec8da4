package bench

import (
	"context"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/iwarp/iwarp/verbs"
)

// pinger is the client of a latency run. One message is in flight, and the QPs take turns.
type pinger struct {
	*endpoint
	latencies *hdrhistogram.Histogram
	seq       uint64
}

func (p *pinger) run(ctx context.Context, duration time.Duration) (uint64, error) {
	first, start := p.seq, time.Now()
	for now := time.Duration(0); now < duration; p.seq++ {
		qp := int(p.seq % uint64(p.QPs))
		if p.Op.takesReceive() {
			if err := p.postRecv(qp, 0, p.inbox.SGE()); err != nil {
				return 0, err
			}
		}
		before := time.Since(start)
		if err := p.roundTrip(ctx, qp); err != nil {
			return 0, err
		}
		now = time.Since(start)
		latency := now - before
		if !p.Op.fetches() {
			latency /= 2
		}
		_ = p.latencies.RecordValue(int64(min(latency, patience))) // in range
		if p.seq%spinsPerLook == 0 && ctx.Err() != nil {
			return 0, ctx.Err()
		}
	}
	return p.seq - first, nil
}

func (p *pinger) roundTrip(ctx context.Context, qp int) error {
	inbox, pattern := p.inbox.Bytes(), p.seq
	if p.Verify && !p.Op.fetches() {
		fillPattern(p.outbox.Bytes(), p.seq)
	}
	var err error
	switch p.Op {
	case Send, WriteImmediate:
		if err = p.post(qp, p.outbox, p.seq); err == nil {
			err = p.await(ctx)
		}
	case Write:
		inbox = inbox[:p.Size-1]
		if err = p.postWrite(qp, p.seq); err == nil {
			err = p.awaitWrite(ctx, p.qps[qp], mark(p.seq))
		}
	case Read, FetchAdd:
		if pattern = 0; p.Verify {
			clear(inbox)
		}
		if err = p.post(qp, p.inbox, p.seq); err == nil {
			err = p.await(ctx)
		}
	}
	switch {
	case err != nil || !p.Verify:
		return err
	case p.Op == FetchAdd:
		return checkCount(inbox, p.seq/uint64(p.QPs))
	default:
		return checkPattern(inbox, pattern)
	}
}

// mark is the last byte of Write number seq: never 0, and never that of the one before.
func mark(seq uint64) byte { return byte(seq%255) + 1 }

// post sends or reads one message. The answer shows that a Send or Write is done, so those are
// signalled only now and then, to free their slots.
func (e *endpoint) post(qp int, local *verbs.MR, seq uint64) error {
	wr := verbs.SendWR{Op: e.Op.opcode(), SGL: []verbs.SGE{local.SGE()}, Remote: e.remote(qp, seq), Atomic: &addOne}
	if e.Op.fetches() || seq/uint64(e.QPs)%credits == 0 {
		wr.Flags = verbs.Signaled
	}
	_, err := e.qps[qp].PostSend(wr)
	return err
}

func (e *endpoint) postWrite(qp int, seq uint64) error {
	e.outbox.Bytes()[e.Size-1] = mark(seq)
	if err := e.post(qp, e.outbox, seq); err != nil || seq/uint64(e.QPs)%credits != 0 {
		return err
	}
	// An end that watches only memory has no other time to free the slots.
	_, err := e.succeeded(e.cq.Poll(e.wcs[:]))
	return err
}

// await waits until bytes have come in: by a receive, a Read or a FetchAdd.
func (e *endpoint) await(ctx context.Context) error {
	for {
		wcs, err := e.completions(ctx)
		if err != nil {
			return err
		}
		for i := range wcs {
			if received(&wcs[i]) || e.Op.fetches() {
				return nil
			}
		}
	}
}

// echo is the server of a latency run that it has to answer itself.
func (e *endpoint) echo(ctx context.Context) (err error) {
	for seq := uint64(0); err == nil; seq++ {
		if qp := int(seq % uint64(e.QPs)); e.Op.takesReceive() {
			err = e.echoSend(ctx, qp, seq)
		} else {
			err = e.echoWrite(ctx, qp, seq)
		}
	}
	return err
}

func (e *endpoint) echoSend(ctx context.Context, qp int, seq uint64) error {
	if err := e.await(ctx); err != nil {
		return err
	}
	e.turnAround()
	if err := e.post(qp, e.outbox, seq); err != nil {
		return err
	}
	return e.postRecv(qp, 0, e.inbox.SGE()) // the window's spare one serves meanwhile
}

func (e *endpoint) echoWrite(ctx context.Context, qp int, seq uint64) error {
	if err := e.awaitWrite(ctx, e.qps[qp], mark(seq)); err != nil {
		return err
	}
	e.turnAround()
	return e.postWrite(qp, seq)
}

// turnAround makes the answer a copy of the message, for the client to verify.
func (e *endpoint) turnAround() {
	if e.Verify {
		copy(e.outbox.Bytes(), e.inbox.Bytes())
	}
}
