package pcaptests

import (
	"bytes"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/iwarp/iwarp/internal/dissect"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/synth"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rdmap"
)

func TestFieldsCoverEveryByte(t *testing.T) {
	for _, name := range captures("*") {
		covers := func(o *follow.Origin, fields []dissect.Field) {
			end, pieces := 0, 0
			for i, f := range fields {
				if shared := i > 0 && f.Mask != 0 && fields[i-1].Start == f.Start; f.Start != end && !shared || f.Purpose == "" {
					t.Fatalf("%s, frame %d: %+v follows byte %d", name, o.Frame, f, end)
				}
				end = f.End
			}
			for _, p := range o.Pieces {
				pieces += p.Size
			}
			if end != len(o.Raw) || pieces != len(o.Raw) {
				t.Fatalf("%s, frame %d: of %d bytes, the fields cover %d and the pieces %d", name, o.Frame, len(o.Raw), end, pieces)
			}
		}
		if err := follow.New(follow.Options{}, follow.Observer{
			Startup: func(s *follow.Startup) { covers(&s.Origin, dissect.Startup(s)) },
			Segment: func(s *follow.Segment) { covers(&s.Origin, dissect.Segment(s)) },
		}).Read(bytes.NewReader(load(t, name))); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestPrivateDataIsRecognised(t *testing.T) {
	for privateData, want := range map[string]string{
		"\x00\x00\x00\x10\x00\x00\x00\x02": "SMB Direct: IRD 16, ORD 2\n",
		"\x10\x00\x00\x00\x02\x00\x00\x00": "SMB Direct: IRD 16, ORD 2 (little-endian)\n",
		"\xf6\xab\x0e\x18\x01\x01\x03\x00": "RPC-over-RDMA: version 1, remote invalidation 1 (supported), send size 4096, receive size 1024\n",
		"\x1b[2Jplain":                     "9 bytes: 1b5b324a706c61696e\n",
	} {
		var c synth.Capture
		started(ini, func(request, reply *mpa.Frame) {
			*request, *reply = mpa.Frame{Revision: 1, PrivateData: []byte(privateData)}, mpa.Frame{Kind: mpa.Reply, Revision: 1}
		}).make(&c)
		if got := report(t, "ulp", c.Bytes()); !strings.Contains(got, "private data of "+want) {
			t.Errorf("want %q in\n%s", want, got)
		}
	}
}

func TestLiveBytesGiveWholeMessages(t *testing.T) {
	var kept []*follow.Message
	f := follow.New(follow.Options{Keep: true}, follow.Observer{Message: func(m *follow.Message) { kept = append(kept, m) }})
	live := f.Stream(netip.MustParseAddrPort("192.0.2.1:1"), netip.MustParseAddrPort("192.0.2.2:2"))
	feed := func(from follow.Side, b []byte) {
		for piece := range slices.Chunk(b, 3) {
			live.Feed(from, piece, time.Time{})
		}
	}
	format := mpa.Format{CRC: true, Markers: true}
	request, reply := synth.Frames(format)
	feed(ini, synth.Encode(request))
	feed(res, synth.Encode(reply))
	encoders, payload := [2]mpa.Encoder{{Format: format}, {Format: format}}, synth.Pattern(2500)
	s := synth.Stream{MaxPayload: 1000, Segment: func(from follow.Side, b []byte) { feed(from, encoders[from].Append(nil, b)) }}
	s.Read(ini, payload)
	s.Message(ini, rdmap.OpSend, hello)
	live.Close()
	if len(kept) != 3 || !bytes.Equal(kept[1].Payload(), payload) || !bytes.Equal(kept[2].Payload(), hello) || kept[1].Request.Number != kept[0].Number {
		t.Errorf("got %d messages: %+v", len(kept), kept)
	}
}
