package cm

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/iwarp/iwarp/internal/record"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/sctpadapt"
	"github.com/iwarp/iwarp/verbs"
)

var (
	errNoAssociation = errors.New("the SCTP handshake did not finish")
	errNoAnswer      = errors.New("no answer to the Session Initiate came: the responder is slow to accept")
)

// maxRedials is how often a dial starts again after a shared association has ended under it.
const maxRedials = 8

// associations has the newest association of each device with each address.
var associations = struct {
	sync.Mutex
	byKey map[associationKey]*sharedAssociation
}{byKey: map[associationKey]*sharedAssociation{}}

type associationKey struct {
	device *verbs.Device
	from   netip.AddrPort
	to     address
}

type sharedAssociation struct {
	dialled chan struct{}
	mux     *sctpadapt.Mux // nil if the dial failed
	joined  atomic.Bool    // by a second dial
}

// share gives the association for key. If it is new, the caller has to dial it.
func share(key associationKey) (a *sharedAssociation, isNew bool) {
	associations.Lock()
	defer associations.Unlock()
	if a = associations.byKey[key]; a != nil {
		a.joined.Store(true)
		return a, false
	}
	a = &sharedAssociation{dialled: make(chan struct{})}
	associations.byKey[key] = a
	return a, true
}

func (a *sharedAssociation) forget(key associationKey) {
	associations.Lock()
	defer associations.Unlock()
	if associations.byKey[key] == a {
		delete(associations.byKey, key)
	}
}

func (t overSCTP) dial(ctx context.Context, to address, qp *verbs.QP, options *Options) (*Conn, error) {
	policy := options.policy(true)
	greeting := sctpadapt.Greeting{PrivateData: options.PrivateData}
	if options.Revision != 1 {
		greeting.Terms = new(policy.Offer())
	}
	key := associationKey{qp.PD().Device(), options.Source, to}
	for redials := 0; ; redials++ {
		session, on, err := t.initiate(ctx, key, greeting, options)
		if err != nil {
			return nil, err
		}
		answer, err := awaitAnswer(ctx, session, options)
		switch {
		case on.joined.Load() && redials < maxRedials && errors.Is(err, rule.ConnectionLost):
			continue // it ended with another QP, or was with a responder that has restarted
		case err != nil:
			return nil, err
		}
		if err := options.screen(new(sessionPeer(session)), false, true); err != nil {
			session.Close(false)
			return nil, err
		}
		params, disagreement := options.conclude(answer.Terms)
		return sessionConn(session, params).start(session, qp, options, disagreement)
	}
}

// initiate asks for a session on the shared association, or else on a new one.
func (t overSCTP) initiate(ctx context.Context, key associationKey, greeting sctpadapt.Greeting, options *Options) (session *sctpadapt.Session, on *sharedAssociation, err error) {
	limited, cancel := context.WithTimeout(ctx, options.ConnectTimeout)
	defer cancel()
	for limited.Err() == nil {
		a, isNew := share(key)
		if isNew {
			if session, err = t.associate(limited, a, key, greeting, options); err == nil || limited.Err() == nil {
				return session, a, connectError(ctx, err, options)
			}
			break
		}
		select {
		case <-a.dialled:
		case <-limited.Done():
			continue
		}
		if a.mux != nil {
			if session, err = a.mux.Initiate(greeting); !errors.Is(err, sctpadapt.ErrUnavailable) {
				return session, a, err
			}
		}
		a.forget(key)
	}
	return nil, nil, timedOut(ctx, "ConnectTimeout", options.ConnectTimeout, errNoAssociation)
}

// associate dials an association for its first session. It lasts until its last one has ended.
func (t overSCTP) associate(ctx context.Context, a *sharedAssociation, key associationKey, greeting sctpadapt.Greeting, options *Options) (*sctpadapt.Session, error) {
	defer close(a.dialled)
	association, err := t.connect(ctx, key.to, options)
	if err == nil {
		a.mux, err = sctpadapt.NewMux(record.Of(key.device).Association(association, record.Initiator), sctpadapt.Config{CloseTimeout: options.PeerTimeout})
	}
	if err != nil {
		a.forget(key)
		return nil, notIWARP(err)
	}
	go func() {
		<-a.mux.Done()
		a.forget(key)
	}()
	defer a.mux.Release()
	return a.mux.Initiate(greeting)
}

func notIWARP(err error) error {
	if errors.Is(err, rule.AdaptationIndication) {
		return fmt.Errorf("%w: %w", ErrNotIWARP, err)
	}
	return err
}

func awaitAnswer(ctx context.Context, session *sctpadapt.Session, options *Options) (sctpadapt.Greeting, error) {
	limited, cancel := context.WithTimeout(ctx, options.ReplyTimeout)
	defer cancel()
	answer, err := session.Await(limited)
	switch {
	case errors.Is(err, sctpadapt.ErrRejected):
		err = &RejectedError{PrivateData: answer.PrivateData, Terms: answer.Terms}
	case errors.Is(err, sctpadapt.ErrDeclined):
		// Unlike over TCP, there is no second try without RFC 6581: mere overload would cause one.
		err = fmt.Errorf("%w: %w, so it is overloaded, is no longer listening, dropped the request, or knows only revision 1", ErrRefused, err)
	case err != nil && errors.Is(err, limited.Err()):
		err = timedOut(ctx, "ReplyTimeout", options.ReplyTimeout, errNoAnswer)
	}
	return answer, err
}
