package ddp_test

import (
	"bytes"
	"encoding/hex"
	"testing"

	"pgregory.net/rapid"

	"github.com/iwarp/iwarp/ddp"
)

// RFC 5041 figures 4 and 5.
func TestHeaderLayout(t *testing.T) {
	for wire, h := range map[string]ddp.Header{
		"81aa" + "01020304" + "05060708090a0b0c": {
			Tagged: true, Version: 1, ULP: 0xaa, STag: 0x01020304, Offset: 0x05060708090a0b0c,
		},
		"41bb" + "01020304" + "05060708" + "090a0b0c" + "0d0e0f10": {
			Last: true, Version: 1, ULP: 0xbb, ULPWord: 0x01020304, Queue: 0x05060708, MSN: 0x090a0b0c, Offset: 0x0d0e0f10,
		},
	} {
		if got := hex.EncodeToString(h.Append(nil)); got != wire {
			t.Errorf("%+v is encoded as %s, want %s", h, got, wire)
		}
	}
}

func TestHeaderRoundTripDropsOnlyReservedBits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := rapid.SliceOfN(rapid.Byte(), 12, 20).Draw(t, "segment")
		size := 18 - 4*int(b[0]>>7)
		var h ddp.Header
		if ok := h.Parse(b); ok != (len(b) >= size) {
			t.Fatalf("Parse gave %t", ok)
		} else if b[0] &^= 0x3c; ok && !bytes.Equal(h.Append(nil), b[:size]) {
			t.Fatalf("got %x", h.Append(nil))
		}
	})
}
