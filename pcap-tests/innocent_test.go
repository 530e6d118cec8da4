package pcaptests

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"slices"
	"testing"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/judge"
	"github.com/iwarp/iwarp/internal/synth"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/sctpadapt"
)

// gather makes a connection's FPDUs go to a buffer, to be cut into packets anywhere.
func gather(conn *synth.TCP, stream *[]byte) func(follow.Side, []byte) {
	return func(from follow.Side, segment []byte) { *stream = conn.Encoders[from].Append(*stream, segment) }
}

// fullDepth keeps as many Reads outstanding as were agreed, between messages of several segments.
func fullDepth(s *synth.Stream) {
	s.MaxPayload = 300
	s.Message(ini, rdmap.OpSend, synth.Pattern(700))
	for size := range 4 {
		s.Ask(ini, 310+size)
	}
	s.Message(res, rdmap.OpReadResponse, synth.Pattern(310))
	s.Ask(ini, 314)
	for size := range 4 {
		s.Message(res, rdmap.OpReadResponse, synth.Pattern(311+size))
	}
	s.Message(res, rdmap.OpWrite, synth.Pattern(700))
	s.Message(res, rdmap.OpWrite, synth.Pattern(400))
	s.Message(ini, rdmap.OpSend, hello)
}

func overTCP(format mpa.Format, script func(*synth.TCP)) func(*synth.Capture) {
	return func(c *synth.Capture) { t := c.Connect(format); script(t); t.Close(ini) }
}

// unaligned sends Writes in packets that take no notice of FPDUs.
func unaligned(format mpa.Format, payload []byte) func(*synth.Capture) {
	return overTCP(format, func(t *synth.TCP) {
		var stream []byte
		t.PacketSize, t.Segment = 100, gather(t, &stream)
		for range 6 {
			t.Message(ini, rdmap.OpWrite, payload)
		}
		t.Write(ini, stream)
	})
}

func sessions(bundle bool, script func(*synth.Stream)) func(*synth.Capture) {
	return func(c *synth.Capture) {
		s := c.SCTP()
		s.Bundle = bundle
		s.Handshake()
		for round := range 3 {
			s.Start()
			script(&s.Stream)
			for range round {
				s.Message(ini, rdmap.OpSend, hello)
			}
			s.Control(ini, sctpadapt.Terminate, nil)
			s.Control(res, sctpadapt.Terminate, nil)
		}
	}
}

var innerFPDUs = bytes.Repeat((&mpa.Encoder{Format: withCRC}).Append(nil, sendSegment[2:]), 8)

