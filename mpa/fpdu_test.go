package mpa_test

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rule"
)

var (
	everything = mpa.Format{CRC: true, Markers: true}
	formats    = []mpa.Format{{}, {CRC: true}, {Markers: true}, everything}
)

func unhex(s string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(s, " ", ""))
	if err != nil {
		panic(err)
	}
	return b
}

func counting(size int) []byte {
	b := make([]byte, size)
	for i := range b {
		b[i] = byte(i%251 + 1)
	}
	return b
}

func TestRFC5044Figures(t *testing.T) {
	data := strings.Repeat("00", 24)
	for name, c := range map[string]struct {
		offset      uint64
		ulpdu, wire string
	}{
		"figure 5": {0, "4143 00000000 00000000 00000001 00000000" + data,
			"00000000 002a 4143 00000000 00000000 00000001 00000000" + data + "52239983"},
		"figure 6": {492, "4143 00000000 00000000 00000002 00000000" + data,
			"002a 4143 00000000 00000000 00000002 00000000 00000014" + data + "84925898"},
	} {
		encoder, decoder := mpa.Encoder{Format: everything, Offset: c.offset}, mpa.Decoder{Format: everything, Offset: c.offset}
		wire := unhex(c.wire)
		if got := encoder.Append(nil, unhex(c.ulpdu)); !bytes.Equal(got, wire) {
			t.Errorf("%s is encoded as %x", name, got)
		}
		if got, size, err := decoder.Next(wire); err != nil || size != len(wire) || !bytes.Equal(got, unhex(c.ulpdu)) {
			t.Errorf("%s is decoded as %x, size %d, error %v", name, got, size, err)
		}
	}
}

// slowFPDU frames a ULPDU byte by byte as RFC 5044 4.1 to 4.4 describe it, with none of the
// encoder's arithmetic.
func slowFPDU(format mpa.Format, offset uint64, ulpdu []byte) []byte {
	plain := append(binary.BigEndian.AppendUint16(nil, uint16(len(ulpdu))), ulpdu...)
	for len(plain)%4 != 0 {
		plain = append(plain, 0)
	}
	var wire []byte
	lengthAt := 0
	mark := func() {
		if format.Markers && (offset+uint64(len(wire)))%512 == 0 {
			wire = binary.BigEndian.AppendUint32(wire, uint32(len(wire)-lengthAt))
		}
	}
	mark()
	lengthAt = len(wire)
	for _, b := range plain {
		wire = append(wire, b)
		mark()
	}
	if !format.CRC {
		return append(wire, 0, 0, 0, 0)
	}
	crc := ^uint32(0)
	for _, b := range wire {
		crc ^= uint32(b)
		for range 8 {
			crc = crc>>1 ^ 0x82f63b78&-(crc&1)
		}
	}
	return binary.LittleEndian.AppendUint32(wire, ^crc)
}

func checkFraming(t rapid.TB, format mpa.Format, offset uint64, ulpdu []byte, cut int) {
	want := slowFPDU(format, offset, ulpdu)
	encoder, decoder := mpa.Encoder{Format: format, Offset: offset}, mpa.Decoder{Format: format, Offset: offset}
	got := encoder.Append([]byte{0xee}, ulpdu[:cut], nil, ulpdu[cut:])
	if got[0] != 0xee || !bytes.Equal(got[1:], want) {
		t.Fatalf("%+v: %d bytes at offset %d are framed as\n%x, want\n%x", format, len(ulpdu), offset, got[1:], want)
	}
	decoded, size, err := decoder.Next(append(want, 0xee))
	if end := offset + uint64(size); err != nil || size != len(want) || !bytes.Equal(decoded, ulpdu) || decoder.Offset != end || encoder.Offset != end {
		t.Fatalf("%+v: %d bytes at offset %d are decoded with size %d, error %v", format, len(ulpdu), offset, size, err)
	}
}

func TestMarkerAtEveryPositionOfAnFPDU(t *testing.T) {
	for offset := uint64(0); offset < 512; offset += 4 {
		for _, length := range []int{0, 1, 2, 3, 14, 498, 502, 503, 506, 507, 1010, 1014} {
			checkFraming(t, everything, offset, counting(length), 0)
		}
	}
}

func TestFramingFollowsTheRFC(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ulpdu := counting(rapid.IntRange(0, mpa.MaxULPDU).Draw(t, "length"))
		checkFraming(t, rapid.SampledFrom(formats).Draw(t, "format"), rapid.Uint64().Draw(t, "offset")&^3,
			ulpdu, rapid.IntRange(0, len(ulpdu)).Draw(t, "cut"))
	})
}

func TestLongestULPDUIsAccepted(t *testing.T) {
	checkFraming(t, mpa.Format{CRC: true}, 0, counting(65535), 0)
}

func TestEveryFlippedBitFailsTheCRC(t *testing.T) {
	wire := slowFPDU(everything, 492, counting(41))
	for bit := 16; bit < 8*len(wire); bit++ { // a wrong length is a different FPDU
		spoilt := slices.Clone(wire)
		spoilt[bit/8] ^= 1 << (bit % 8)
		decoder := mpa.Decoder{Format: everything, Offset: 492}
		if _, _, err := decoder.Next(spoilt); !errors.Is(err, rule.CRC) {
			t.Fatalf("flipping bit %d gave %v", bit, err)
		}
	}
}

func TestPaddingReservedBitsAndUnusedCRCAreIgnored(t *testing.T) {
	decoder := mpa.Decoder{Format: mpa.Format{Markers: true}, Offset: 508}
	if got, _, err := decoder.Next(unhex("0003 0102 ffff0007 03ffffff deadbeef")); err != nil || !bytes.Equal(got, []byte{1, 2, 3}) {
		t.Fatalf("got %x and %v", got, err)
	}
}

func TestEveryWrongMarkerIsReported(t *testing.T) {
	format := mpa.Format{Markers: true}
	for _, at := range []int{0, 512, 1024} {
		wire := slowFPDU(format, 0, counting(1100))
		wire[at+3] ^= 4
		decoder := mpa.Decoder{Format: format}
		if _, _, err := decoder.Next(wire); !errors.Is(err, rule.MarkerPointer) {
			t.Errorf("a wrong marker at %d gave %v", at, err)
		}
	}
}

// RFC 5044 3 and 4.5.
func TestMULPDU(t *testing.T) {
	for _, c := range []struct{ mss, plain, marked int }{
		{0, 128, 128}, {100, 128, 128}, {512, 506, 502}, {536, 530, 522}, {1460, 1454, 1442},
		{1463, 1454, 1442}, {8960, 8954, 8882}, {65483, 64768, 64768},
	} {
		if plain, marked := (mpa.Format{}).MULPDU(c.mss), everything.MULPDU(c.mss); plain != c.plain || marked != c.marked {
			t.Errorf("MSS %d gives %d, and %d with markers; want %d and %d", c.mss, plain, marked, c.plain, c.marked)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		format, mss := rapid.SampledFrom(formats).Draw(t, "format"), rapid.IntRange(140, 65535).Draw(t, "MSS")
		if size := format.WireSize(rapid.Uint64().Draw(t, "offset")&^3, format.MULPDU(mss)); size > mss {
			t.Fatalf("the largest FPDU has %d bytes", size)
		}
	})
}
