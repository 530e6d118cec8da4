package conform

import (
	"bytes"
	"math/bits"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/agent"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/sctpadapt"
)

// The kinds of fault that the table in mutants_test.go is made of.

type match func(*unit) bool

func is(op rdmap.Opcode) match { return func(u *unit) bool { return u.Op() == op } }

func (m match) and(also match) match { return func(u *unit) bool { return m(u) && also(u) } }

func (m match) sized(size int) match {
	return m.and(func(u *unit) bool { return len(u.Payload) == size })
}

func (m match) unfinished() match { return m.and(func(u *unit) bool { return !u.Last }) }

// asking matches a Read Request by its fields.
func asking(holds func(*unit, rdmap.ReadRequest) bool) match {
	return is(rdmap.OpReadRequest).and(func(u *unit) bool {
		var request rdmap.ReadRequest
		return request.Parse(u.Payload) && holds(u, request)
	})
}

var (
	anything     match = func(*unit) bool { return true }
	badFPDU      match = func(u *unit) bool { return u.broken != nil }
	aSend              = is(rdmap.OpSend)
	aWrite             = is(rdmap.OpWrite)
	aRead              = is(rdmap.OpReadRequest)
	aResponse          = is(rdmap.OpReadResponse)
	aTerminate         = is(rdmap.OpTerminate)
	anAtomic           = is(rdmap.OpAtomicRequest)
	anImmediate  match = func(u *unit) bool { return u.Op().Immediate() }
	aFullWrite         = aWrite.and(func(u *unit) bool { return len(u.Payload) > 0 })
	aStrayWrite        = aFullWrite.and(func(u *unit) bool { return u.STag != u.m.advert.STag })
	strayField   match = func(u *unit) bool { return u.ULPWord == uint32(strangeSTag) }
	anInvalidate match = func(u *unit) bool { return u.Op().Invalidates() }
)

func when(m match, change func(*unit)) func(*unit) {
	return func(u *unit) {
		if m(u) {
			change(u)
		}
	}
}

// takes changes what the stack gets, and gives what it sends.
func takes(m match, change func(*unit)) mutant { return mutant{in: when(m, change)} }

func gives(m match, change func(*unit)) mutant { return mutant{out: when(m, change)} }

// chokes makes the stack refuse something legal.
func chokes(m match) mutant { return takes(m, func(u *unit) { u.Version = 0 }) }

func drop(u *unit)    { u.drop = true }
func delay(u *unit)   { u.late = true }
func corrupt(u *unit) { u.Payload[len(u.Payload)-1]++ }

func asSend(u *unit) { u.ULP = rdmap.OpSend.Control() }

// renumber gives a message the queue of its opcode, and the MSN that is due there.
func renumber(u *unit) {
	if !u.Tagged {
		u.Queue = u.Op().Queue()
		u.MSN = u.m.msns[u.Queue] + 1
	}
}

// harmless aims an access at the arena, whatever it named.
func (u *unit) harmless(stag *ddp.STag, offset *uint64) {
	if *stag = u.m.advert.STag; *offset-u.m.advert.Base >= agent.ArenaSize {
		*offset = u.m.advert.Base
	}
}

// unprotected checks no STag, right or bound.
func unprotected(u *unit) {
	var read rdmap.ReadRequest
	switch {
	case aFullWrite(u):
		u.harmless(&u.STag, &u.Offset)
	case aRead(u) && read.Parse(u.Payload):
		u.harmless(&read.SourceSTag, &read.SourceOffset)
		read.Size = min(read.Size, 2*agent.OfferSize)
		u.Payload = read.Append(nil)
	case anAtomic(u):
		editAtomic(func(r *rdmap.AtomicRequest) { u.harmless(&r.STag, &r.Offset) })(u)
	}
}

// placesFirst checks a Write only when it has placed it.
func placesFirst(u *unit) {
	early := *u
	unprotected(&early)
	u.before = []peer.Segment{early.Segment}
}

