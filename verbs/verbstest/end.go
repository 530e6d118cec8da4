package verbstest

import (
	"context"
	"io"
	"slices"
	"sync"

	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// End is one end of a pair: a device with one QP, whose queues share a CQ. The test may close
// these itself, and must close what else it makes of them, or hand that to [End.Own].
//
// The methods end the test on any error, so they belong on the test's goroutine.
type End struct {
	Device *verbs.Device
	PD     *verbs.PD
	CQ     *verbs.CQ
	QP     *verbs.QP
	// Conn is what the start-up negotiated, with the peer's private data.
	Conn *cm.Conn

	pair  *pair
	mu    sync.Mutex
	owned []io.Closer
}

func (p *pair) newEnd(options EndOptions) *End {
	p.t.Helper()
	e := &End{pair: p}
	p.ends = append(p.ends, e)
	options.Device.Auditor = p.auditor
	device, err := verbs.Open(options.Device)
	e.Device = keep(e, device, err)
	pd, err := device.AllocPD()
	e.PD = keep(e, pd, err)
	cq, err := device.CreateCQ(2 * DefaultDepth)
	e.CQ = keep(e, cq, err)

	config := verbs.QPConfig{
		SendCQ: cq, RecvCQ: cq, MaxSendWR: DefaultDepth, MaxRecvWR: DefaultDepth,
		MaxSendSGE: DefaultSGE, MaxRecvSGE: DefaultSGE, MaxInline: min(DefaultInline, device.Limits().MaxInline),
	}
	if options.Configure != nil {
		options.Configure(e, &config)
	}
	qp, err := pd.CreateQP(config)
	e.QP = keep(e, qp, err)
	if need := config.MaxSendWR + config.MaxRecvWR; need > cq.Size() && cq.Size() == 2*DefaultDepth {
		p.must(cq.Resize(need))
	}
	if options.Prepare != nil {
		options.Prepare(e)
	}
	return e
}

func keep[T io.Closer](e *End, object T, err error) T {
	e.pair.t.Helper()
	e.pair.must(err)
	e.Own(object)
	return object
}

func (p *pair) owns(object io.Closer) bool {
	return slices.ContainsFunc(p.ends, func(e *End) bool { return slices.Contains(e.owned, object) })
}

// Own has one of the device's objects closed with the pair, after the QP. That suits a region
// or an SRQ that is in use to the last.
func (e *End) Own(object io.Closer) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.owned = append(e.owned, object)
}

// Register registers buf until the pair is closed.
func (e *End) Register(buf []byte, access verbs.Access) *verbs.MR {
	e.pair.t.Helper()
	mr, err := e.PD.RegisterMR(buf, access)
	return keep(e, mr, err)
}

// PostSend posts to the QP's send queue.
func (e *End) PostSend(wrs ...verbs.SendWR) {
	e.pair.t.Helper()
	_, err := e.QP.PostSend(wrs...)
	e.pair.must(err)
}

// PostRecv posts to the QP's receive queue.
func (e *End) PostRecv(wrs ...verbs.RecvWR) {
	e.pair.t.Helper()
	_, err := e.QP.PostRecv(wrs...)
	e.pair.must(err)
}

// Next waits for the CQ's next completion, whatever its status.
func (e *End) Next() verbs.WC {
	e.pair.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), e.pair.timeout)
	defer cancel()
	var wcs [1]verbs.WC
	_, err := e.CQ.Wait(ctx, wcs[:])
	if err != nil && ctx.Err() != nil {
		why := "is the request Signaled?"
		if ended := e.QP.Err(); ended != nil {
			why = "the connection has ended: " + ended.Error()
		}
		e.pair.t.Fatalf("verbstest: no completion came within %v; %s", e.pair.timeout, why)
	}
	e.pair.must(err)
	return wcs[0]
}

// Wait is Next for a completion that must be a success.
func (e *End) Wait() verbs.WC {
	e.pair.t.Helper()
	wc := e.Next()
	if wc.Err != nil {
		e.pair.t.Fatalf("verbstest: the %v with ID %d failed: %v: %v", wc.Op, wc.ID, wc.Status, wc.Err)
	}
	return wc
}
