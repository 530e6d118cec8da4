// Package proxy takes connections, and relays each to one address through package fault.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/iwarp/iwarp/fault"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/internal/record"
)

// MaxConnections is how many connections are relayed at once. Further ones are reset.
const MaxConnections = 1024

// Proxy relays to one address, whose transport must be of the listener's kind.
type Proxy struct {
	To     peer.Address
	Faults []fault.Fault
	Seed   uint64
	// Timeout limits each dial.
	Timeout time.Duration
	// Recorder, unless nil, records both halves of each connection.
	Recorder *record.Recorder
	// Watch gives the observer of a new connection, and what to call when that has ended.
	Watch func(client, server net.Addr) (observer fault.Observer, done func())
	// Refused hears of each client that was reset instead.
	Refused func(client net.Addr, why error)
}

// Serve relays until ctx ends or the listener fails, and then resets what is still open.
func (p *Proxy) Serve(ctx context.Context, listener *peer.Listener) error {
	var relays sync.WaitGroup
	defer relays.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	slots := make(chan struct{}, MaxConnections)
	for {
		client, err := listener.Accept(ctx)
		if err != nil {
			if errors.Is(err, ctx.Err()) {
				return nil
			}
			return err
		}
		select {
		case slots <- struct{}{}:
			relays.Go(func() {
				defer func() { <-slots }()
				p.relay(ctx, client)
			})
		default:
			p.refuse(client, fmt.Errorf("%d connections are open already", MaxConnections))
		}
	}
}

func (p *Proxy) refuse(client peer.Transport, why error) {
	p.Refused(client.RemoteAddr(), why)
	_ = client.Wire().Close(true) // nothing has been relayed
}

func (p *Proxy) relay(ctx context.Context, client peer.Transport) {
	dialling, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	server, err := p.To.Dial(dialling)
	if err != nil {
		p.refuse(client, err)
		return
	}
	observer, done := p.Watch(client.RemoteAddr(), server.RemoteAddr())
	defer done()
	relay := fault.Relay{Faults: p.Faults, Seed: p.Seed, Observer: observer}
	client, server = client.Recorded(p.Recorder, record.Responder), server.Recorded(p.Recorder, record.Initiator)
	if client.Conn != nil {
		relay.Streams(ctx, client.Conn, server.Conn)
	} else {
		relay.Associations(ctx, client.Association, server.Association)
	}
}
