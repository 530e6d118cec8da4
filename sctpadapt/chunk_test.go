package sctpadapt

import (
	"bytes"
	"encoding/hex"
	"errors"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rule"
)

// The bytes follow the figures of RFC 5043 5.2.3 and RFC 6581 9.
func TestControlLayout(t *testing.T) {
	terms := llp.Terms{IRD: 2, ORD: 3, PeerToPeer: true, RTR: llp.RTRWrite}
	for encoded, control := range map[string]Control{
		"000000016869":         {Function: Initiate, PrivateData: []byte("hi")},
		"00000002":             {Function: Accept, PrivateData: []byte{}},
		"000000036e6f":         {Function: Reject, PrivateData: []byte("no")},
		"fffe0004":             {SSN: 0xfffe, Function: Terminate, PrivateData: []byte{}},
		"00000005800280036869": {Function: EnhancedInitiate, Terms: terms, PrivateData: []byte("hi")},
		"0000000680028003":     {Function: EnhancedAccept, Terms: terms, PrivateData: []byte{}},
		"0000000780028003":     {Function: EnhancedReject, Terms: terms, PrivateData: []byte{}},
	} {
		b := control.Append(nil)
		if parsed, err := ParseControl(b); hex.EncodeToString(b) != encoded || err != nil || !reflect.DeepEqual(parsed, control) {
			t.Errorf("%v encodes as %x, want %s; that parses as %+v, %v", control.Function, b, encoded, parsed, err)
		}
	}
}

func TestCodecsDoNotAllocate(t *testing.T) {
	b, control := make([]byte, 0, 64), Control{Function: EnhancedAccept, PrivateData: []byte("data")}
	if allocations := testing.AllocsPerRun(10, func() {
		_, _ = ParseControl(control.Append(b))
		_, _, _ = ParseSegment(AppendSegment(b, 1, control.PrivateData))
	}); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestSessionEndsWithItsLastMissingChunk(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// The session has come this far in order, perhaps to just before the DDP-SSN wraps.
		start := rapid.SampledFrom([]uint64{0, 1<<16 - 10, 1<<32 - 10}).Draw(t, "start")
		q := sequence{asked: Initiate, next: start, reach: start}
		positions := make([]uint64, rapid.IntRange(2, 40).Draw(t, "count"))
		for i := range positions {
			positions[i] = start + uint64(i)
		}
		last := positions[len(positions)-1]
		for _, position := range rapid.Permutation(positions).Draw(t, "order") {
			chunk := Chunk{PPID: PPIDSegment, Payload: AppendSegment(nil, uint16(position), []byte("x"))}
			if function := map[uint64]Function{0: Accept, last: Terminate}[position]; function != 0 {
				chunk = Chunk{PPID: PPIDControl, Payload: (&Control{SSN: uint16(position), Function: function}).Append(nil)}
			}
			if q.complete() {
				t.Fatalf("complete without position %d", position)
			}
			if a, err := q.take(chunk); err != nil || a.position != position {
				t.Fatalf("position %d is taken as %d, %v", position, a.position, err)
			}
		}
		if !q.complete() || q.early != nil {
			t.Fatalf("the sequence is %+v at its end", q)
		}
	})
}

func FuzzParseControl(f *testing.F) {
	f.Add([]byte{0, 0, 0, 1, 'a'})
	f.Add([]byte{0, 0, 0, 5, 0x80, 2, 0x80, 3})
	f.Add([]byte{0, 0, 0, 7, 1})
	f.Fuzz(func(t *testing.T, payload []byte) {
		control, err := ParseControl(payload)
		if broken := new(rule.Error); err != nil && !errors.As(err, &broken) {
			t.Fatalf("%v cites no rule", err)
		}
		if again := control.Append(nil); err == nil && !bytes.Equal(again, payload) {
			t.Fatalf("%x comes back as %x", payload, again)
		}
	})
}