func editAtomic(change func(*rdmap.AtomicRequest)) func(*unit) {
	return func(u *unit) {
		var request rdmap.AtomicRequest
		request.Parse(append(u.Payload, make([]byte, rdmap.AtomicRequestSize)...))
		change(&request)
		u.Payload = request.Append(nil)
	}
}

func computes(change func(*rdmap.AtomicRequest)) mutant { return takes(anAtomic, editAtomic(change)) }

func editMessage(change func(*agent.Message)) func(*unit) {
	return func(u *unit) {
		if m, ok := agent.ParseMessage(u.Payload); ok && aSend(u) {
			change(&m)
			u.Payload = m.Bytes()
		}
	}
}

func reporting(holds func(agent.Message) bool) match {
	return func(u *unit) bool {
		m, ok := agent.ParseMessage(u.Payload)
		return ok && holds(m)
	}
}

func terminates(change func(*rdmap.Terminate)) mutant {
	return gives(aTerminate, func(u *unit) {
		t, _ := rdmap.ParseTerminate(u.Payload, true)
		change(&t)
		u.Payload = t.Append(nil)
	})
}

func recodes(code rule.Code) mutant { return terminates(func(t *rdmap.Terminate) { t.Code = code }) }

var noCode = rule.Code{Layer: 9, Type: 9, Number: 9}

// siwLayoutOf rewrites a Terminate as siw would send it.
func siwLayoutOf(u *unit) {
	u.Payload[0], u.Payload[2] = bits.RotateLeft8(u.Payload[0], 4), bits.Reverse8(u.Payload[2])
}

// backwardsOffset matches a segment that lies before the one that it follows.
func backwardsOffset(m match) match {
	var last uint64
	return m.and(func(u *unit) bool {
		previous := last
		if last = u.Offset; u.Last {
			last = 0
		}
		return u.Offset < previous
	})
}

// inside matches a segment that comes while a message of another kind is unfinished.
func inside(outer, inner match) match {
	open := false
	return func(u *unit) bool {
		if outer(u) {
			open = !u.Last
		}
		return open && inner(u)
	}
}

// cutAt loses the connection if a write ends where holds says, counted from the FPDU's start.
func cutAt(holds func(at int, pending []byte) bool) mutant {
	return mutant{written: func(m *middle) {
		if m.inward.greeting != nil && holds(len(m.inward.pending), m.inward.pending) {
			m.crash()
		}
	}}
}

func cutBetween(from, to int) mutant {
	return cutAt(func(at int, _ []byte) bool { return at > from && at <= to })
}

func cutIn(op rdmap.Opcode) mutant {
	return cutAt(func(at int, pending []byte) bool { return at > 3 && pending[3] == op.Control() })
}

// markers passes each marker of an FPDU that has just been decoded.
func (u *unit) markers(f *flow, visit func(at int, marker []byte)) {
	start := f.decoder.Offset - uint64(len(u.fpdu))
	for at := int(-start % markerInterval); f.decoder.Markers && at < len(u.fpdu); at += markerInterval {
		visit(at, u.fpdu[at:][:4])
	}
}

func sendsMarker(change func(at int, marker []byte)) mutant {
	return gives(anything, func(u *unit) {
		if u.markers(&u.m.outward, change); u.m.outward.decoder.CRC {
			u.fpdu = resealed(u.fpdu)
		}
	})
}

func chokesOnMarker(holds func(at int, marker []byte) bool) mutant {
	return chokes(func(u *unit) (found bool) {
		u.markers(&u.m.inward, func(at int, marker []byte) { found = found || holds(at, marker) })
		return found
	})
}

type frameHook = func(m *middle, frame []byte) []byte

func editFrame(change func(frame []byte)) frameHook {
	return func(_ *middle, frame []byte) []byte {
		change(frame)
		return frame
	}
}

