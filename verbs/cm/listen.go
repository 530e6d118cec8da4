package cm

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/iwarp/iwarp/internal/record"
	"github.com/iwarp/iwarp/verbs"
)

// acceptPause follows a failed accept, which mostly means that descriptors have run out.
const acceptPause = 50 * time.Millisecond

// Listener waits for initiators. A slow or silent one holds up no other.
type Listener struct {
	socket   port
	options  Options
	requests chan *Request
	backlog  chan struct{}
	failing  bool // the last accept failed, and the log has heard of that

	closing context.Context //nolint:containedctx // the listener's lifetime
	close   context.CancelFunc
	workers sync.WaitGroup
}

// Listen listens on an address as [Dial] takes it. An empty host means loopback; write
// 0.0.0.0 or [::] for every interface. ctx covers only the call itself.
func Listen(ctx context.Context, address string, options Options) (*Listener, error) {
	at, addressErr := parseAddress(address)
	options, err := options.forResponder()
	if err := cmp.Or(addressErr, err); err != nil {
		return nil, err
	}
	l := &Listener{options: options, requests: make(chan *Request), backlog: make(chan struct{}, options.Backlog)}
	l.closing, l.close = context.WithCancel(context.WithoutCancel(ctx))
	if l.socket, err = transports[at.scheme].listen(ctx, at, l); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

// Addr is the address that the listener has, with the port that the system chose for port 0.
// [Dial] takes its string.
func (l *Listener) Addr() net.Addr { return l.socket.Addr() }

// Next waits for the next valid request.
func (l *Listener) Next(ctx context.Context) (*Request, error) {
	select {
	case request := <-l.requests:
		return request, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-l.closing.Done():
		return nil, fmt.Errorf("the listener is %w", verbs.ErrClosed)
	}
}

// Close stops listening and hangs up on the requests that Next has not returned.
func (l *Listener) Close() error {
	l.close()
	_ = l.socket.Close() // fails only if repeated
	l.workers.Wait()
	return nil
}

// goOn reports whether to accept again, after an accept that gave err.
func (l *Listener) goOn(err error) bool {
	if err != nil && l.closing.Err() == nil {
		if !l.failing {
			l.options.Logger.Warn("cannot accept a connection", "error", err)
		}
		time.Sleep(acceptPause)
	}
	l.failing = err != nil
	return l.closing.Err() == nil
}

// offer holds a request until Next takes it, or the initiator has withdrawn it.
func (l *Listener) offer(request *Request, withdrawn <-chan struct{}) {
	select {
	case l.requests <- request:
	case <-withdrawn:
	case <-l.closing.Done():
		_ = request.Close()
	}
}

func (l *Listener) dropped(peer net.Addr, err error) {
	if l.closing.Err() != nil {
		return
	}
	l.options.Logger.Warn("start-up failed", "peer", peer.String(), "error", err)
	if l.options.Dropped != nil {
		l.options.Dropped(err)
	}
}

// forResponder gives the options for requests that have no QP yet. Without a device, only the
// environment can ask for those to be recorded.
func (o Options) forResponder() (Options, error) {
	onDevice, err := o.on(o.Device)
	if err != nil {
		return o, err
	}
	// The profile of the accepting QP's device decides the rest.
	o.profile, o.RequestTimeout = &unrestricted, onDevice.RequestTimeout
	if o, err = o.resolved(); err != nil {
		return o, err
	}
	if o.Device != nil {
		o.recorder = record.Of(o.Device)
	} else {
		o.recorder, err = record.Inherited()
	}
	return o, err
}
