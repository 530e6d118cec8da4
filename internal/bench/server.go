package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// Server answers benchmark clients. The QPs of one run share a PD, which no other run has.
// The zero value is ready.
type Server struct {
	// MaxMemory limits all runs together, [DefaultServerMemory] if 0.
	MaxMemory int64

	mu      sync.Mutex
	joining map[hello]*session
	memory  int64 // that the runs hold
}

// DefaultServerMemory leaves room for the largest run.
const DefaultServerMemory = MaxMemory + 1<<30

// session is a run at the server. It belongs to the Serve call of its first connection.
type session struct {
	joins chan join
	full  chan struct{} // closed when all its QPs have joined
	done  chan struct{}
	err   error
}

type join struct {
	request     *cm.Request
	established func(*cm.Conn)
}

// Serve answers one request whose private data [Claims] recognised, calls established once it
// has accepted, and returns when the run is over or ctx ends. A graceful end gives nil.
func (s *Server) Serve(ctx context.Context, device *verbs.Device, request *cm.Request, established func(*cm.Conn)) error {
	var h hello
	if !decode(request.PrivateData, &h) {
		return reject(ctx, request, fmt.Errorf("%w: malformed settings", ErrConfig))
	}
	run, first := s.find(h)
	if first {
		run.err = s.host(ctx, device, h, run, join{request, established})
		close(run.done)
		return run.err
	}
	select {
	case run.joins <- join{request, established}:
		<-run.done
		return run.err
	case <-run.full:
		return reject(ctx, request, errors.New("that run has all its connections"))
	case <-run.done:
		return reject(ctx, request, errors.New("that run is over"))
	}
}

func reject(ctx context.Context, request *cm.Request, reason error) error {
	return errors.Join(reason, request.Reject(ctx, cm.Reason(reason)))
}

func (s *Server) find(h hello) (run *session, first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if run = s.joining[h]; run != nil {
		return run, false
	}
	if s.joining == nil {
		s.joining = map[hello]*session{}
	}
	s.joining[h] = &session{joins: make(chan join), full: make(chan struct{}), done: make(chan struct{})}
	return s.joining[h], true
}

func (s *Server) forget(h hello) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.joining, h)
}

// reserve takes memory for a run, or with a negative size returns it.
func (s *Server) reserve(size int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch limit := cmp.Or(s.MaxMemory, DefaultServerMemory); {
	case size > limit:
		return fmt.Errorf("the run needs %d MiB, but the server's --max-memory is %d MiB; lower the size, depth or QPs", size>>20, limit>>20)
	case s.memory+size > limit:
		return errors.New("the server's memory for benchmarks is in use by other runs; try later, or lower the size, depth or QPs")
	}
	s.memory += size
	return nil
}

func (s *Server) host(ctx context.Context, device *verbs.Device, h hello, run *session, next join) (err error) {
	defer s.forget(h)
	config, err := h.config()
	if err != nil {
		return reject(ctx, next.request, err)
	}
	if err := s.reserve(config.footprint()); err != nil {
		return reject(ctx, next.request, err)
	}
	defer func() { _ = s.reserve(-config.footprint()) }()
	e, err := newEndpoint(device, config)
	if err != nil {
		return reject(ctx, next.request, err)
	}
	defer func() { err = errors.Join(err, e.close()) }()
	e.peer = h.Inbox
	for {
		if err := e.accept(ctx, next); err != nil {
			return err
		}
		if len(e.qps) == e.QPs {
			close(run.full)
			break
		}
		select {
		case next = <-run.joins:
		case <-e.qps[0].Done():
			return fmt.Errorf("the client left after %d of its %d connections: %w", len(e.qps), e.QPs, e.qps[0].Err())
		case <-time.After(cm.DefaultTimeout):
			return fmt.Errorf("the client made only %d of its %d connections", len(e.qps), e.QPs)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err := e.answer(ctx); !errors.Is(err, verbs.ErrDisconnected) {
		return err
	}
	return nil
}

func (e *endpoint) accept(ctx context.Context, j join) error {
	index := len(e.qps)
	qp, err := e.addQP()
	// If the run takes no receives, the one here only serves to be flushed at the end.
	for seq := uint64(0); err == nil && seq < uint64(e.window()); seq++ {
		err = e.postRecv(index, seq, e.message(e.inbox, index, seq))
	}
	if err != nil {
		return reject(ctx, j.request, err)
	}
	target := e.inbox
	switch e.Op {
	case Read:
		target = e.outbox
	case FetchAdd:
		target = e.mail
	default:
	}
	conn, err := j.request.Accept(ctx, qp, cm.Answer{PrivateData: encode(welcome{target.Remote(), uint32(e.window())}), Depths: e.readDepths()})
	if err == nil {
		j.established(conn)
	}
	return err
}

// answer plays the server's part until a connection ends.
func (e *endpoint) answer(ctx context.Context) error {
	switch {
	case e.Mode == Latency && !e.Op.fetches():
		return e.echo(ctx)
	case e.Op.takesReceive():
		return e.absorb(ctx)
	case e.Mode == Bandwidth:
		// The RNIC does it all, while the application makes no call.
		e.Wait = Event
	}
	if err := e.await(ctx); err != nil {
		return err
	}
	return fmt.Errorf("the client sent a Send in a %s run", e.Op)
}
