package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/iwarp/iwarp/internal/capture"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// Rehearse plays a side of a script over loopback into a QP of the device. That QP does what the
// other side's application must have done: it has the buffers that the messages imply, and posts
// that side's requests. Besides its messages, its completions and its memory are then checked.
func Rehearse(ctx context.Context, script *Script, device *verbs.Device, options Options) (_ *Result, err error) {
	p := newPlayer(script, options)
	u := newUnderstudy(script, p.live, options.Timeout)
	defer func() { err = errors.Join(err, u.close()) }()
	if err := u.prepare(device); err != nil {
		return nil, err
	}
	if p.understudy = u; u.failure != nil {
		u.confirm(p.result)
		return p.result, nil
	}

	acting, stop := context.WithCancel(ctx)
	defer stop()
	var actor sync.WaitGroup
	wire, err := u.connect(acting, &actor)
	if err == nil {
		_, err = p.play(ctx, wire)
	}
	stop()
	if actor.Wait(); err != nil {
		return nil, err
	}
	u.confirm(p.result)
	return p.result, nil
}

// connect starts the understudy, and gives the wire that leads to it.
func (u *understudy) connect(ctx context.Context, actor *sync.WaitGroup) (peer.Wire, error) {
	local := "127.0.0.1:0"
	if u.script.Conn.Transport != capture.TCP {
		local = cm.SCTPUDP + "://" + local
	}
	join := u.dial
	if u.side == follow.Responder {
		join = u.listen
	}
	transport, err := join(ctx, local, actor)
	if err != nil {
		return nil, fmt.Errorf("connect to our own stack on loopback: %w", err)
	}
	return transport.Wire(), nil
}

func (u *understudy) dial(ctx context.Context, local string, actor *sync.WaitGroup) (peer.Transport, error) {
	address, _ := peer.ParseAddress(local) // it is a constant
	listener, err := address.Listen(ctx)
	if err != nil {
		return peer.Transport{}, err
	}
	defer listener.Close()
	dialling, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	actor.Go(func() {
		if _, err := cm.Dial(ctx, listener.Addr().String(), u.qp, u.options()); err != nil {
			fail(err)
			return
		}
		u.act(ctx)
	})
	transport, err := listener.Accept(dialling)
	if err != nil {
		err = cmp.Or(context.Cause(dialling), err)
	}
	return transport, err
}

func (u *understudy) listen(ctx context.Context, local string, actor *sync.WaitGroup) (peer.Transport, error) {
	options := u.options()
	answer := cm.Answer{PrivateData: options.PrivateData}
	options.PrivateData, options.Revision, options.ClientServer = nil, 0, false
	listener, err := cm.Listen(ctx, local, options)
	if err != nil {
		return peer.Transport{}, err
	}
	// What goes wrong here shows on the wire.
	actor.Go(func() {
		defer listener.Close()
		request, err := listener.Next(ctx)
		if err != nil {
			return
		}
		defer request.Close()
		if u.script.Conn.Rejected() {
			_ = request.Reject(ctx, answer)
			<-ctx.Done() // closing the listener may overtake the answer
		} else if _, err := request.Accept(ctx, u.qp, answer); err == nil {
			u.act(ctx)
		}
	})
	address, err := peer.ParseAddress(listener.Addr().String())
	if err != nil {
		return peer.Transport{}, err
	}
	return address.Dial(ctx)
}

// options ask for what the captured side asked for.
func (u *understudy) options() cm.Options {
	frame := u.script.frame(u.side)
	o := cm.Options{
		PrivateData: frame.PrivateData, NoCRC: !frame.CRC, Markers: frame.Markers, Revision: 1, ClientServer: true,
		Depths: &cm.Depths{IRD: assumedDepth, ORD: assumedDepth}, Device: u.pd.Device(),
		ConnectTimeout: u.timeout, ReplyTimeout: u.timeout, RequestTimeout: u.timeout, ReadyTimeout: u.timeout,
	}
	if p := u.pd.Device().Profile(); p != nil {
		o.Depths = nil
	}
	if t := frame.Terms; t != nil {
		o.Revision, o.ClientServer, o.RTR = 2, !t.PeerToPeer, t.RTR
		if max(t.IRD, t.ORD) != llp.Unnegotiated {
			o.Depths = &cm.Depths{IRD: t.IRD, ORD: t.ORD}
		}
	}
	return o
}
