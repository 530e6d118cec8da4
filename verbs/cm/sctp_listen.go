package cm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/iwarp/iwarp/internal/record"
	"github.com/iwarp/iwarp/sctpadapt"
	"github.com/iwarp/iwarp/verbs"
)

var errEnhanced = errors.New("peer sent an Enhanced Session Initiate, but this end speaks revision 1 only")

// sctpPort takes associations for a listener.
type sctpPort struct {
	sctpadapt.Listener
	owner *Listener

	// mu guards the count, and orders the start of an offer before the wait for it.
	mu           sync.Mutex
	associations int
}

func (t overSCTP) listen(ctx context.Context, at address, l *Listener) (port, error) {
	listener, err := t.bind(ctx, at, &l.options)
	if err != nil {
		return nil, err
	}
	p := &sctpPort{Listener: listener, owner: l}
	l.workers.Go(p.accept)
	return p, nil
}

func (p *sctpPort) accept() {
	for {
		association, err := p.Accept()
		if err == nil {
			p.owner.workers.Go(func() { p.serve(association) })
		}
		if !p.owner.goOn(err) {
			return
		}
	}
}

func (p *sctpPort) count(change int) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.associations += change
	return p.associations
}

// serve takes an association's requests until it ends or the listener closes. Its connections
// outlast that.
func (p *sctpPort) serve(accepted sctpadapt.Association) {
	l, peer, association := p.owner, accepted.Info().RemoteAddr, record.Undecided(accepted, record.Responder)
	if l.options.recorder != nil || l.options.Device != nil {
		association.RecordTo(l.options.recorder)
	}
	defer p.count(-1)
	if limit := cmp.Or(l.options.SCTP.MaxAssociations, DefaultMaxAssociations); p.count(1) > limit {
		err := fmt.Errorf("the listener has its limit of %d associations", limit)
		association.Abort(err.Error())
		l.dropped(peer, err)
		return
	}
	var offers sync.WaitGroup
	mux, err := sctpadapt.NewMux(association, sctpadapt.Config{
		Offer:      func(session *sctpadapt.Session) bool { return p.offer(sessionRequest{session, association}, &offers) },
		MaxPending: l.options.Backlog, IdleTimeout: l.options.RequestTimeout, CloseTimeout: l.options.PeerTimeout,
		Refused: func(err error) { l.dropped(peer, err) },
	})
	if err != nil {
		l.dropped(peer, err)
		return
	}
	select {
	case <-mux.Done():
	case <-l.closing.Done():
		p.count(0) // no offer begins after this
		offers.Wait()
		if mux.Release() {
			<-mux.Done() // so that a last rejection is delivered
		}
	}
}

// offer queues a session for Next, unless the backlog is full (RFC 5043 6.4).
func (p *sctpPort) offer(lower sessionRequest, offers *sync.WaitGroup) bool {
	session := lower.session
	l, request := p.owner, &Request{Peer: sessionPeer(session), lower: lower, options: p.owner.options}
	if request.Terms != nil && l.options.Revision == 1 {
		l.dropped(request.RemoteAddr, errEnhanced)
		session.Close(false)
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if l.closing.Err() != nil {
		return false
	}
	select {
	case l.backlog <- struct{}{}:
	default:
		return false
	}
	offers.Go(func() {
		l.offer(request, session.Decided())
		<-l.backlog
	})
	return true
}

// sessionRequest is a session that awaits its answer.
type sessionRequest struct {
	session     *sctpadapt.Session
	association *record.Association
}

func (r sessionRequest) admit(device *verbs.Device, peer *Peer, options *Options) error {
	r.association.RecordTo(record.Of(device))
	err := options.screen(peer, false, false)
	if err != nil {
		r.session.Close(false)
	}
	return err
}

func (r sessionRequest) answer(ctx context.Context, qp *verbs.QP, reply *reply) (*Conn, error) {
	if err := ctx.Err(); err != nil {
		r.session.Close(false)
		return nil, err
	}
	greeting := sctpadapt.Greeting{Terms: reply.terms, PrivateData: reply.privateData}
	if qp == nil {
		return nil, r.session.Reject(greeting)
	}
	if err := r.session.Accept(greeting); err != nil {
		return nil, err
	}
	return sessionConn(r.session, reply.params).start(r.session, qp, &reply.options, nil)
}

func (r sessionRequest) hangUp() error {
	r.session.Close(false)
	return nil
}
