package rule_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/sctpadapt"
)

// RFC 6580 3.1 to 3.3, with the three codes of RFC 6581 8.
func TestTerminateCodesAreThoseOfTheRegistries(t *testing.T) {
	registered := map[[2]uint8][]uint8{
		{0, 1}: {0, 1, 2, 3, 4, 9, 0xff},
		{0, 2}: {5, 6, 7, 8, 9, 0xff},
		{1, 0}: {0},
		{1, 1}: {0, 1, 2, 3, 4},
		{1, 2}: {1, 2, 3, 4, 5, 6},
		{2, 0}: {1, 2, 3, 4, 5, 6, 7},
	}
	for bits := range 1 << 16 {
		code := rule.Code{Layer: uint8(bits >> 12), Type: uint8(bits >> 8 & 0xf), Number: uint8(bits)}
		want := bits < 0x100 || slices.Contains(registered[[2]uint8{code.Layer, code.Type}], code.Number)
		if code.Defined() != want || strings.Contains(code.Meaning(), "no RFC defines") == want {
			t.Errorf("code %v is defined: %t, and means that %s", code, code.Defined(), code.Meaning())
		}
	}
}

// RFC 6580 3.4 and 3.5, with what RFC 7306 10 and RFC 6581 7 add.
func TestOpcodesAndFunctionCodesAreThoseOfTheRegistries(t *testing.T) {
	opcodes := []rdmap.Opcode{
		rdmap.OpWrite, rdmap.OpReadRequest, rdmap.OpReadResponse, rdmap.OpSend, rdmap.OpSendInvalidate, rdmap.OpSendSolicited,
		rdmap.OpSendSolicitedInvalidate, rdmap.OpTerminate, rdmap.OpImmediate, rdmap.OpImmediateSolicited,
		rdmap.OpAtomicRequest, rdmap.OpAtomicResponse,
	}
	for number := range 16 {
		if op := rdmap.Opcode(number); op.Defined() != (number < len(opcodes)) || op.Defined() && op != opcodes[number] {
			t.Errorf("opcode %d is %v", number, op)
		}
	}
	functions := []sctpadapt.Function{
		sctpadapt.Initiate, sctpadapt.Accept, sctpadapt.Reject, sctpadapt.Terminate,
		sctpadapt.EnhancedInitiate, sctpadapt.EnhancedAccept, sctpadapt.EnhancedReject,
	}
	for number := range 1 << 16 {
		if f := sctpadapt.Function(number); f.Defined() != (number >= 1 && number <= len(functions)) || f.Defined() && f != functions[number-1] {
			t.Errorf("function code %d is %v", number, f)
		}
	}
}