// innocents are legal exchanges, each of which looks like a breach once the right packet is missing,
// late or cut.
var innocents = map[string]func(*synth.Capture){
	"Reads at full depth":              overTCP(withCRC, func(t *synth.TCP) { fullDepth(&t.Stream) }),
	"the same, with markers":           overTCP(mpa.Format{Markers: true}, func(t *synth.TCP) { t.PacketSize = 200; fullDepth(&t.Stream) }),
	"payloads that hold FPDUs":         unaligned(withCRC, slices.Concat(hello[:4], innerFPDUs, hello)),
	"the same, without CRCs":           unaligned(mpa.Format{}, slices.Concat(hello[:4], innerFPDUs, hello)),
	"zeros that look like markers":     unaligned(mpa.Format{}, make([]byte, 300)),
	"zeros beside markers":             unaligned(mpa.Format{Markers: true}, make([]byte, 492)),
	"a payload that quotes a start-up": unaligned(withCRC, bytes.Repeat(synth.Encode(goodReply), 10)),
	"offsets that look like markers": overTCP(withCRC, func(t *synth.TCP) {
		for i := range 12 {
			t.Message(ini, rdmap.OpWrite, synth.Pattern(600), func(_ int, h *ddp.Header) { h.Offset = uint64(4 * i) })
		}
	}),
	"CRCs as a courtesy, and then none": overTCP(mpa.Format{}, func(t *synth.TCP) {
		for i := range 6 {
			t.Encoders[ini].CRC = i < 4
			t.Message(ini, rdmap.OpSend, hello)
		}
	}),
	"the responder speaks second": overTCP(withCRC, func(t *synth.TCP) {
		t.Message(ini, rdmap.OpWrite, nil)
		t.Message(res, rdmap.OpSend, hello)
	}),
	"a Terminate that encloses headers": overTCP(withCRC, func(t *synth.TCP) {
		t.Message(ini, rdmap.OpSend, hello)
		t.Message(res, rdmap.OpTerminate, slices.Concat([]byte{0x12, 2, 0xc0, 0, 0, 23}, sendSegment[2:20]))
	}),
	"payloads that hold a Terminate": overTCP(withCRC, func(t *synth.TCP) {
		terminate := (&ddp.Header{Last: true, Version: ddp.Version, ULP: rdmap.OpTerminate.Control(), Queue: 2, MSN: 1}).Append(nil)
		var stream []byte
		t.PacketSize, t.Segment = 150, gather(t, &stream)
		for range 5 {
			t.Message(ini, rdmap.OpSend, slices.Concat(long, long, (&mpa.Encoder{Format: withCRC}).Append(nil, terminate, long[:4]), innerFPDUs[:64], hello))
		}
		t.Write(ini, stream)
	}),
	"a ready-to-receive message": func(c *synth.Capture) {
		t := c.TCP()
		request, reply := synth.Frames(withCRC)
		for _, terms := range []*llp.Terms{request.Terms, reply.Terms} {
			terms.PeerToPeer, terms.RTR = true, llp.RTRWrite
		}
		t.Handshake()
		t.Start(request, reply)
		t.Message(ini, rdmap.OpWrite, nil)
		shortExchange(&t.Stream)
	},
	"ports that are used again": func(c *synth.Capture) {
		for i := range uint32(2) {
			t := c.TCP()
			t.Ports[ini], t.Seq = 5, [2]uint32{i << 30, i << 29}
			t.Handshake()
			t.Start(synth.Frames(withCRC))
			shortExchange(&t.Stream)
			t.Close(ini)
		}
	},
	"sessions on one stream":       sessions(false, shortExchange),
	"the same, with SACKs bundled": sessions(true, shortExchange),
	"sessions that differ": func(c *synth.Capture) {
		round := 0
		sessions(true, func(s *synth.Stream) {
			s.MaxPayload, round = 8, round+1
			s.Message(ini, []rdmap.Opcode{rdmap.OpSend, rdmap.OpSendSolicited}[round%2], long[:8*round])
			s.Read(res, long[:4*round])
		})(c)
	},
	"small messages among markers": overTCP(mpa.Format{CRC: true, Markers: true}, func(t *synth.TCP) {
		for size := range 16 {
			t.Message(ini, []rdmap.Opcode{rdmap.OpSend, rdmap.OpWrite}[size%2], make([]byte, 60+11*size))
		}
	}),
	"Reads at full depth on SCTP": func(c *synth.Capture) {
		s := c.SCTP()
		s.Bundle = true
		s.Handshake()
		s.Start()
		fullDepth(&s.Stream)
	},
}

// defects gives a capture with each defect in each place.
func defects(frames []synth.Frame) iter.Seq2[string, []synth.Frame] {
	return func(yield func(string, []synth.Frame) bool) {
		more := true
		give := func(format string, a, b int, parts ...[]synth.Frame) {
			more = more && yield(fmt.Sprintf(format, a, b), slices.Concat(parts...))
		}
		for at := range frames {
			give("only frames %d to %d", at+1, len(frames), frames[at:])
			for _, n := range []int{1, 2, 4, 9, 16} {
				if end := at + n; end < len(frames) {
					give("without frames %d to %d", at+1, end, frames[:at], frames[end:])
					give("frame %d behind frame %d", at+1, end+1, frames[:at], frames[at+1:end+1], frames[at:at+1], frames[end+1:])
					give("frame %d before frame %d", end+1, at+1, frames[:at], frames[end:end+1], frames[at:end], frames[end+1:])
					give("frame %d again behind frame %d", at+1, end+1, frames[:end+1], frames[at:at+1], frames[end+1:])
				}
			}
		}
		for snap := 54; snap < 110; snap++ {
			cut := slices.Clone(frames)
			for i, f := range cut {
				cut[i].Data = f.Data[:min(len(f.Data), snap)]
			}
			give("snap length %d, from frame %d", snap, 1, cut)
			give("snap length %d, from frame %d", snap, 5, cut[4:])
		}
	}
}

