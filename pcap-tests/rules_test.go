package pcaptests

import (
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gopacket/gopacket/layers"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/judge"
	"github.com/iwarp/iwarp/internal/synth"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/sctpadapt"
)

const (
	ini, res = follow.Initiator, follow.Responder
	whole    = synth.Unordered | synth.Beginning | synth.Ending
)

var (
	withCRC = mpa.Format{CRC: true}
	hello   = []byte("hello")
	long    = synth.Pattern(24)
)

// A generator makes a capture in which one side breaks one rule.
type generator struct {
	side follow.Side
	make func(*synth.Capture)
}

func bare(side follow.Side, script func(*synth.TCP)) generator {
	return generator{side, func(c *synth.Capture) { t := c.TCP(); t.Handshake(); script(t) }}
}

func framed(format mpa.Format, side follow.Side, script func(*synth.TCP)) generator {
	return generator{side, func(c *synth.Capture) { script(c.Connect(format)) }}
}

func connected(side follow.Side, script func(*synth.TCP)) generator {
	return framed(withCRC, side, script)
}

// started changes the start-up frames, and then sends any messages.
func started(side follow.Side, edit func(request, reply *mpa.Frame), ops ...rdmap.Opcode) generator {
	return bare(side, func(t *synth.TCP) {
		request, reply := synth.Frames(withCRC)
		edit(&request, &reply)
		t.Start(request, reply)
		for _, op := range ops {
			t.Message(ini, op, hello)
		}
	})
}

func peerToPeer(side follow.Side, offer, answer llp.RTR, ops ...rdmap.Opcode) generator {
	return started(side, func(request, reply *mpa.Frame) {
		request.Terms.PeerToPeer, request.Terms.RTR, reply.Terms.PeerToPeer, reply.Terms.RTR = true, offer, true, answer
	}, ops...)
}

var goodRequest, goodReply = synth.Frames(withCRC)

func patched(b []byte, at int, with ...byte) []byte {
	copy(b[at:], with)
	return b
}

func request(at int, with ...byte) generator {
	return bare(ini, func(t *synth.TCP) { t.Write(ini, patched(synth.Encode(goodRequest), at, with...)) })
}

// edited sends a message in segments of 8 bytes, and changes their headers.
func edited(op rdmap.Opcode, payload []byte, edit func(int, *ddp.Header)) generator {
	return connected(ini, func(t *synth.TCP) { t.MaxPayload = 8; t.Message(ini, op, payload, edit) })
}

func sent(op rdmap.Opcode, payload []byte) generator {
	return connected(ini, func(t *synth.TCP) { t.Message(ini, op, payload) })
}

// fpdu sends a Send of five bytes, and changes its FPDU.
func fpdu(format mpa.Format, at int, with ...byte) generator {
	return framed(format, ini, func(t *synth.TCP) { t.Write(ini, patched(sendFPDU(t), at, with...)) })
}

func sendFPDU(t *synth.TCP) []byte {
	h := t.Header(ini, rdmap.OpSend)
	return t.Encoders[ini].Append(nil, h.Append(nil), hello)
}

func atomic(edit func(*rdmap.AtomicRequest)) []byte {
	r := rdmap.AtomicRequest{Op: rdmap.FetchAdd, ID: 1, STag: synth.STag, Data: 1, CompareMask: math.MaxUint64}
	edit(&r)
	return r.Append(nil)
}

var fetchAdd = atomic(func(*rdmap.AtomicRequest) {})

func association(script func(*synth.SCTP)) generator {
	return generator{ini, func(c *synth.Capture) { script(c.SCTP()) }}
}

func session(script func(*synth.SCTP)) generator {
	return association(func(s *synth.SCTP) { s.Handshake(); s.Start(); script(s) })
}

var sendSegment = append((&ddp.Header{Last: true, Version: 1, ULP: rdmap.OpSend.Control(), MSN: 1}).Append([]byte{0, 1}), hello...)

