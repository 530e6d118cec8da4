package mpa_test

import (
	"bytes"
	"reflect"
	"slices"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/iwarp/iwarp/internal/llptest"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/mpa"
)

// FuzzStartup wants any frame that is taken to read the same in pieces, and to lead to depths
// within this end's limits.
func FuzzStartup(f *testing.F) {
	config := mpa.Config{Revision: 2, CRC: true, Policy: llp.Policy{IRD: 4, ORD: 4, MaxIRD: 8, PeerToPeer: true, RTR: llp.RTRAny}}
	request := config.Request([]byte("hello"))
	reply, _ := config.Reply(&request, nil)
	for _, frame := range []mpa.Frame{request, reply, {Revision: 1, Markers: true}, {Kind: mpa.Reply, Revision: 1, Reject: true}} {
		wire, _ := frame.Append(nil)
		f.Add(wire, frame.Kind == mpa.Reply)
	}
	f.Fuzz(func(t *testing.T, wire []byte, isReply bool) {
		kind := map[bool]mpa.Kind{false: mpa.Request, true: mpa.Reply}[isReply]
		frame, err := mpa.ReadFrame(iotest.OneByteReader(bytes.NewReader(wire)), kind)
		whole, size, wholeErr := mpa.ParseFrame(wire, kind)
		if (err == nil) != (wholeErr == nil && size <= len(wire)) || err == nil && !reflect.DeepEqual(frame, whole) {
			t.Fatalf("in pieces it is %+v, %v; whole it is %+v, %v", frame, err, whole, wholeErr)
		}
		if err != nil || config.Check(&frame) != nil {
			return
		}
		session, err := config.Conclude(&frame)
		if !isReply {
			var answer mpa.Frame
			answer, session = config.Reply(&frame, frame.PrivateData)
			if _, err = answer.Append(nil); err != nil {
				t.Fatalf("the request's own private data does not fit in %+v: %v", answer, err)
			}
		}
		if err == nil && (session.IRD > 8 || session.ORD > 4 || min(session.IRD, session.ORD) < 0 || !session.Receive.CRC) {
			t.Fatalf("%+v led to %+v", frame, session)
		}
	})
}

// FuzzFPDUs wants the decoder to keep within its input, and a stream that is cut into pieces to
// pass up just what the decoder finds in the whole.
func FuzzFPDUs(f *testing.F) {
	for _, format := range []mpa.Format{{}, {CRC: true}, {Markers: true}, everything} {
		f.Add(slowStream(format, counting(502), counting(15), nil, counting(1100)), format.CRC, format.Markers, uint8(99))
	}
	f.Fuzz(func(t *testing.T, wire []byte, crc, markers bool, cut uint8) {
		format, arena := mpa.Format{CRC: crc, Markers: markers}, llptest.NewArena(len(wire)+256)
		rest, decoder := arena.Open(len(wire)), mpa.Decoder{Format: format}
		copy(rest, wire)
		var want [][]byte
		ulpdu, size, wantErr := decoder.Next(rest)
		for ; size > 0 && wantErr == nil; ulpdu, size, wantErr = decoder.Next(rest) {
			want, rest = append(want, slices.Clone(ulpdu)), rest[size:]
		}
		if err := arena.Check(); err != nil {
			t.Fatal(err)
		}
		synctest.Test(t, func(t *testing.T) {
			p := newPiped(t, format, true)
			var err error
			for piece := range slices.Chunk(wire, min(1+int(cut)+len(wire)/32, 16<<10)) {
				if err = p.feed(piece); err != nil {
					break
				}
			}
			if (err == nil) != (wantErr == nil) || !slices.EqualFunc(p.segments, want, bytes.Equal) {
				t.Fatalf("the stream gave %d segments and %v, the decoder %d and %v", len(p.segments), err, len(want), wantErr)
			}
		})
	})
}
