package rdmap_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

// RFC 5040 figure 6.
func TestReadRequestLayout(t *testing.T) {
	want := rdmap.ReadRequest{
		SinkSTag: 0x01020304, SinkOffset: 0x05060708090a0b0c, Size: 0x0d0e0f10, SourceSTag: 0x11121314, SourceOffset: 0x15161718191a1b1c,
	}
	var got rdmap.ReadRequest
	if !got.Parse(counting(28)) || got != want || !bytes.Equal(want.Append(nil), counting(28)) || got.Parse(counting(27)) {
		t.Fatalf("decoded %+v, encoded %x", got, want.Append(nil))
	}
}

func TestTerminateRoundTrip(t *testing.T) {
	var codes []rule.Code
	for r := range rule.All() {
		// Without headers, this one reads the same as siw's 0/2/6.
		if r.Terminates && r.Code != rule.InsufficientIRD.Code {
			codes = append(codes, r.Code)
		}
	}
	headers := [][]byte{nil, peer.Write(1, 2, nil).Bytes(), peer.Untagged(rdmap.OpSend, 3, nil).Bytes()}
	rapid.Check(t, func(t *rapid.T) {
		want := rdmap.Terminate{
			Code: rapid.SampledFrom(codes).Draw(t, "code"), HasLength: rapid.Bool().Draw(t, "M"),
			DDPHeader:   rapid.SampledFrom(headers).Draw(t, "D"),
			RDMAPHeader: rapid.SampledFrom([][]byte{nil, counting(28)}).Draw(t, "R"),
		}
		if want.HasLength {
			want.SegmentLength = rapid.Uint16().Draw(t, "length")
		}
		wire := want.Append(nil)
		if got, err := rdmap.ParseTerminate(wire, false); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v and %v", got, err)
		}
		for size := range wire {
			if _, err := rdmap.ParseTerminate(wire[:size], false); !errors.Is(err, rule.TerminateHeader) {
				t.Fatalf("%d of %d bytes gave %v", size, len(wire), err)
			}
		}
	})
}

func TestTerminateInEitherLayout(t *testing.T) {
	const header = "0005" + "4143" + "00000000" + "00000000" + "00000001" + "00000000"
	for _, c := range []struct {
		wire         string
		startup, siw bool
		code         string
	}{
		{wire: "1202c000" + header, code: "1/2/2"},
		{wire: "1202dfff" + header, code: "1/2/2"}, // reserved bits
		{wire: "21020300" + header, code: "1/2/2", siw: true},
		{wire: "11000300" + header, code: "1/1/0", siw: true},
		{wire: "10010700" + header + "00000001000000000000000200000003000000040000000000000005", code: "0/1/1", siw: true},
		{wire: "20070300" + header, code: "0/2/7", siw: true},
		{wire: "20060000", code: "0/2/6", siw: true},
		{wire: "20020000", code: "2/0/2"},
		{wire: "02020000", code: "2/0/2", siw: true},
		{wire: "20060000", startup: true, code: "2/0/6"},
		{wire: "20070000", startup: true, code: "2/0/7"},
		{wire: "02060000", startup: true, code: "2/0/6", siw: true},
		{wire: "02070000", code: "0/2/7"},
		{wire: "20070000", code: "2/0/7"},
		{wire: "ffff0000", code: "15/15/255"},
	} {
		wire, _ := hex.DecodeString(c.wire)
		got, err := rdmap.ParseTerminate(wire, c.startup)
		if err != nil || got.Code.String() != c.code || got.SiwLayout != c.siw || (got.DDPHeader != nil) != (len(wire) > 4) {
			t.Errorf("%s is read as %+v with error %v, want %s", c.wire, got, err, c.code)
		}
	}
}
