package verbs_test

import (
	"encoding/binary"
	"slices"

	"pgregory.net/rapid"

	"github.com/iwarp/iwarp/verbs"
)

// modelSize is that of the memory that one end's requests work on: a few segments of any transport's.
const modelSize = 140_000

// A fault makes the peer refuse a step.
type fault string

const (
	noFault    fault = ""
	wrongSTag  fault = "wrong STag"
	pastTheEnd fault = "past the end"
	misaligned fault = "misaligned"
	tooLong    fault = "longer than its receive"
	noReceive  fault = "no receive"
)

// step is one request of a random program.
type step struct {
	Op           verbs.Opcode
	Flags        verbs.SendFlags
	Offset, Size int
	// Cut is where the list is split in two.
	Cut int
	// Fast puts the buffer in a fast registration, which is invalidated again afterwards.
	Fast    bool
	Seed    byte
	Operand uint64
	Fault   fault
}

func (s step) is(ops ...verbs.Opcode) bool { return slices.Contains(ops, s.Op) }

func (s step) atomic() bool  { return s.is(verbs.OpFetchAdd, verbs.OpCmpSwap) }
func (s step) fetches() bool { return s.atomic() || s.is(verbs.OpRead) }
func (s step) writes() bool  { return s.is(verbs.OpWrite, verbs.OpWriteWithImmediate) }
func (s step) sends() bool   { return s.is(verbs.OpSend, verbs.OpSendWithInvalidate) }

func (s step) received() bool {
	return s.sends() || s.is(verbs.OpImmediate, verbs.OpWriteWithImmediate)
}

// A CmpSwap compares one bit, so that half of them swap.
func (s step) operands() verbs.Atomic {
	return verbs.Atomic{Add: s.Operand, Swap: s.Operand, Compare: uint64(s.Seed), Ignore: 1<<64 - 2}
}

var anyStep = rapid.Custom(func(t *rapid.T) step {
	s := step{
		Op: rapid.SampledFrom([]verbs.Opcode{
			verbs.OpWrite, verbs.OpRead, verbs.OpSend, verbs.OpFetchAdd, verbs.OpCmpSwap,
			verbs.OpWriteWithImmediate, verbs.OpSendWithInvalidate, verbs.OpImmediate,
		}).Draw(t, "op"),
		Flags:  verbs.SendFlags(rapid.IntRange(0, 15).Draw(t, "flags")),
		Size:   rapid.OneOf(rapid.IntRange(0, 64), rapid.IntRange(0, 4000), rapid.IntRange(0, modelSize-64)).Draw(t, "size"),
		Offset: rapid.IntRange(0, 56).Draw(t, "offset"), // close together, so that the steps meet
		Fast:   rapid.Bool().Draw(t, "fast"),
		Seed:   rapid.Byte().Draw(t, "seed"), Operand: rapid.Uint64().Draw(t, "operand"),
	}
	switch {
	case s.atomic():
		s.Size, s.Offset = 8, s.Offset&^7
	case s.is(verbs.OpImmediate):
		s.Size = 0
	}
	if s.fetches() || s.Size > 64 {
		s.Flags &^= verbs.Inline
	}
	s.Cut = rapid.IntRange(0, s.Size).Draw(t, "cut")
	return s
})

// drawProgram gives requests whose outcome the RFCs define, with at most one fault.
func drawProgram(t *rapid.T, mayFail bool) []step {
	steps := rapid.SliceOfN(anyStep, 0, queueDepth/4).Draw(t, "steps")
	fetched := false
	for i := range steps {
		if steps[i].writes() && fetched { // RFC 5040 5.5: it might overtake
			steps[i].Flags |= verbs.Fence
		}
		fetched = fetched || steps[i].fetches()
	}
	if !mayFail || len(steps) == 0 {
		return steps
	}
	at := rapid.IntRange(0, len(steps)-1).Draw(t, "faulty step")
	var faults []fault
	switch s := steps[at]; {
	case s.atomic():
		faults = []fault{wrongSTag, pastTheEnd, misaligned}
	case s.Size > 0 && s.sends():
		faults = []fault{tooLong, noReceive}
	case s.Size > 0:
		faults = []fault{wrongSTag, pastTheEnd}
	case s.received():
		faults = []fault{noReceive}
	default:
		return steps
	}
	steps[at].Fault = rapid.SampledFrom(faults).Draw(t, "fault")
	for i := at + 1; i < len(steps); i++ {
		// A transport that reorders may place any segment but a message's last ahead of the fault.
		if s := &steps[i]; s.writes() {
			s.Size, s.Cut = min(s.Size, 64), min(s.Cut, 64)
		}
	}
	return steps
}

// model is what a program does to the peer's memory, as far as its fault.
type model struct {
	// states has the memory before each step, and after the last that is carried out.
	states [][]byte
	// results has what each step fetches.
	results [][]byte
}

func modelOf(steps []step, memory []byte) model {
	m := model{states: [][]byte{memory}}
	for _, s := range steps {
		if s.Fault == noReceive && s.writes() { // only its second half is refused
			s.Fault = noFault
		}
		if s.Fault != noFault {
			break
		}
		m.results = append(m.results, memory[s.Offset:][:s.Size])
		if s.writes() || s.atomic() {
			memory = slices.Clone(memory)
		}
		switch place := memory[s.Offset:]; {
		case s.writes():
			copy(place, pattern(s.Seed, s.Size))
		case s.is(verbs.OpFetchAdd):
			binary.NativeEndian.PutUint64(place, binary.NativeEndian.Uint64(place)+s.Operand)
		case s.is(verbs.OpCmpSwap) && binary.NativeEndian.Uint64(place)&1 == uint64(s.Seed&1):
			binary.NativeEndian.PutUint64(place, s.Operand)
		}
		if m.states = append(m.states, memory); steps[len(m.results)-1].Fault != noFault {
			break
		}
	}
	return m
}

// strayByte finds a byte that is in none of the states from the given one on, or gives -1.
func (m model) strayByte(memory []byte, from int) int {
	if slices.ContainsFunc(m.states[from:], func(state []byte) bool { return string(state) == string(memory) }) {
		return -1
	}
	for at, b := range memory {
		if !slices.ContainsFunc(m.states[from:], func(state []byte) bool { return state[at] == b }) {
			return at
		}
	}
	return -1
}
