// Package rnic has the set-up that the examples share.
package rnic

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/iwarp/iwarp/verbs"
)

const (
	// Depth is that of each work queue.
	Depth = 32
	// MaxInline is the size of the largest inline request.
	MaxInline = 64
)

// End is the objects that one end of a connection needs.
type End struct {
	PD *verbs.PD
	CQ *verbs.CQ
	QP *verbs.QP
	// MR is the end's memory.
	MR *verbs.MR

	opened []io.Closer
}

// Open makes an end on a device of its own, and registers memory.
func Open(memory []byte, access verbs.Access) (_ *End, err error) {
	device, err := verbs.Open(verbs.DeviceOptions{})
	if err != nil {
		return nil, err
	}
	e := &End{opened: []io.Closer{device}}
	defer func() {
		if err != nil {
			err = errors.Join(err, e.Close())
		}
	}()
	if e.PD, err = device.AllocPD(); err != nil {
		return nil, err
	}
	e.opened = append(e.opened, e.PD)
	if e.MR, err = e.PD.RegisterMR(memory, access); err != nil {
		return nil, err
	}
	e.opened = append(e.opened, e.MR)
	if e.CQ, err = device.CreateCQ(2 * Depth); err != nil {
		return nil, err
	}
	e.opened = append(e.opened, e.CQ)
	e.QP, err = e.AddQP()
	return e, err
}

// AddQP makes a further QP on the end's PD and CQ.
func (e *End) AddQP() (*verbs.QP, error) {
	qp, err := e.PD.CreateQP(verbs.QPConfig{SendCQ: e.CQ, RecvCQ: e.CQ, MaxSendWR: Depth, MaxRecvWR: Depth, MaxInline: MaxInline})
	if err == nil {
		e.opened = append(e.opened, qp)
	}
	return qp, err
}

// Wait gives the next completion, with the error of one that failed.
func (e *End) Wait(ctx context.Context) (verbs.WC, error) {
	var wcs [1]verbs.WC
	if _, err := e.CQ.Wait(ctx, wcs[:]); err != nil {
		return verbs.WC{}, err
	}
	return wcs[0], wcs[0].Err
}

// Do posts a request and waits for its completion, on an end that has nothing else posted.
func (e *End) Do(ctx context.Context, wr verbs.SendWR) error {
	wr.Flags |= verbs.Signaled
	_, err := e.QP.PostSend(wr)
	if err == nil {
		_, err = e.Wait(ctx)
	}
	return err
}

// Close closes the objects newest first, so that each QP goes before the memory that it uses.
func (e *End) Close() (err error) {
	for _, object := range slices.Backward(e.opened) {
		err = errors.Join(err, object.Close())
	}
	return err
}

// Together runs the parts of an example at once. The first to fail cancels the others.
func Together(ctx context.Context, parts ...func(context.Context) error) (first error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan error)
	for _, part := range parts {
		go func() { results <- part(ctx) }()
	}
	for range parts {
		if err := <-results; err != nil && first == nil {
			first = err
			cancel()
		}
	}
	return first
}
