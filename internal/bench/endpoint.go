package bench

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

const (
	// idleSpin is how long an end spins in vain before it sleeps, so that a stalled peer costs no core.
	idleSpin = 200 * time.Millisecond
	// spinsPerLook is how often a spin looks at the clock and the context.
	spinsPerLook = 1024
	// credits is how many credit messages can be on their way on one QP.
	credits    = 8
	creditSize = 8
)

// endpoint is one end of a run.
type endpoint struct {
	Config
	pd  *verbs.PD
	cq  *verbs.CQ
	qps []*verbs.QP
	// Messages go out from outbox and arrive in inbox; mail has the credits of a Send run, or
	// the server's counters in a FetchAdd run.
	outbox, inbox, mail *verbs.MR
	// peer is the other end's inbox, or in a Read run its outbox, or in a FetchAdd run its mail.
	peer    verbs.RemoteBuffer
	granted uint64 // the server's window
	wcs     [256]verbs.WC
	failure error
	objects []io.Closer
}

// queueSizes are the depths of each QP's queues.
func (c *Config) queueSizes() (send, recv int) { return 2*c.Depth + 2*credits, c.window() + credits }

// readDepths lets the client keep its whole depth of Reads outstanding, if the device can.
func (e *endpoint) readDepths() *cm.Depths {
	return cm.Depths{IRD: e.Depth, ORD: e.Depth}.Within(e.pd.Device())
}

func newEndpoint(device *verbs.Device, c Config) (e *endpoint, err error) {
	c.maxWindow = device.Limits().MaxWR - credits
	e = &endpoint{Config: c}
	if err := e.open(device); err != nil {
		return nil, errors.Join(err, e.close())
	}
	return e, nil
}

func (e *endpoint) open(device *verbs.Device) (err error) {
	if e.pd, err = device.AllocPD(); err != nil {
		return err
	}
	e.objects = append(e.objects, e.pd)
	send, recv := e.queueSizes()
	if e.cq, err = device.CreateCQ(e.QPs * (send + recv)); err != nil {
		return err
	}
	e.objects = append(e.objects, e.cq)
	for mr, size := range map[**verbs.MR]int{
		&e.outbox: e.slots() * e.Size, &e.inbox: e.slots() * e.Size, &e.mail: e.QPs * credits * creditSize,
	} {
		access := verbs.AccessLocalWrite | verbs.AccessRemoteWrite | verbs.AccessRemoteRead
		if mr == &e.mail {
			access = verbs.AccessLocalWrite | verbs.AccessRemoteAtomic
		}
		if *mr, err = e.pd.RegisterMR(make([]byte, size), access); err != nil {
			return err
		}
		e.objects = append(e.objects, *mr)
	}
	// Untouched pages would all be the system's one page of zeros, and flatter the figures.
	for offset := 0; offset < len(e.outbox.Bytes()); offset += e.Size {
		fillPattern(e.outbox.Bytes()[offset:offset+e.Size], uint64(offset))
	}
	return nil
}

func (e *endpoint) addQP() (*verbs.QP, error) {
	send, recv := e.queueSizes()
	qp, err := e.pd.CreateQP(verbs.QPConfig{SendCQ: e.cq, RecvCQ: e.cq, MaxSendWR: send, MaxRecvWR: recv, MaxInline: creditSize})
	if err == nil {
		e.qps, e.objects = append(e.qps, qp), append(e.objects, qp)
	}
	return qp, err
}

func (e *endpoint) close() (err error) {
	for _, object := range slices.Backward(e.objects) {
		err = errors.Join(err, object.Close())
	}
	return err
}

// message is the memory for a QP's message number seq.
func (e *endpoint) message(mr *verbs.MR, qp int, seq uint64) verbs.SGE {
	offset := e.slot(qp, seq)
	return mr.Slice(offset, offset+e.Size)
}

// remote is where a QP's message number seq goes to, or comes from.
func (e *endpoint) remote(qp int, seq uint64) verbs.RemoteBuffer {
	if e.Op == FetchAdd {
		return e.peer.At(qp * AtomicSize)
	}
	return e.peer.At(e.slot(qp, seq))
}

var addOne = verbs.Atomic{Add: 1}

func received(wc *verbs.WC) bool { return wc.Op == verbs.OpRecv || wc.Op == verbs.OpRecvImmediate }

// A request's ID holds its QP's index, and a count.
const countBits = 48

func requestID(qp int, count uint64) uint64 { return uint64(qp)<<countBits | count }

func splitID(id uint64) (qp int, count uint64) { return int(id >> countBits), id & (1<<countBits - 1) }

func (e *endpoint) postRecv(qp int, count uint64, sge verbs.SGE) error {
	_, err := e.qps[qp].PostRecv(verbs.RecvWR{ID: requestID(qp, count), SGL: []verbs.SGE{sge}})
	return err
}

// succeeded gives the completions of a poll up to the first failure, which it keeps for later.
func (e *endpoint) succeeded(n int, err error) ([]verbs.WC, error) {
	for i := range n {
		if e.wcs[i].Err != nil {
			e.failure = e.wcs[i].Err
			n = i
			break
		}
	}
	return e.wcs[:n], err
}

// completions waits for some, in the way that was asked for.
func (e *endpoint) completions(ctx context.Context) ([]verbs.WC, error) {
	if e.failure != nil {
		return nil, e.failure
	}
	for spin := (spinner{}); e.Wait == Poll && spin.again(ctx); {
		if n, err := e.cq.Poll(e.wcs[:]); n > 0 || err != nil {
			return e.succeeded(n, err)
		}
	}
	return e.succeeded(e.cq.Wait(ctx, e.wcs[:]))
}

// awaitWrite spins until the inbox's last byte is mark.
func (e *endpoint) awaitWrite(ctx context.Context, qp *verbs.QP, mark byte) error {
	for spin := (spinner{}); e.inbox.LoadByte(e.Size-1) != mark; {
		if e.Wait == Poll {
			if _, err := e.succeeded(e.cq.Poll(e.wcs[:])); err != nil {
				return err
			}
		}
		if spin.again(ctx) && (spin.count%spinsPerLook != 0 || qp.Err() == nil) {
			continue
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-qp.Done():
			return qp.Err()
		case <-time.After(time.Millisecond):
		}
	}
	return nil
}

// spinner bounds a spin without reading the clock each time round.
type spinner struct {
	count int
	since time.Time
	over  bool
}

func (s *spinner) again(ctx context.Context) bool {
	if s.count++; s.count%spinsPerLook == 0 && !s.over {
		if s.since.IsZero() {
			s.since = time.Now()
		}
		s.over = ctx.Err() != nil || time.Since(s.since) > idleSpin
	}
	return !s.over
}
