package fault

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/sctpadapt"
)

const (
	// queuedChunks is how many chunks wait in one direction before its association has to.
	queuedChunks = 256
	// maxEarly limits the bytes that wait in one direction for a chunk before them.
	maxEarly = 64 << 20
)

// Associations relays DDP between two SCTP associations until both have ended. Each session has
// its own counts, but a delay or a stall holds up all of them, and a reset aborts the associations,
// as does the end of ctx. With faults, each session's chunks are passed on in their sender's order.
func (r Relay) Associations(ctx context.Context, client, server sctpadapt.Association) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	a := &associations{Relay: &r, sessions: map[uint16]*session{}, cancel: cancel}
	up := &lane{associations: a, from: Client, source: client, sink: server, progress: newProgress()}
	down := &lane{associations: a, from: Server, source: server, sink: client, progress: newProgress(), opposite: up}
	up.opposite = down
	defer context.AfterFunc(ctx, up.abort)()
	var running sync.WaitGroup
	for _, l := range []*lane{up, down} {
		chunks := make(chan sctpadapt.Chunk, queuedChunks)
		running.Go(func() { l.receive(ctx, chunks) })
		running.Go(func() { l.run(ctx, chunks) })
	}
	running.Wait()
}

// associations is what the two lanes share.
type associations struct {
	*Relay
	cancel   context.CancelFunc
	aborting sync.Once

	mu       sync.Mutex
	sessions map[uint16]*session
}

// session is the DDP stream that an SCTP stream has now.
type session struct {
	plan   *planner
	halves [Server + 1]struct {
		// next and early belong to the lane of that side.
		next  uint64
		early map[uint64]sctpadapt.Chunk

		mu sync.Mutex
		// ssn is that of the next chunk to pass on. With shut, none is.
		ssn  uint16
		shut bool
	}
}

// lane carries what one side sends.
type lane struct {
	*associations
	from         Side
	source, sink sctpadapt.Association
	opposite     *lane
	progress
	// failure is set once the source has ended.
	failure error
	// early counts the bytes that wait. stalled: the stall has no end.
	early   int
	stalled bool
}

func (l *lane) receive(ctx context.Context, chunks chan<- sctpadapt.Chunk) {
	defer close(chunks)
	defer close(l.done)
	l.failure = l.source.Receive(func(chunk sctpadapt.Chunk) {
		chunk.Payload = slices.Clone(chunk.Payload)
		select {
		case chunks <- chunk:
		case <-ctx.Done():
		}
	})
}

func (l *lane) run(ctx context.Context, chunks <-chan sctpadapt.Chunk) {
	for chunk := range chunks {
		if len(l.Faults) == 0 {
			l.send(chunk)
		} else if !l.stalled && ctx.Err() == nil {
			l.sort(ctx, chunk)
		}
	}
	if l.failure != nil {
		l.abort()
		return
	}
	if l.stalled {
		l.opposite.ending(ctx)
	}
	l.ended(l.from, false)
	ctx, cancel := context.WithTimeout(ctx, drainTime)
	defer cancel()
	l.sink.Shutdown(ctx)
}

func (l *lane) send(chunk sctpadapt.Chunk) {
	if l.Chunk != nil {
		l.Chunk(l.from, chunk)
	}
	if l.sink.Send(chunk) == nil {
		return
	}
	// If the association has ended, the opposite lane passes on how. Otherwise a chunk is lost.
	select {
	case <-l.opposite.done:
	case <-time.After(drainTime):
		l.opposite.abort()
	}
}

func (l *lane) abort() {
	l.aborting.Do(func() {
		l.ended(l.from, true)
		l.cancel()
		l.sink.Abort("reset")
		l.source.Abort("reset")
	})
}

// sessionOf gives the session of a chunk. An Initiate begins a new one.
func (l *lane) sessionOf(chunk sctpadapt.Chunk) *session {
	l.mu.Lock()
	defer l.mu.Unlock()
	if chunk.PPID == sctpadapt.PPIDControl {
		if control, _ := sctpadapt.ParseControl(chunk.Payload); control.Function.Plain() == sctpadapt.Initiate {
			s := &session{plan: newPlanner(l.Relay)}
			s.halves[Client].early, s.halves[Server].early = map[uint64]sctpadapt.Chunk{}, map[uint64]sctpadapt.Chunk{}
			l.sessions[chunk.Stream] = s
		}
	}
	return l.sessions[chunk.Stream]
}

// sort passes a session's chunks on in order, and at once any that has no place in one.
func (l *lane) sort(ctx context.Context, chunk sctpadapt.Chunk) {
	s := l.sessionOf(chunk)
	ssn, _, err := sctpadapt.ParseSegment(chunk.Payload)
	if s == nil || err != nil {
		l.send(chunk)
		return
	}
	half := &s.halves[l.from]
	position, ahead := sctpadapt.Position(ssn, half.next)
	if _, repeated := half.early[position]; !ahead || repeated {
		l.send(chunk)
		return
	}
	if half.early[position], l.early = chunk, l.early+len(chunk.Payload); l.early > maxEarly {
		l.unfit("too many of the " + l.from.String() + "'s chunks wait for one that is missing")
		l.abort()
	}
	for chunk, ok := half.early[half.next]; ok && !l.stalled; chunk, ok = half.early[half.next] {
		delete(half.early, half.next)
		half.next, l.early = half.next+1, l.early-len(chunk.Payload)
		l.deliver(ctx, s, chunk)
	}
}

func (l *lane) deliver(ctx context.Context, s *session, chunk sctpadapt.Chunk) {
	var e effect
	var strikes []Strike
	segment := chunk.Payload[sctpadapt.SSNSize:]
	if chunk.PPID == sctpadapt.PPIDSegment {
		e, strikes = s.plan.segment(l.from, segment)
	} else if control, _ := sctpadapt.ParseControl(chunk.Payload); control.Function != sctpadapt.Terminate {
		e, strikes = s.plan.startup(l.from, &control.Terms)
	}
	l.struck(strikes)
	pause(ctx, e.delay)
	switch {
	case e.reset:
		l.abort()
	case e.terminate != nil:
		l.opposite.terminate(s, chunk.Stream, terminateFor(*e.terminate, segment))
		l.terminate(s, chunk.Stream, terminateFor(rule.Code{}, nil))
	case e.stalls && !l.hold(ctx, e.stall, l.opposite.progress):
		l.stalled = true
	default:
		half := &s.halves[l.from]
		half.mu.Lock()
		defer half.mu.Unlock()
		if !half.shut {
			half.ssn++
			l.send(chunk)
		}
	}
}

// terminate ends one half of a session with RDMAP's Terminate, and then RFC 5043's.
func (l *lane) terminate(s *session, stream uint16, segment []byte) {
	half := &s.halves[l.from]
	half.mu.Lock()
	defer half.mu.Unlock()
	if half.shut {
		return
	}
	half.shut = true
	end := sctpadapt.Control{SSN: half.ssn + 1, Function: sctpadapt.Terminate}
	l.send(sctpadapt.Chunk{Stream: stream, PPID: sctpadapt.PPIDSegment, Payload: sctpadapt.AppendSegment(nil, half.ssn, segment)})
	l.send(sctpadapt.Chunk{Stream: stream, PPID: sctpadapt.PPIDControl, Payload: end.Append(nil)})
}
