package record

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/iwarp/iwarp/sctpadapt"
)

// maxEarly bounds the memory of an association that no recorder has been chosen for.
const maxEarly = 32 << 10

// Association is an SCTP association whose chunks are recorded, each in a packet of its own and
// without acknowledgements. One that runs over UDP appears as plain SCTP.
type Association struct {
	sctpadapt.Association
	role Role

	off       atomic.Bool
	mu        sync.Mutex
	chosen    bool
	flow      *sctpFlow
	early     []func(*sctpFlow)
	earlySize int
}

// Association gives the association to use in place of a.
func (r *Recorder) Association(a sctpadapt.Association, role Role) sctpadapt.Association {
	if r == nil {
		return a
	}
	recorded := Undecided(a, role)
	recorded.RecordTo(r)
	return recorded
}

// Undecided wraps an association whose recorder is not known yet, and keeps its first chunks
// until [Association.RecordTo].
func Undecided(a sctpadapt.Association, role Role) *Association {
	return &Association{Association: a, role: role}
}

// RecordTo records the association from its start. Only the first call counts.
func (a *Association) RecordTo(r *Recorder) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.chosen {
		return
	}
	if a.chosen = true; r != nil {
		info := a.Info()
		r.do(func() { a.begin(r, &info) })
	}
	a.off.Store(a.flow == nil)
	a.early = nil
}

// begin leaves the recording to the other end, if that has begun it.
func (a *Association) begin(r *Recorder, info *sctpadapt.Info) {
	route, named := routeOf(info.LocalAddr, info.RemoteAddr, a.role)
	if !named {
		route = r.inventRoute()
	}
	key := route // a responder on a wildcard address does not know which one was dialled
	key[Responder] = netip.AddrPortFrom(netip.Addr{}, route[Responder].Port())
	flow, joined := r.associations.join(key, a.role, func() *sctpFlow { return r.beginSCTP(route, a.role, info) })
	if !joined {
		a.flow = flow
		for _, event := range a.early {
			event(flow)
		}
	}
}

func (a *Association) do(size int, event func(*sctpFlow)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.flow != nil:
		a.flow.recorder.do(func() { event(a.flow) })
	case !a.chosen && a.earlySize < maxEarly:
		a.early, a.earlySize = append(a.early, event), a.earlySize+size
	}
}

func (a *Association) data(from Role, chunk *sctpadapt.Chunk) {
	if !a.off.Load() && !chunk.Oversized {
		kept := *chunk
		kept.Payload = slices.Clone(kept.Payload)
		a.do(sctpHeaderSize+dataHeaderSize+len(kept.Payload), func(f *sctpFlow) { f.data(from, kept) })
	}
}

// Send records the chunk first, so that it precedes its answer.
func (a *Association) Send(chunk sctpadapt.Chunk) error {
	a.data(a.role, &chunk)
	return a.Association.Send(chunk)
}

// Receive records each chunk, and how the peer ended the association.
func (a *Association) Receive(handle func(sctpadapt.Chunk)) error {
	peer := a.role.other()
	err := a.Association.Receive(func(chunk sctpadapt.Chunk) {
		a.data(peer, &chunk)
		handle(chunk)
	})
	a.do(0, func(f *sctpFlow) {
		switch {
		case err == nil && f.leaving:
			f.shutdown(a.role)
		case err == nil:
			f.shutdown(peer)
		case isReset(err):
			f.abort(peer, "")
		}
	})
	return err
}

// Shutdown is recorded once it is complete, since chunks may arrive until then.
func (a *Association) Shutdown(ctx context.Context) {
	a.do(0, func(f *sctpFlow) { f.leaving = true })
	a.Association.Shutdown(ctx)
	if ctx.Err() != nil {
		a.do(0, func(f *sctpFlow) { f.abort(a.role, "") })
	}
}

// Abort records the reason too.
func (a *Association) Abort(reason string) {
	a.do(0, func(f *sctpFlow) { f.abort(a.role, reason) })
	a.Association.Abort(reason)
}