var generators = map[string]generator{
	rule.StartupKey.ID: bare(res, func(t *synth.TCP) {
		t.Write(ini, synth.Encode(goodRequest))
		t.Write(res, []byte("HTTP/1.1 400 Bad Request\r\n"))
	}),
	rule.StartupRevision.ID:   request(17, 3),
	rule.StartupReserved.ID:   request(16, 0x51),
	rule.PrivateDataLength.ID: request(18, 2, 1),
	rule.EnhancedData.ID:      request(18, 0, 2),
	rule.EnhancedRevision.ID:  request(17, 1),
	rule.StartupRoles.ID:      started(res, func(_, reply *mpa.Frame) { reply.Kind = mpa.Request }),
	rule.WaitForRequest.ID:    bare(res, func(t *synth.TCP) { t.Write(res, synth.Encode(goodReply)) }),
	rule.WaitForReply.ID: bare(ini, func(t *synth.TCP) {
		t.Write(ini, synth.Encode(goodRequest))
		t.Encoders[ini].CRC = true
		t.Message(ini, rdmap.OpSend, hello)
		t.Write(res, synth.Encode(goodReply))
	}),
	rule.AfterReject.ID:       started(ini, func(_, reply *mpa.Frame) { reply.Reject = true }, rdmap.OpSend),
	rule.EnhancedInKind.ID:    started(res, func(_, reply *mpa.Frame) { reply.Terms = nil }),
	rule.ResponderORD.ID:      started(res, func(_, reply *mpa.Frame) { reply.Terms.ORD = 5 }),
	rule.UnnegotiatedDepth.ID: started(res, func(request, _ *mpa.Frame) { request.Terms.ORD = llp.Unnegotiated }),
	rule.ConnectionModel.ID: started(res, func(request, _ *mpa.Frame) {
		request.Terms.PeerToPeer, request.Terms.RTR = true, llp.RTRWrite
	}),
	rule.RTRFlags.ID:      peerToPeer(res, llp.RTRWrite, 0),
	rule.RTRFirst.ID:      peerToPeer(ini, llp.RTRWrite, llp.RTRWrite, rdmap.OpSend),
	rule.NoMatchingRTR.ID: peerToPeer(ini, llp.RTRSend, llp.RTRRead, rdmap.OpSend),

	rule.InitiatorFirst.ID: connected(res, func(t *synth.TCP) { t.Message(res, rdmap.OpSend, hello) }),
	rule.CRC.ID:            fpdu(withCRC, 20, 'j'),
	rule.Padding.ID:        fpdu(mpa.Format{}, 26, 0xaa),
	rule.MarkerReserved.ID: fpdu(mpa.Format{Markers: true}, 0, 0x80),
	rule.MarkerPointer.ID:  fpdu(mpa.Format{Markers: true}, 3, 8),
	rule.DDPReserved.ID:    fpdu(mpa.Format{}, 2, 0x45),
	rule.MarkersAsAsked.ID: framed(mpa.Format{Markers: true}, ini, func(t *synth.TCP) {
		t.Encoders[ini].Markers = false
		t.Message(ini, rdmap.OpSend, hello)
	}),
	rule.ClosedMidway.ID:  connected(ini, func(t *synth.TCP) { t.Write(ini, sendFPDU(t)[:22]); t.Close(ini) }),
	rule.MULPDU.ID:        connected(ini, func(t *synth.TCP) { t.MaxPayload = 2000; t.Message(ini, rdmap.OpSend, make([]byte, 2000)) }),
	rule.ULPDULength.ID:   connected(ini, func(t *synth.TCP) { t.MaxPayload = 65000; t.Message(ini, rdmap.OpSend, make([]byte, 65000)) }),
	rule.SegmentHeader.ID: connected(ini, func(t *synth.TCP) { t.Segment(ini, sendSegment[2:12]) }),

	rule.TaggedVersion.ID:     edited(rdmap.OpWrite, hello, func(_ int, h *ddp.Header) { h.Version = 2 }),
	rule.UntaggedVersion.ID:   edited(rdmap.OpSend, hello, func(_ int, h *ddp.Header) { h.Version = 0 }),
	rule.STagConstant.ID:      edited(rdmap.OpWrite, long, func(i int, h *ddp.Header) { h.STag += ddp.STag(i) }),
	rule.ULPConstant.ID:       edited(rdmap.OpSend, long, func(i int, h *ddp.Header) { h.ULP += uint8(i / 2 * 2) }),
	rule.TaggedOffsets.ID:     edited(rdmap.OpWrite, long, func(_ int, h *ddp.Header) { h.Offset *= 2 }),
	rule.UntaggedOffsets.ID:   edited(rdmap.OpSend, long, func(_ int, h *ddp.Header) { h.Offset += 4 }),
	rule.IncreasingOffsets.ID: edited(rdmap.OpWrite, long, func(_ int, h *ddp.Header) { h.Offset = 16 - h.Offset }),
	rule.OffsetWrap.ID:        edited(rdmap.OpWrite, hello, func(_ int, h *ddp.Header) { h.Offset = math.MaxUint64 - 1 }),
	rule.MessageLength.ID:     edited(rdmap.OpSend, hello, func(_ int, h *ddp.Header) { h.Offset = math.MaxUint32 }),
	rule.QueueNumber.ID:       edited(rdmap.OpSend, hello, func(_ int, h *ddp.Header) { h.Queue = 4 }),
	rule.MSNSequence.ID:       edited(rdmap.OpSend, hello, func(_ int, h *ddp.Header) { h.MSN = 0 }),
	rule.Version.ID:           edited(rdmap.OpSend, hello, func(_ int, h *ddp.Header) { h.ULP ^= 0xc0 }),
	rule.RDMAPReserved.ID:     edited(rdmap.OpSend, hello, func(_ int, h *ddp.Header) { h.ULP |= 0x10 }),
	rule.Opcode.ID:            edited(rdmap.OpSend, hello, func(_ int, h *ddp.Header) { h.ULP |= 0x0f }),
	rule.OpcodeQueue.ID:       edited(rdmap.OpSend, hello, func(_ int, h *ddp.Header) { h.Queue = 1 }),
	rule.UnusedSTag.ID:        edited(rdmap.OpSend, hello, func(_ int, h *ddp.Header) { h.ULPWord = 7 }),
	rule.EmptyMessage.ID: connected(ini, func(t *synth.TCP) {
		t.Message(ini, rdmap.OpWrite, nil, notLast)
		t.Message(ini, rdmap.OpWrite, nil)
	}),
	rule.MessageOrder.ID: connected(ini, func(t *synth.TCP) {
		t.Message(ini, rdmap.OpSend, hello, notLast)
		t.Message(ini, rdmap.OpSend, hello)
	}),
	rule.FinishMessage.ID: connected(ini, func(t *synth.TCP) { t.Message(ini, rdmap.OpSend, hello, notLast); t.Close(ini) }),

	rule.ReadRequestHeader.ID: sent(rdmap.OpReadRequest, long),
	rule.SourceWrap.ID:        sent(rdmap.OpReadRequest, (&rdmap.ReadRequest{Size: 8, SourceSTag: 1, SourceOffset: math.MaxUint64}).Append(nil)),
	rule.ReadResponseRange.ID: connected(res, func(t *synth.TCP) { t.Ask(ini, 6); t.Message(res, rdmap.OpReadResponse, hello) }),
	rule.ReadAnswered.ID:      connected(res, func(t *synth.TCP) { t.Ask(ini, 5); t.Close(res) }),
	rule.ReadDepth.ID: connected(ini, func(t *synth.TCP) {
		for range 5 {
			t.Ask(ini, 5)
		}
	}),
	rule.InvalidatedSTag.ID: connected(ini, func(t *synth.TCP) {
		t.Message(ini, rdmap.OpSendInvalidate, hello, func(_ int, h *ddp.Header) { h.ULPWord = uint32(synth.STag) })
		t.Message(ini, rdmap.OpWrite, hello)
	}),
	rule.TerminateHeader.ID:   sent(rdmap.OpTerminate, []byte{0x12, 2, 0xc0, 0}),
	rule.TerminateLayout.ID:   sent(rdmap.OpTerminate, []byte{0x02, 6, 0, 0}),
	rule.TerminateCode.ID:     sent(rdmap.OpTerminate, []byte{0x55, 9, 0, 0}),
	rule.TerminateReserved.ID: sent(rdmap.OpTerminate, []byte{0, 0, 0, 1}),
	rule.TerminateEncloses.ID: sent(rdmap.OpTerminate, []byte{0x12, 2, 0, 0}),
	rule.AfterTerminate.ID: connected(ini, func(t *synth.TCP) {
		t.Message(ini, rdmap.OpTerminate, make([]byte, 4))
		t.Message(ini, rdmap.OpSend, hello)
	}),
	rule.GracefulTerminate.ID: connected(ini, func(t *synth.TCP) {
		t.Message(ini, rdmap.OpTerminate, make([]byte, 4))
		t.Packet(ini, layers.TCP{RST: true}, nil)
	}),

	rule.ImmediateSize.ID:       sent(rdmap.OpImmediate, hello),
	rule.AtomicRequestHeader.ID: sent(rdmap.OpAtomicRequest, long),
	rule.AtomicOpcode.ID:        sent(rdmap.OpAtomicRequest, atomic(func(r *rdmap.AtomicRequest) { r.Op = 1 })),
	rule.AtomicUnused.ID:        sent(rdmap.OpAtomicRequest, atomic(func(r *rdmap.AtomicRequest) { r.Compare = 1 })),
	rule.AtomicAlignment.ID:     sent(rdmap.OpAtomicRequest, atomic(func(r *rdmap.AtomicRequest) { r.Offset = 4 })),
	rule.AtomicResponse.ID: connected(res, func(t *synth.TCP) {
		t.Message(ini, rdmap.OpAtomicRequest, fetchAdd)
		t.Message(res, rdmap.OpAtomicResponse, (&rdmap.AtomicResponse{ID: 2}).Append(nil))
	}),

	rule.AdaptationIndication.ID: association(func(s *synth.SCTP) { s.Indication = 2; s.Handshake(); s.Start() }),
	rule.StreamCounts.ID:         association(func(s *synth.SCTP) { s.Streams[1] = 9; s.Handshake(); s.Start() }),
	rule.ControlPrivateData.ID:   association(func(s *synth.SCTP) { s.Handshake(); s.Control(ini, sctpadapt.Initiate, make([]byte, 513)) }),
	rule.EnhancedControl.ID:      association(func(s *synth.SCTP) { s.Handshake(); s.Data(ini, 17, whole, []byte{0, 0, 0, 5}) }),
	rule.InitiateFirst.ID:        hasty(func(s *synth.SCTP) { s.Message(ini, rdmap.OpSend, hello) }),
	rule.ControlOrder.ID:         hasty(func(s *synth.SCTP) { s.Control(ini, sctpadapt.Terminate, nil) }),
	rule.ChunkProtocol.ID:        session(func(s *synth.SCTP) { s.Data(ini, 0, whole, hello) }),
	rule.ChunkHeader.ID:          session(func(s *synth.SCTP) { s.Data(ini, 16, whole, []byte{0}) }),
	rule.ControlFunction.ID:      session(func(s *synth.SCTP) { s.Control(ini, 9, nil) }),
	rule.TerminatePrivateData.ID: session(func(s *synth.SCTP) { s.Control(ini, sctpadapt.Terminate, hello) }),
	rule.SessionSequence.ID:      session(func(s *synth.SCTP) { s.SSN[ini]++; s.Message(ini, rdmap.OpSend, hello) }),
	rule.SessionEnd.ID:           session(func(s *synth.SCTP) { s.Shutdown(ini) }),
	rule.SSNRange.ID:             session(func(s *synth.SCTP) { s.SSN[ini] = 40000; s.Message(ini, rdmap.OpSend, hello) }),
	rule.ChunkUnordered.ID:       session(func(s *synth.SCTP) { s.Data(ini, 16, whole&^synth.Unordered, sendSegment) }),
	rule.ChunkFragmentation.ID: session(func(s *synth.SCTP) {
		s.Data(ini, 16, whole&^synth.Ending, sendSegment[:8])
		s.Data(ini, 16, whole&^synth.Beginning, sendSegment[8:])
	}),
	rule.StreamReuse.ID: session(func(s *synth.SCTP) {
		s.Silent = true
		s.Control(ini, sctpadapt.Terminate, nil)
		s.Start()
	}),

	"peer/chelsio-rtr-choice": peerToPeer(res, llp.RTRAny, llp.RTRWrite|llp.RTRRead),
	"peer/chelsio-stag-zero":  edited(rdmap.OpWrite, nil, func(_ int, h *ddp.Header) { h.STag = 0 }),
	"peer/long-private-data":  started(ini, func(request, _ *mpa.Frame) { request.PrivateData = make([]byte, 252) }),
	"peer/intel-split-frame":  bare(ini, func(t *synth.TCP) { t.PacketSize = 10; t.Write(ini, synth.Encode(goodRequest)) }),
	"peer/siw-empty-response": connected(res, func(t *synth.TCP) {
		t.Ask(ini, 0)
		t.Message(res, rdmap.OpReadResponse, nil, func(_ int, h *ddp.Header) { h.STag = 1 })
	}),
}

