package mpa_test

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rule"
)

const requestKey, replyKey = "MPA ID Req Frame", "MPA ID Rep Frame"

// RFC 5044 figure 8 and RFC 6581 6.
func TestFrameLayout(t *testing.T) {
	for wire, frame := range map[string]mpa.Frame{
		requestKey + "\x80\x01\x00\x00":   {Revision: 1, Markers: true},
		requestKey + "\x40\x01\x00\x02hi": {Revision: 1, CRC: true, PrivateData: []byte("hi")},
		replyKey + "\x20\x01\x00\x00":     {Kind: mpa.Reply, Revision: 1, Reject: true},
		replyKey + "\x10\x02\x00\x06\x00\x07\x00\x09hi": {
			Kind: mpa.Reply, Revision: 2, Terms: &llp.Terms{IRD: 7, ORD: 9}, PrivateData: []byte("hi"),
		},
	} {
		if got, err := frame.Append(nil); err != nil || string(got) != wire {
			t.Errorf("%+v is encoded as %q with error %v, want %q", frame, got, err, wire)
		}
	}
}

func TestFrameRoundTripInAnyPieces(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		frame := mpa.Frame{
			Kind: mpa.Kind(rapid.IntRange(0, 1).Draw(t, "kind")), Revision: 1,
			Markers: rapid.Bool().Draw(t, "M"), CRC: rapid.Bool().Draw(t, "C"),
			PrivateData: counting(rapid.IntRange(0, 508).Draw(t, "size")),
		}
		frame.Reject = frame.Kind == mpa.Reply && rapid.Bool().Draw(t, "R")
		if rapid.Bool().Draw(t, "S") {
			frame.Revision, frame.Terms = 2, new(llp.ParseTerms(rapid.Make[[4]byte]().Draw(t, "terms")))
		}
		var wire bytes.Buffer
		if err := mpa.WriteFrame(&wire, &frame); err != nil {
			t.Fatal(err)
		}
		pieces := rapid.SampledFrom([]func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader})
		if got, err := mpa.ReadFrame(pieces.Draw(t, "reader")(&wire), frame.Kind); err != nil || !reflect.DeepEqual(got, frame) {
			t.Fatalf("got %+v and %v, want %+v", got, err, frame)
		}
	})
}

func TestPrivateDataLimit(t *testing.T) {
	for limit, terms := range map[int]*llp.Terms{512: nil, 508: {}} {
		frame := mpa.Frame{Revision: 2, Terms: terms, PrivateData: counting(limit)}
		wire, err := frame.Append(nil)
		got, readErr := mpa.ReadFrame(bytes.NewReader(wire), mpa.Request)
		if err != nil || readErr != nil || !bytes.Equal(got.PrivateData, frame.PrivateData) {
			t.Errorf("%d bytes gave %v and %v", limit, err, readErr)
		}
		frame.PrivateData = counting(limit + 1)
		if _, err := frame.Append(nil); err == nil {
			t.Errorf("%d bytes were encoded", limit+1)
		}
	}
}

func TestBadFramesAreRefused(t *testing.T) {
	for name, c := range map[string]struct {
		kind mpa.Kind
		wire string
		want error
	}{
		"first byte wrong":      {mpa.Request, "G", rule.StartupKey},
		"last byte wrong":       {mpa.Reply, "MPA ID Rep FramE\x00\x01\x00\x00", mpa.ErrNotIWARP},
		"Reply to a responder":  {mpa.Request, replyKey + "\x00\x01\x00\x00", rule.StartupKey},
		"two initiators":        {mpa.Reply, requestKey + "\x00\x01\x00\x00", rule.StartupRoles},
		"513 bytes announced":   {mpa.Request, requestKey + "\x00\x01\x02\x01", rule.PrivateDataLength},
		"more than announced":   {mpa.Request, requestKey + "\x00\x01\x00\x01ab", rule.PrivateDataLength},
		"less than announced":   {mpa.Request, requestKey + "\x00\x01\x00\x02a", io.EOF},
		"no room for the terms": {mpa.Request, requestKey + "\x10\x02\x00\x03abc", rule.EnhancedData},
		"nothing":               {mpa.Reply, "", mpa.ErrNoFrame},
	} {
		if _, err := mpa.ReadFrame(strings.NewReader(c.wire), c.kind); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

// In a revision 1 Request, R and S are among the bits that nobody checks.
func TestReservedFrameBitsAreIgnored(t *testing.T) {
	got, err := mpa.ReadFrame(strings.NewReader(requestKey+"\x3f\x01\x00\x04abcd"), mpa.Request)
	if err != nil || !reflect.DeepEqual(got, mpa.Frame{Revision: 1, PrivateData: []byte("abcd")}) {
		t.Fatalf("got %+v and %v", got, err)
	}
}

func TestReadFrameLeavesWhatFollowsAReply(t *testing.T) {
	input := strings.NewReader(replyKey + "\x00\x01\x00\x01abc")
	if _, err := mpa.ReadFrame(input, mpa.Reply); err != nil || input.Len() != 2 {
		t.Fatalf("got %v with %d bytes left, want 2", err, input.Len())
	}
}

// RFC 5044 7.1.1: one C switches CRCs on for both ends, and an M switches markers on for the other.
func TestCRCAndMarkerNegotiation(t *testing.T) {
	for _, a := range formats {
		for _, b := range formats {
			initiator := mpa.Config{Revision: 1, CRC: a.CRC, Markers: a.Markers}
			responder := mpa.Config{Revision: 2, CRC: b.CRC, Markers: b.Markers}
			reply, theirs := responder.Reply(new(initiator.Request(nil)), nil)
			ours, err := initiator.Conclude(&reply)
			out, in := mpa.Format{CRC: a.CRC || b.CRC, Markers: b.Markers}, mpa.Format{CRC: a.CRC || b.CRC, Markers: a.Markers}
			if err != nil || ours.Send != out || theirs.Receive != out || ours.Receive != in || theirs.Send != in {
				t.Errorf("%+v and %+v settled on %+v and %+v, error %v", a, b, ours, theirs, err)
			}
		}
	}
}

// RFC 6581 10.
func TestResponderAnswersInKind(t *testing.T) {
	responder := mpa.Config{Revision: 2, Policy: llp.Policy{RTR: llp.RTRAny}}
	for _, request := range []mpa.Frame{{Revision: 1}, {Revision: 2}, {Revision: 2, Terms: &llp.Terms{}}} {
		err := responder.Check(&request)
		if reply, _ := responder.Reply(&request, nil); err != nil || reply.Revision != request.Revision || (reply.Terms == nil) != (request.Terms == nil) {
			t.Errorf("%+v got %+v and %v", request, reply, err)
		}
	}
}

func TestUnknownRevisionsAreRefused(t *testing.T) {
	for _, c := range []struct{ ours, theirs uint8 }{{2, 0}, {2, 3}, {2, 129}, {1, 2}} {
		if err := (mpa.Config{Revision: c.ours}).Check(&mpa.Frame{Revision: c.theirs}); !errors.Is(err, rule.StartupRevision) {
			t.Errorf("revision %d at an end of revision %d gave %v", c.theirs, c.ours, err)
		}
	}
}
