package pcaptests

import (
	"bytes"
	"errors"
	"flag"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
	"pgregory.net/rapid"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/judge"
	"github.com/iwarp/iwarp/internal/synth"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/sctpadapt"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "5044") // the command line still overrides these
	_ = flag.Set("rapid.checks", "200")
	os.Exit(m.Run())
}

// traffic sends legal messages, among them Reads up to the depth and payloads that hold FPDUs.
func traffic(t *rapid.T, s *synth.Stream) {
	s.MaxPayload = rapid.SampledFrom([]int{110, 500, 1400}).Draw(t, "payload")
	s.Message(ini, rdmap.OpSend, hello)
	for range rapid.IntRange(1, 20).Draw(t, "steps") {
		from, payload := follow.Side(rapid.IntRange(0, 1).Draw(t, "side")), synth.Pattern(rapid.IntRange(0, 3000).Draw(t, "size"))
		switch rapid.IntRange(0, 4).Draw(t, "kind") {
		case 0:
			s.Message(from, rdmap.OpSend, payload)
		case 1:
			s.Message(from, rdmap.OpWrite, payload)
		case 2:
			for i := range 4 {
				s.Ask(from, len(payload)>>i)
			}
			for i := range 4 {
				s.Message(from.Peer(), rdmap.OpReadResponse, payload[:len(payload)>>i])
			}
		case 3:
			s.Message(from, rdmap.OpAtomicRequest, fetchAdd)
			s.Message(from.Peer(), rdmap.OpAtomicResponse, (&rdmap.AtomicResponse{ID: 1}).Append(nil))
		case 4:
			inner := (&mpa.Encoder{Format: withCRC}).Append(nil, sendSegment[2:])
			s.Message(from, rdmap.OpWrite, slices.Concat(hello, hello, hello[:2], bytes.Repeat(inner, 2), hello))
		}
	}
}

func cleanCapture(t *rapid.T) []synth.Frame {
	var c synth.Capture
	if rapid.IntRange(0, 3).Draw(t, "transport") == 0 {
		s := c.SCTP()
		s.Bundle = rapid.Bool().Draw(t, "bundle")
		s.Handshake()
		for range rapid.IntRange(1, 2).Draw(t, "sessions") {
			s.Start()
			traffic(t, &s.Stream)
			s.Control(ini, sctpadapt.Terminate, nil)
			s.Control(res, sctpadapt.Terminate, nil)
		}
		return c.Frames
	}
	conn := c.Connect(mpa.Format{CRC: rapid.Bool().Draw(t, "crc"), Markers: rapid.Bool().Draw(t, "markers")})
	conn.PacketSize = rapid.SampledFrom([]int{synth.MSS, 333}).Draw(t, "packet")
	traffic(t, &conn.Stream)
	conn.Close(ini)
	return c.Frames
}

func framesOf(t fataler, name string) (frames []synth.Frame) {
	r, err := pcapgo.NewReader(bytes.NewReader(load(t, name)))
	if err != nil {
		t.Fatalf("%v", err)
	}
	for data, info, err := r.ReadPacketData(); err == nil; data, info, err = r.ReadPacketData() {
		frames = append(frames, synth.Frame{Data: data, Length: info.Length})
	}
	return frames
}

func anyCleanCapture(t *rapid.T) []synth.Frame {
	if rapid.IntRange(0, 4).Draw(t, "source") > 0 {
		return cleanCapture(t)
	}
	return framesOf(t, rapid.SampledFrom([]string{"siw/rping.pcap", "siw/rping-p2p.pcap", "siw/rping-crc-large.pcap", "siw/rping-loss-reorder.pcap"}).Draw(t, "file"))
}

func ethernet(frames []synth.Frame) []byte { return synth.File(layers.LinkTypeEthernet, frames) }

// shuffle repeats and displaces frames from the given one on, and loses none.
func shuffle(random *rand.Rand, frames []synth.Frame, first int) []synth.Frame {
	frames = slices.Clone(frames)
	for range random.IntN(len(frames)) {
		at := first + random.IntN(len(frames)-first)
		if to := min(at+random.IntN(8), len(frames)-1); random.IntN(2) == 0 {
			frames[at], frames[to] = frames[to], frames[at]
		} else {
			frames = slices.Insert(frames, to, frames[at])
		}
	}
	return frames
}

func TestDefectsOfTheCaptureAreNoViolations(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		frames, random := anyCleanCapture(t), rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		if rapid.Bool().Draw(t, "shuffle") {
			frames = shuffle(random, frames, 0)
		}
		if rapid.Bool().Draw(t, "late start") {
			frames = frames[random.IntN(len(frames)):]
		}
		drop, snap := rapid.SampledFrom([]int{0, 3, 30}).Draw(t, "drop"), rapid.SampledFrom([]int{1 << 18, 200, 96, 77}).Draw(t, "snap")
		hidden := rapid.SampledFrom([]byte{0, 0, 0, 1, 2}).Draw(t, "hidden host")
		var damaged []synth.Frame
		for _, f := range frames {
			if random.IntN(100) >= drop && (hidden == 0 || f.Data[11] != hidden) {
				damaged = append(damaged, synth.Frame{Data: f.Data[:min(len(f.Data), snap)], Length: f.Length})
			}
		}
		file := ethernet(damaged)
		file = file[:len(file)-random.IntN(len(file)-23)*rapid.IntRange(0, 1).Draw(t, "cut")]
		v, err := judge.Check(bytes.NewReader(file), judge.Options{})
		if !errors.Is(err, follow.ErrNoIWARP) && (err != nil || v.Count(judge.Violation) > 0) {
			t.Fatalf("%s", report(t, "damaged", file))
		}
	})
}

func TestReorderingAndDuplicatesLoseNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		frames := anyCleanCapture(t)
		clean := check(t, ethernet(frames))
		if len(clean.Findings) > 0 {
			t.Fatalf("%s", report(t, "clean", ethernet(frames)))
		}
		file := ethernet(shuffle(rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)), frames, 2))
		if v := check(t, file); len(clean.Connections) == 1 && gist(v) != gist(clean) {
			t.Fatalf("want %s, got\n%s", gist(clean), report(t, "shuffled", file))
		}
	})
}

func TestFramingIsFoundInMidStream(t *testing.T) {
	for _, format := range []mpa.Format{{}, {CRC: true}, {Markers: true}, {CRC: true, Markers: true}} {
		var c synth.Capture
		conn := c.Connect(format)
		var stream []byte
		conn.Segment = gather(conn, &stream)
		for range 200 {
			conn.Message(ini, rdmap.OpSend, synth.Pattern(900))
		}
		conn.Message(ini, rdmap.OpSend, hello, func(_ int, h *ddp.Header) { h.MSN++ })
		conn.PacketSize = 1001
		conn.Write(ini, stream)
		v := check(t, ethernet(c.Frames[4+10:])) // 10,010 bytes hide 11 Sends
		if got := v.Connections[0].Sides[ini].Format; got != format || !maps.Equal(counts(v), map[string]int{"send": 190}) ||
			!slices.Equal(found(v, judge.Violation), []string{"rfc5041/4.3/msn-sequence"}) || !slices.Contains(found(v, judge.Note), "capture/mid-stream") {
			t.Errorf("%+v taken as %+v:\n%s", format, got, report(t, "late", ethernet(c.Frames[14:])))
		}
	}
}