func TestNoSingleDefectMakesAViolation(t *testing.T) {
	for name, script := range innocents {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var c synth.Capture
			if script(&c); check(t, c.Bytes()).Count(judge.Warning) > 0 {
				t.Fatalf("%s", report(t, "clean", c.Bytes()))
			}
			for defect, frames := range defects(c.Frames) {
				v, err := judge.Check(bytes.NewReader(ethernet(frames)), judge.Options{})
				if !errors.Is(err, follow.ErrNoIWARP) && (err != nil || v.Count(judge.Violation) > 0) {
					t.Fatalf("%s", report(t, defect, ethernet(frames)))
				}
			}
		})
	}
}

func TestInterleavedFragmentsAreJoinedByMessage(t *testing.T) {
	var c synth.Capture
	s := c.SCTP()
	s.Handshake()
	for stream := range uint16(2) {
		s.IData(ini, stream, 0, sctpadapt.PPIDControl, whole, (&sctpadapt.Control{Function: sctpadapt.Initiate}).Append(nil))
		s.IData(res, stream, 0, sctpadapt.PPIDControl, whole, (&sctpadapt.Control{Function: sctpadapt.Accept}).Append(nil))
	}
	for i, part := range [][]byte{sendSegment[:8], sendSegment[8:16], sendSegment[16:]} {
		for stream := range uint16(2) {
			s.IData(ini, stream, 1, []uint32{sctpadapt.PPIDSegment, 1, 2}[i], synth.Unordered|[]byte{synth.Beginning, 0, synth.Ending}[i], part)
		}
	}
	if v := check(t, c.Bytes()); gist(v) != "2 map[send:2] []" || v.Connections[1].Sides[ini].Bytes != uint64(len(hello)) {
		t.Errorf("%s", report(t, "I-DATA", c.Bytes()))
	}
}

func TestAMarkerThatWasCutOffIsNotTakenOnTrust(t *testing.T) {
	var c synth.Capture
	conn := c.Connect(mpa.Format{Markers: true})
	conn.Message(ini, rdmap.OpSend, hello)
	// The Write has one marker too many, behind the snap length, and so ends later than it should.
	var stream []byte
	conn.Segment = gather(conn, &stream)
	conn.Message(ini, rdmap.OpWrite, synth.Pattern(600))
	conn.Write(ini, stream[:len(stream)-4])
	cut := &c.Frames[len(c.Frames)-1]
	cut.Data, stream = cut.Data[:100], make([]byte, 8)
	conn.Message(ini, rdmap.OpSend, hello)
	conn.Write(ini, stream)
	if v := check(t, c.Bytes()); gist(v) != "1 map[send:2 write:1] []" {
		t.Errorf("%s", report(t, "cut", c.Bytes()))
	}
}

// Each of these needs several defects at once, which random trials seldom bring together.
func TestRareDefectsMakeNoViolation(t *testing.T) {
	const uncut, differ = 1 << 16, "sessions that differ"
	for name, c := range map[string]struct {
		exchange string
		snap     int
		frames   []int
	}{
		"a field that looks like the only marker":     {"the same, with markers", 238, []int{7, 8, 9, 13, 17, 38}},
		"the ready-to-receive message is missing":     {"a ready-to-receive message", uncut, []int{3, 4, 9}},
		"a later session at the next DDP-SSN":         {differ, uncut, []int{5, 16}},
		"an earlier session at the next DDP-SSN":      {differ, uncut, []int{13, 27, 16}},
		"a message goes on in a later session":        {differ, uncut, []int{13, 15, 28}},
		"a straggler of the last session":             {differ, uncut, []int{3, 25, 16, 21, 22, 23, 15, 27, 28}},
		"a straggler that has waited":                 {differ, uncut, []int{1, 5, 10, 11, 13, 14, 15, 26, 23, 21, 22, 25, 16, 27, 28, 29, 34, 35, 36}},
		"the last session took a chunk of this one's": {differ, uncut, []int{1, 14, 27, 16, 21, 22, 23, 25, 26, 15, 28}},
	} {
		var clean synth.Capture
		innocents[c.exchange](&clean)
		var frames []synth.Frame
		for _, number := range c.frames {
			f := clean.Frames[number-1]
			frames = append(frames, synth.Frame{Data: f.Data[:min(len(f.Data), c.snap)], Length: f.Length})
		}
		if check(t, ethernet(frames)).Count(judge.Violation) > 0 {
			t.Errorf("%s", report(t, name, ethernet(frames)))
		}
	}
}