// dislikes makes the stack hang up on a legal frame.
func dislikes(holds func(frame []byte) bool) mutant {
	return mutant{greetIn: editFrame(func(frame []byte) {
		if holds(frame) {
			frame[0] = 0
		}
	})}
}

func dislikesSize(size int) mutant {
	return dislikes(func(frame []byte) bool { return len(frame) == mpa.FrameHeaderSize+size })
}

func termsOf(frame []byte) (terms llp.Terms) {
	if len(frame) >= mpa.FrameHeaderSize+llp.TermsSize {
		terms = llp.ParseTerms([llp.TermsSize]byte(frame[mpa.FrameHeaderSize:]))
	}
	return terms
}

func editTerms(change func(m *middle, terms *llp.Terms)) frameHook {
	return func(m *middle, frame []byte) []byte {
		terms := termsOf(frame)
		change(m, &terms)
		terms.Append(frame[:mpa.FrameHeaderSize])
		return frame
	}
}

// replies changes the stack's terms, given ours.
func replies(change func(ours llp.Terms, its *llp.Terms)) mutant {
	return mutant{greetOut: editTerms(func(m *middle, terms *llp.Terms) { change(termsOf(m.inward.greeting), terms) })}
}

// validRequest stands in for any Request.
func validRequest(*middle, []byte) []byte {
	b, _ := (&mpa.Frame{Revision: 2, CRC: true, Terms: &llp.Terms{IRD: 1, ORD: 1}, PrivateData: agent.Hello(0).Bytes()}).Append(nil)
	return b
}

// speaksAfter has the stack send as soon as it has seen or sent a frame.
func speaksAfter(holds func(ours []byte) bool) frameHook {
	return func(m *middle, frame []byte) []byte {
		if holds(m.inward.greeting) {
			m.speak()
		}
		return frame
	}
}

func greets(ours []byte) bool { return bytes.HasSuffix(ours, agent.Greet.Bytes()) }

func (m mutant) always() mutant {
	m.basic = true
	return m
}

// chokesOnChunk makes the stack lose the association over something legal.
func chokesOnChunk(holds func(*relay, *sctpadapt.Chunk) bool) mutant {
	return mutant{chunkIn: func(r *relay, chunk *sctpadapt.Chunk) {
		if holds(r, chunk) {
			r.Abort("the fault")
		}
	}}
}

func outOfTurn(r *relay, chunk *sctpadapt.Chunk) bool { return ssnOf(chunk) != r.due[chunk.Stream] }

// laterChunks spoils the stack's chunks after its first segment.
func laterChunks(change func(*sctpadapt.Chunk)) mutant {
	return mutant{chunkOut: func(chunk *sctpadapt.Chunk) {
		if ssnOf(chunk) > 1 {
			change(chunk)
		}
	}}
}

func functionOf(chunk *sctpadapt.Chunk) sctpadapt.Function {
	if chunk.PPID != sctpadapt.PPIDControl {
		return 0
	}
	control, _ := sctpadapt.ParseControl(chunk.Payload)
	return control.Function
}

// overlooksChunk takes any chunk within a session for a segment, and any first one for an Initiate.
func overlooksChunk(_ *relay, chunk *sctpadapt.Chunk) {
	switch ssn := ssnOf(chunk); {
	case len(chunk.Payload) < sctpadapt.SSNSize:
		chunk.Payload = nil
	case ssn == 0:
		initiate := sctpadapt.Control{Function: sctpadapt.EnhancedInitiate, Terms: llp.Terms{IRD: 1, ORD: 1}, PrivateData: agent.Hello(0).Bytes()}
		chunk.PPID, chunk.Payload = sctpadapt.PPIDControl, initiate.Append(nil)
	case chunk.PPID != sctpadapt.PPIDSegment && functionOf(chunk) != sctpadapt.Terminate:
		chunk.PPID, chunk.Payload = sctpadapt.PPIDSegment, sctpadapt.AppendSegment(nil, ssn, peer.Write(1, 0, nil).Bytes())
	}
}
