package replay

import (
	"context"
	"sync"
	"time"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rdmap"
)

// nudgePauses are the waits before each empty Write to a responder that has said nothing. Linux's
// siw overlooks what arrives just after its Reply, until more follows.
var nudgePauses = []time.Duration{200 * time.Millisecond, time.Second, 5 * time.Second}

// Options say how to play.
type Options struct {
	// Side is the one that is played.
	Side follow.Side
	// Timeout limits the wait for each message.
	Timeout time.Duration
	// IgnorePayload compares the sizes of payloads and private data, but not their bytes.
	IgnorePayload bool
	// CRC, Markers and Revision, if set, replace those of the captured start-up frame.
	CRC, Markers *bool
	Revision     uint8
	// Step, if set, hears of each message.
	Step func(Step)
}

// Play plays a side of a script on a new wire, and closes that. Its error is only that of ctx.
func Play(ctx context.Context, script *Script, wire peer.Wire, options Options) (*Result, error) {
	return newPlayer(script, options).play(ctx, wire)
}

// A side's messages keep their order within a lane, but responses may pass the rest (RFC 5040 5.5).
const (
	lanePosted = iota
	laneRead
	laneAtomic
	laneTerminate
	laneCount
)

func laneOf(op rdmap.Opcode) int {
	return [16]int{rdmap.OpReadResponse: laneRead, rdmap.OpAtomicResponse: laneAtomic, rdmap.OpTerminate: laneTerminate}[op]
}

type lanes [laneCount][]*message

// first gives the message at the head of a lane that is the least by a key, or nil.
func (l *lanes) first(key func(*message) int, admits func(*message) bool) (first *message) {
	for _, lane := range l {
		if len(lane) > 0 && admits(lane[0]) && (first == nil || key(lane[0]) < key(first)) {
			first = lane[0]
		}
	}
	return first
}

func (l *lanes) pop(m *message) { l[laneOf(m.Ref.Op)] = l[laneOf(m.Ref.Op)][1:] }

type player struct {
	Options
	script *Script
	live   follow.Side
	result *Result
	memory *memory
	// understudy is the live side in a rehearsal, or nil.
	understudy *understudy
	// requests counts the played Reads and atomics, and probes the empty Reads put in between.
	requests, probes uint32
	probing          bool
	// lastAsked tells that the last message sent was a request, whose response is as good as a probe's.
	lastAsked bool
	// unlearned has STags that were sent with their captured values.
	unlearned []ddp.STag

	wire peer.Wire
	// stream is the wire, if that is MPA.
	stream *peer.MPA
	peer   *peer.Peer
	outbox outbox
	events chan *peer.Event

	unsent, expected lanes
	// asked has the live form of each request that awaits its response.
	asked map[*message]peer.Segment
	// rtr is the live ready-to-receive message, and rtrDue that it or its response is awaited.
	rtr    llp.RTR
	rtrDue bool
	// outstanding counts the played requests without a response, which depth limits.
	outstanding, depth int
	// heard: the live side has sent something. over: it has ended, or is past comparing.
	heard, over bool
	nudges      int
}

func newPlayer(script *Script, options Options) *player {
	p := &player{
		Options: options, script: script, live: options.Side.Peer(), memory: newMemory(script, options.Side), asked: map[*message]peer.Segment{},
		result: &Result{Connection: script.Conn.Number, Played: options.Side.String(), Notes: []string{}, Differences: []Difference{}},
	}
	for _, m := range script.messages {
		switch lane := laneOf(m.Ref.Op); {
		case script.doomed(m):
		case m.From == p.Side:
			p.unsent[lane] = append(p.unsent[lane], m)
		case !m.unfinished && !silent(m.Segment):
			p.expected[lane] = append(p.expected[lane], m)
		}
	}
	return p
}

