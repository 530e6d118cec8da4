// Package endpoint bundles the verbs objects of a program that takes one step at a time.
package endpoint

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/iwarp/iwarp/verbs"
)

// MaxInline is the size of the longest message for [Endpoint.Send], if the device allows it.
const MaxInline = 64

// Endpoint is a QP in a PD of its own, so its peer can reach no other connection's memory.
type Endpoint struct {
	QP *verbs.QP

	pd             *verbs.PD
	sendCQ, recvCQ *verbs.CQ
	objects        []io.Closer
}

// New makes an idle endpoint with room for that many posted receives.
func New(device *verbs.Device, receives int) (*Endpoint, error) {
	e := new(Endpoint)
	if err := e.open(device, receives); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

func (e *Endpoint) open(device *verbs.Device, receives int) (err error) {
	if e.pd, err = device.AllocPD(); err != nil {
		return err
	}
	e.objects = append(e.objects, e.pd)
	for _, cq := range []**verbs.CQ{&e.sendCQ, &e.recvCQ} {
		if *cq, err = device.CreateCQ(max(receives, 1)); err != nil {
			return err
		}
		e.objects = append(e.objects, *cq)
	}
	e.QP, err = e.pd.CreateQP(verbs.QPConfig{
		SendCQ: e.sendCQ, RecvCQ: e.recvCQ, MaxSendWR: 1, MaxRecvWR: receives, SignalAll: true,
		MaxInline: min(MaxInline, device.Limits().MaxInline),
	})
	return err
}

// Register makes a region of zeros, which lasts until [Endpoint.Close].
func (e *Endpoint) Register(size int, access verbs.Access) (*verbs.MR, error) {
	mr, err := e.pd.RegisterMR(make([]byte, size), access)
	if err == nil {
		e.objects = append(e.objects, mr)
	}
	return mr, err
}

// Do posts a request and waits for its completion.
func (e *Endpoint) Do(ctx context.Context, request verbs.SendWR) error {
	if _, err := e.QP.PostSend(request); err != nil {
		return err
	}
	_, err := next(ctx, e.sendCQ)
	return err
}

// Send sends a short message that need not be in a region.
func (e *Endpoint) Send(ctx context.Context, message []byte) error {
	return e.Do(ctx, verbs.SendWR{Op: verbs.OpSend, Flags: verbs.Inline, SGL: []verbs.SGE{{Buf: message}}})
}

// PostRecv posts room for one message.
func (e *Endpoint) PostRecv(id uint64, room verbs.SGE) error {
	_, err := e.QP.PostRecv(verbs.RecvWR{ID: id, SGL: []verbs.SGE{room}})
	return err
}

// Receive waits for the oldest posted receive to complete.
func (e *Endpoint) Receive(ctx context.Context) (verbs.WC, error) { return next(ctx, e.recvCQ) }

func next(ctx context.Context, cq *verbs.CQ) (verbs.WC, error) {
	var wcs [1]verbs.WC
	// A wait that finds a completion does not look at ctx, and a fast peer always has one ready.
	if ctx.Err() == nil {
		if _, err := cq.Wait(ctx, wcs[:]); err == nil {
			return wcs[0], wcs[0].Err
		} else if ctx.Err() == nil {
			return wcs[0], err
		}
	}
	return wcs[0], context.Cause(ctx)
}

// Close frees everything. A connection that is still up is closed in the background.
func (e *Endpoint) Close() (err error) {
	if e.QP != nil {
		err = e.QP.Close()
	}
	for _, object := range slices.Backward(e.objects) {
		err = errors.Join(err, object.Close())
	}
	return err
}
