package replay

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
)

// understudy is the application on our own stack that stands in for a captured side.
type understudy struct {
	script  *Script
	side    follow.Side
	timeout time.Duration

	pd      *verbs.PD
	cq      *verbs.CQ
	qp      *verbs.QP
	objects []io.Closer
	size    int64

	// duties are its parts in the script's messages. A request's ID is the index of its duty.
	duties   []*duty
	sends    []verbs.SendWR
	receives []verbs.RecvWR
	// targets say where each played message now finds its buffer.
	targets map[*message]place
	uses    map[*message]*use
	regions []*region
	// failure is why a message of the side cannot be sent.
	failure error
}

// duty is what one message asks of the understudy, and must bring about.
type duty struct {
	*message
	// memory must come to hold content, and the guard bytes around it must stay as they are.
	memory, content []byte
	// want is the completion that is due, and got the one that came. Either may be nil.
	want, got *verbs.WC
}

func newUnderstudy(script *Script, side follow.Side, timeout time.Duration) *understudy {
	return &understudy{script: script, side: side, timeout: timeout, targets: map[*message]place{}, uses: map[*message]*use{}}
}

func (u *understudy) keep(object io.Closer, err error) error {
	if err == nil {
		u.objects = append(u.objects, object)
	}
	return err
}

func (u *understudy) prepare(device *verbs.Device) (err error) {
	if u.pd, err = device.AllocPD(); u.keep(u.pd, err) != nil {
		return err
	}
	var played []*message
	for _, m := range u.script.messages {
		if u.script.doomed(m) || silent(m.Segment) {
			continue
		}
		if m.From == u.side {
			err = u.prepareOwn(m)
		} else {
			played, err = append(played, m), u.prepareFor(m)
		}
		if err != nil {
			return err
		}
	}
	if err := u.rebuild(played); err != nil {
		return err
	}
	for _, d := range u.duties {
		if d.want != nil {
			d.want.Invalidated = u.targets[d.message].stag
		}
	}
	depth := device.Limits().MaxWR
	config := verbs.QPConfig{MaxSendWR: min(len(u.sends), depth), MaxRecvWR: min(len(u.receives), depth), SignalAll: true}
	if len(u.receives) > depth {
		config.ReceiveWait = u.timeout
	}
	if u.cq, err = device.CreateCQ(1 + config.MaxSendWR + config.MaxRecvWR); u.keep(u.cq, err) != nil {
		return err
	}
	config.SendCQ, config.RecvCQ = u.cq, u.cq
	if u.qp, err = u.pd.CreateQP(config); u.keep(u.qp, err) != nil {
		return err
	}
	post(u, &u.receives, u.qp.PostRecv)
	return nil
}

// post posts as many of the requests as their queue has room for.
func post[WR any](u *understudy, pending *[]WR, post func(...WR) (int, error)) {
	if len(*pending) == 0 {
		return
	}
	n, err := post(*pending...)
	if *pending = (*pending)[n:]; err != nil && !errors.Is(err, verbs.ErrQueueFull) {
		u.failure, *pending = cmp.Or(u.failure, err), nil
		u.qp.Abort() // or the player would wait for its message
	}
}

// act posts all requests, and gathers their completions until ctx ends.
func (u *understudy) act(ctx context.Context) {
	due := len(u.sends) + len(slices.DeleteFunc(slices.Clone(u.duties), func(d *duty) bool { return d.want == nil || d.From == u.side }))
	var wcs [64]verbs.WC
	for {
		post(u, &u.sends, u.qp.PostSend)
		post(u, &u.receives, u.qp.PostRecv)
		// A Terminate that no message caused was the captured application's own doing.
		if t := u.script.terminate; due == 0 && t != nil && t.From == u.side && u.script.culprit == nil {
			u.qp.Terminate(&rule.Error{Rule: rule.LocalFailure, Code: t.code, Detail: "the captured application failed"})
		}
		n, err := u.cq.Wait(ctx, wcs[:])
		if err != nil {
			return
		}
		u.gather(wcs[:n])
		due -= n
	}
}

func (u *understudy) gather(wcs []verbs.WC) {
	for _, wc := range wcs {
		u.duties[wc.ID].got = &wc
	}
}

// stop ends the connection, so that no byte moves any more, and gathers the last completions.
func (u *understudy) stop() {
	u.qp.Abort()
	wcs := make([]verbs.WC, u.cq.Size())
	n, _ := u.cq.Poll(wcs) // a completion that is lost shows as missing
	u.gather(wcs[:n])
}

func (u *understudy) close() (err error) {
	for _, object := range slices.Backward(u.objects) {
		err = errors.Join(err, object.Close())
	}
	return err
}