func (p *player) play(ctx context.Context, wire peer.Wire) (*Result, error) {
	if p.outbox.Link, p.outbox.timeout = wire, p.Timeout; p.understudy != nil {
		p.outbox.limit = rehearsalBatch
	}
	p.wire, p.peer = wire, peer.New(&metered{Link: &p.outbox}, p.Timeout)
	p.stream, _ = wire.(*peer.MPA)
	var closing sync.Once
	closeWire := func(abort bool) { closing.Do(func() { _ = wire.Close(abort) }) }
	defer context.AfterFunc(ctx, func() { closeWire(true) })()
	if p.start() {
		// With room for all that is expected, reading never waits for a write.
		p.events = make(chan *peer.Event, len(p.script.messages)+MaxDifferences)
		go p.read()
		p.exchange()
		_ = p.outbox.flush() // the reader reports a broken wire
		closeWire(p.finish())
		for range p.events { // the reader ends with the wire
		}
	}
	closeWire(false)
	p.result.Learned = len(p.memory.advertised)
	for stag := range p.memory.sinks {
		p.result.Learned += int(count(p.memory.advertised[stag] == nil))
	}
	return p.result, context.Cause(ctx)
}

func (p *player) read() {
	defer close(p.events)
	for heard := false; ; heard = true {
		event := p.peer.NextBefore(time.Time{})
		if !heard && event.Outcome == peer.Terminated && p.live == follow.Initiator {
			// As in the capture, it is about the start-up: a bare 2/0/6 is not siw's 0/2/6.
			event.Terminate, event.Err = rdmap.ParseTerminate(event.Message.Payload, true)
		}
		if !heard || event.Outcome != peer.Delivered || !silent(event.Message.Segment) {
			p.events <- &event
		}
		if event.Outcome > peer.Terminated {
			return
		}
	}
}

// exchange sends each message once its causes have come, and compares those that come.
func (p *player) exchange() {
	if p.rtrDue = p.rtr == llp.RTRRead || p.rtr != 0 && p.Side == follow.Responder; p.rtr != 0 && p.Side == follow.Initiator {
		p.outstanding += int(count(p.rtrDue))
		_ = p.peer.Post(p.peer.RTR(p.rtr)) // the reader reports a broken wire
	}
	for !p.over && len(p.result.Differences) < MaxDifferences {
		switch m := p.next(); {
		case m != nil:
			if p.settle(m); !p.over {
				p.send(m)
			}
		case p.awaited() == nil && p.unsent.first(byNumber, always) == nil && !p.rtrDue:
			return
		default:
			p.take(p.await())
		}
	}
}

func byNumber(m *message) int { return m.Number }
func always(*message) bool    { return true }

// awaited gives the live side's next message in the capture, or nil.
func (p *player) awaited() *message {
	return p.expected.first(func(m *message) int { return m.ended }, always)
}

// next gives a message that can be sent now, or nil. Any that the live side had finished before it
// began may have been its cause. But a response has only one, and so may go ahead of its turn: with
// a lower Read depth than it had, the live side waits for that.
func (p *player) next() *message {
	m, awaited := p.unsent.first(byNumber, always), p.awaited()
	switch {
	case m == nil:
		return nil
	case p.Side == follow.Responder && p.stream != nil && !p.heard && (p.rtrDue || m.after > 0 || p.script.rtr != 0): // RFC 5044 7.1.2
		return nil
	case (awaited == nil || awaited.ended > m.after) && (!isRequest(m.Ref.Op) || p.outstanding < p.depth):
		return m
	}
	return p.unsent.first(byNumber, func(m *message) bool { _, asked := p.asked[m.request]; return asked })
}

func isRequest(op rdmap.Opcode) bool { return op == rdmap.OpReadRequest || op == rdmap.OpAtomicRequest }

// await waits for the live side's next event.
func (p *player) await() peer.Event {
	timeout := time.After(p.Timeout)
	for {
		_ = p.outbox.flush() // the reader reports a broken wire
		var nudge <-chan time.Time
		if p.Side == follow.Initiator && p.stream != nil && !p.heard && p.nudges < len(nudgePauses) {
			nudge = time.After(nudgePauses[p.nudges])
		}
		select {
		case event, open := <-p.events:
			if p.heard = true; !open {
				return peer.Event{Outcome: peer.Closed}
			}
			return *event
		case <-nudge:
			p.nudges++
			_ = p.peer.Post(p.peer.RTR(llp.RTRWrite)) // the reader reports a broken wire
		case <-timeout:
			return peer.Event{Outcome: peer.Silent}
		}
	}
}
