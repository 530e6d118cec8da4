package fault

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

// farBit makes an STag differ in its index, and an MSN lie outside any window.
const farBit = 1 << 31

// effect is what the faults that strike a message do to it.
type effect struct {
	// These apply before or to its first segment.
	delay, stall  time.Duration
	stalls, reset bool
	terminate     *rule.Code
	crc           uint32
	// These apply to each segment. The masks are for exclusive or.
	split     bool
	size      int
	cut       uint32
	stag, msn uint32
}

// planner decides which faults strike the messages of one DDP stream. It does no I/O.
type planner struct {
	relay *Relay

	mu     sync.Mutex
	counts []int
	sides  [Server + 1]struct {
		// A generator for each fault keeps one direction's luck apart from the other's timing.
		random []*rand.Rand
		// open has what is left to do to unfinished messages, by opcode.
		open [16]*effect
		// ready: the next message is a ready-to-receive message, or the response to one.
		ready bool
	}
}

func newPlanner(relay *Relay) *planner {
	p := &planner{relay: relay, counts: make([]int, len(relay.Faults))}
	for _, from := range []Side{Client, Server} {
		for i := range relay.Faults {
			p.sides[from].random = append(p.sides[from].random, rand.New(rand.NewPCG(relay.Seed, uint64(i)<<2|uint64(from))))
		}
	}
	return p
}

// startup takes a start-up message, whose terms may be nil.
func (p *planner) startup(from Side, terms *llp.Terms) (effect, []Strike) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if from == Server {
		p.sides[Client].ready = terms != nil && terms.PeerToPeer
	}
	return p.choose(from, "start-up message", func(f *Fault) bool { return f.Startup })
}

// segment takes the next segment of a side, and spoils it in place.
func (p *planner) segment(from Side, segment []byte) (e effect, strikes []Strike) {
	var h ddp.Header
	if !h.Parse(segment) {
		return e, nil
	}
	op, _ := rdmap.ParseControl(h.ULP)
	p.mu.Lock()
	defer p.mu.Unlock()
	side := &p.sides[from]
	switch {
	case side.open[op] != nil:
		e = *side.open[op]
	case side.ready && (from == Client || op == rdmap.OpReadResponse):
		side.ready, p.sides[Server].ready = false, op == rdmap.OpReadRequest
	case op == rdmap.OpWrite && h.Last && len(segment) == h.Size():
	default:
		e, strikes = p.choose(from, op.String(), func(f *Fault) bool {
			return !f.Startup && f.Action.suits(op) && (len(f.Kinds) == 0 || slices.Contains(f.Kinds, op))
		})
	}
	if side.open[op] = nil; !h.Last {
		side.open[op] = &effect{split: e.split, size: e.size, cut: e.cut, stag: e.stag, msn: e.msn}
	}
	e.spoil(&h, op, segment)
	return e, strikes
}

func (p *planner) choose(from Side, message string, admits func(*Fault) bool) (e effect, strikes []Strike) {
	for i := range p.relay.Faults {
		f, random := &p.relay.Faults[i], p.sides[from].random[i]
		if f.From != Either && f.From != from || !admits(f) {
			continue
		}
		if p.counts[i]++; f.due(p.counts[i]) && (f.Chance == 0 || random.Float64() < f.Chance) {
			e.add(f, random.Uint32())
			strikes = append(strikes, Strike{Fault: *f, From: from, Message: message, Count: p.counts[i]})
		}
	}
	return e, strikes
}

func (e *effect) add(f *Fault, random uint32) {
	switch f.Action {
	case Split:
		e.split, e.size, e.cut = true, f.Size, random
	case Delay:
		e.delay += f.Duration
	case Stall:
		e.stalls, e.stall = true, f.Duration
	case Reset:
		e.reset = true
	case Terminate:
		e.terminate = &f.Code
	case BadCRC:
		e.crc = 1 << (random % 32)
	case BadSTag:
		e.stag = random | farBit
	case BadMSN:
		e.msn = random>>16 | farBit
	}
}

// Where the fields lie in a segment (RFC 5041 4.2, 4.3) and in a request (RFC 5040 4.4, RFC 7306 5.2.1).
const (
	stagAt       = 2
	msnAt        = 10
	sourceSTagAt = ddp.UntaggedHeaderSize + 16
	atomicSTagAt = ddp.UntaggedHeaderSize + 8
)

func (e *effect) spoil(h *ddp.Header, op rdmap.Opcode, segment []byte) {
	flip(segment, msnAt, e.msn)
	switch {
	case op.Tagged() || op.Invalidates():
		flip(segment, stagAt, e.stag)
	case op == rdmap.OpReadRequest && h.Offset == 0:
		flip(segment, sourceSTagAt, e.stag)
	case op == rdmap.OpAtomicRequest && h.Offset == 0:
		flip(segment, atomicSTagAt, e.stag)
	}
}

func flip(b []byte, at int, mask uint32) {
	if at+4 <= len(b) {
		binary.BigEndian.PutUint32(b[at:], binary.BigEndian.Uint32(b[at:])^mask)
	}
}

// terminateFor builds the Terminate that refuses a segment. RFC 5040 4.8 encloses no header for an
// error of the lower layer, or for a failure of the sender's own.
func terminateFor(code rule.Code, culprit []byte) []byte {
	body := rdmap.Terminate{Code: code}
	var h ddp.Header
	if code.Layer != rule.LayerLLP && code.Type != 0 && h.Parse(culprit) {
		body.HasLength, body.SegmentLength, body.DDPHeader = true, uint16(len(culprit)), culprit[:h.Size()]
		op, _ := rdmap.ParseControl(h.ULP)
		if request := culprit[h.Size():]; code.Layer == rule.LayerRDMAP && op == rdmap.OpReadRequest && len(request) == rdmap.ReadRequestSize {
			body.RDMAPHeader = request
		}
	}
	h = ddp.Header{Last: true, Version: ddp.Version, ULP: rdmap.OpTerminate.Control(), Queue: rdmap.QueueTerminate, MSN: 1}
	return body.Append(h.Append(nil))
}
