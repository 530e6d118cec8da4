package sctpadapt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/iwarp/iwarp/internal/ring"
	"github.com/iwarp/iwarp/rule"
)

const (
	// lingerTime is how long the last chunks of closed sessions may take to be acknowledged, once
	// the association takes no further ones.
	lingerTime = 5 * time.Second
	// shutdownTime is how long SCTP's shutdown may take after that, when nothing is at stake.
	shutdownTime = 500 * time.Millisecond
)

// ErrUnavailable reports an association that is ending, or has no stream free for a session.
var ErrUnavailable = errors.New("the SCTP association can take no further session")

// Config says how a [Mux] treats the peer's requests. The zero value declines them all.
type Config struct {
	// Offer is given each session that the peer initiates, to accept, reject or close later. It
	// must not block. If it returns false, the session is terminated.
	Offer func(*Session) bool
	// MaxPending is how many sessions may wait for that decision (RFC 5043 6.4).
	MaxPending int
	// IdleTimeout ends an association that has had no session for so long, unless it is 0.
	IdleTimeout time.Duration
	// CloseTimeout is how long a peer that has our Session Terminate may send nothing before its
	// side counts as ended too, [DefaultPeerTimeout] if 0. It need not send one (RFC 5043 6.2).
	CloseTimeout time.Duration
	// Refused, if set, hears of each request that is terminated at once. It must not block.
	Refused func(error)
}

// Mux is the adaptation layer of one association. One goroutine hands the chunks that arrive to
// their sessions, and another lets the sessions take turns to send.
type Mux struct {
	association Association
	info        Info
	config      Config
	sent        atomic.Uint64 // chunks that the association has taken

	// mu guards the rest, and the shared state of every session.
	mu    sync.Mutex
	slots map[uint16]*slot
	free  []uint16 // streams that our own sessions have left
	fresh int      // no stream from here up has had a session of ours
	// pending sessions await a decision, open ones have not been closed, and busy ones are open
	// or have chunks that the peer has not acknowledged.
	pending, open, busy int
	released, aborting  bool
	idle                *time.Timer

	turns       ring.Ring[*slot]
	unconfirmed map[uint16]confirmation
	wakeWriter  signal
	wakeConfirm signal

	closing, drained, ended, done event
}

// slot is a stream, with its present or last session.
type slot struct {
	session   *Session
	scheduled bool
}

// NewMux takes over an association. If that does not carry DDP, it is aborted (RFC 5043 11.1).
func NewMux(association Association, config Config) (*Mux, error) {
	info := association.Info()
	if err := info.Check(); err != nil {
		association.Abort("this endpoint needs the adaptation layer indication of DDP (RFC 5043)")
		return nil, err
	}
	config.CloseTimeout = cmp.Or(config.CloseTimeout, DefaultPeerTimeout)
	m := &Mux{
		association: association, info: info, config: config,
		slots: map[uint16]*slot{}, unconfirmed: map[uint16]confirmation{},
		wakeWriter: make(signal, 1), wakeConfirm: make(signal, 1),
		closing: make(event), drained: make(event), ended: make(event), done: make(event),
	}
	m.locked(m.review)
	go m.run()
	return m, nil
}

// Info describes the association.
func (m *Mux) Info() Info { return m.info }

// Done is closed when the association has ended and its goroutines have left.
func (m *Mux) Done() <-chan struct{} { return m.done }

// Release ends the association as soon as no session is open, and declines the peer's requests
// meanwhile. It reports whether that is now.
func (m *Mux) Release() (ending bool) {
	m.locked(func() {
		m.released = true
		m.review()
	})
	return m.closing.happened()
}

// streams is how many pairs of streams there are (RFC 5043 8).
func (m *Mux) streams() int { return min(m.info.InStreams, m.info.OutStreams) }

// freeStream finds a stream on which no chunk can be outstanding (RFC 5043 6.6).
func (m *Mux) freeStream() (uint16, bool) {
	for len(m.free) > 0 {
		stream := m.free[len(m.free)-1]
		m.free = m.free[:len(m.free)-1]
		if m.slots[stream].session.vacated {
			return stream, true
		}
	}
	for ; m.fresh < m.streams(); m.fresh++ {
		if m.slots[uint16(m.fresh)] == nil {
			return uint16(m.fresh), true
		}
	}
	return 0, false
}

// review follows a change in the counts of sessions.
func (m *Mux) review() {
	if m.open == 0 && m.released {
		m.closing.fire()
	}
	if m.busy == 0 && m.closing.happened() {
		m.drained.fire()
	}
	switch idle := m.open == 0 && !m.closing.happened(); {
	case idle && m.idle == nil && m.config.IdleTimeout > 0:
		m.idle = time.AfterFunc(m.config.IdleTimeout, m.expire)
	case !idle && m.idle != nil:
		m.idle.Stop()
		m.idle = nil
	}
}

func (m *Mux) expire() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.open == 0 {
		m.closing.fire()
		m.review()
	}
}

func (m *Mux) run() {
	ctx, cancel := context.WithCancel(context.Background())
	var workers sync.WaitGroup
	workers.Go(func() {
		m.lose(m.association.Receive(m.take))
		cancel()
	})
	workers.Go(m.write)
	workers.Go(func() { m.confirm(ctx) })

	<-m.closing
	switch {
	case m.aborting:
		m.association.Abort("the connection was aborted")
	case m.linger(m.drained):
		limit, stop := context.WithTimeout(context.Background(), shutdownTime)
		m.association.Shutdown(limit)
		stop()
	default:
		m.association.Abort("the last chunks were not acknowledged in time")
	}
	workers.Wait()
	close(m.done)
}

// linger waits for e as long as chunks keep leaving, since requests that have completed are among them.
func (m *Mux) linger(e event) bool {
	for {
		sent := m.sent.Load()
		if happened := e.await(lingerTime); happened || m.sent.Load() == sent {
			return happened
		}
	}
}

// lose ends every session with the association (RFC 5043 11.3). cause is nil after a shutdown.
func (m *Mux) lose(cause error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	err := lost(cmp.Or(cause, errShutDown))
	for _, slot := range m.slots {
		slot.session.sever(err, cause == nil)
	}
	m.ended.fire()
	m.closing.fire()
	m.drained.fire()
	m.review()
}

var errShutDown = errors.New("the peer shut it down")

func lost(cause error) error {
	return fmt.Errorf("%w: %w", rule.ConnectionLost.Errorf("the SCTP association was lost"), cause)
}

func (m *Mux) locked(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}