func notLast(_ int, h *ddp.Header) { h.Last = false }

// hasty goes on before the Initiate is acknowledged.
func hasty(next func(*synth.SCTP)) generator {
	return association(func(s *synth.SCTP) {
		s.Handshake()
		s.Silent = true
		s.Control(ini, sctpadapt.Initiate, nil)
		s.Silent = false
		next(s)
	})
}

func TestEachRuleHasACaptureThatBreaksOnlyIt(t *testing.T) {
	for _, r := range judge.Rules() {
		if r.Severity == judge.Note || strings.HasPrefix(r.ID, "capture/") {
			continue
		}
		t.Run(r.ID, func(t *testing.T) {
			g, ok := generators[r.ID]
			if !ok {
				t.Fatal("it has no generator; add one, or list it as invisible in package judge")
			}
			var c synth.Capture
			g.make(&c)
			file, name := c.Bytes(), filepath.Join("rules", strings.ReplaceAll(r.ID, "/", "-")+".pcap")
			found := slices.DeleteFunc(check(t, file).Findings, func(f *judge.Finding) bool { return f.Severity == judge.Note })
			if len(found) != 1 || found[0].Rule != r.ID || found[0].Severity != r.Severity || found[0].Side != g.side {
				t.Fatalf("want one %v by the %v, got:\n%s", r.Severity, g.side, report(t, name, file))
			}
			golden(t, name, file)
		})
	}
	names, _ := filepath.Glob("rules/*.pcap")
	if len(names) != len(generators) {
		t.Errorf("rules/ has %d captures for %d generators", len(names), len(generators))
	}
}
