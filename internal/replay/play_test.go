package replay_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/internal/replay"
	"github.com/iwarp/iwarp/internal/synth"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

const (
	initiator = follow.Initiator
	responder = follow.Responder
)

// scripted makes the script of a connection that the initiator closes.
func scripted(t *testing.T, talk func(c *synth.TCP)) *replay.Script {
	var capture synth.Capture
	c := capture.Connect(mpa.Format{CRC: true})
	talk(c)
	c.Close(initiator)
	return load(t, capture.Bytes())
}

func plainReply() mpa.Frame {
	_, reply := synth.Frames(mpa.Format{CRC: true})
	return reply
}

func TestADifferentAnswerIsCaught(t *testing.T) {
	data := synth.Pattern(3000)
	script := scripted(t, func(c *synth.TCP) {
		c.Message(initiator, rdmap.OpSend, []byte("question"))
		c.Message(responder, rdmap.OpWrite, data)
	})
	good := peer.Write(synth.STag, 0, data)
	for _, c := range []struct {
		words, field string
		answer       []peer.Segment
	}{
		{"other fields", "STag", []peer.Segment{peer.Write(7, 0, data)}},
		{"other fields", "Tagged offset (TO)", []peer.Segment{peer.Write(synth.STag, 1, data)}},
		{"other fields", "DDP version", []peer.Segment{good.With(func(s *peer.Segment) { s.Version = 2 })}},
		{"2999 bytes in place of 3000", "Payload", []peer.Segment{peer.Write(synth.STag, 0, data[:2999])}},
		{"another payload", "From byte 2999", []peer.Segment{peer.Write(synth.STag, 0, append(data[:2999:2999], ^data[2999]))}},
		{"a 3000-byte Send in place of its Write", "Opcode", []peer.Segment{peer.Untagged(rdmap.OpSend, 1, data)}},
		{"no further message", "Opcode", []peer.Segment{good, good}},
		{"Terminate 1/2/2", "Error code", []peer.Segment{peer.Untagged(rdmap.OpTerminate, 1, (&rdmap.Terminate{Code: rule.NoBuffer.Code}).Append(nil))}},
	} {
		t.Run(c.words+","+c.field, func(t *testing.T) {
			differs(t, against(t, script, replay.Options{}, plainReply(), func(p *peer.Peer) { _ = p.Post(c.answer...) }), c.words, c.field)
		})
	}
	t.Run("segments and empty Writes do not matter", func(t *testing.T) {
		answer := append([]peer.Segment{peer.Write(1, 0, nil)}, good.Split(7)...)
		clean(t, against(t, script, replay.Options{}, plainReply(), func(p *peer.Peer) { _ = p.Post(answer...) }), 1, 1)
	})
	t.Run("payloads can be ignored", func(t *testing.T) {
		zeros := peer.Write(synth.STag, 0, make([]byte, len(data)))
		clean(t, against(t, script, replay.Options{IgnorePayload: true}, plainReply(), func(p *peer.Peer) { _ = p.Post(zeros) }), 1, 1)
	})
	t.Run("reset", func(t *testing.T) {
		differs(t, against(t, script, replay.Options{}, plainReply(), func(p *peer.Peer) { next(p); _ = p.Link.Close(true) }), "a reset", "")
	})
	t.Run("silence", func(t *testing.T) {
		differs(t, against(t, script, replay.Options{Timeout: time.Second}, plainReply(), func(*peer.Peer) {}), "the capture", "")
	})
	t.Run("start-up", func(t *testing.T) {
		rejection, talkative := plainReply(), plainReply()
		rejection.Reject, talkative.PrivateData = true, []byte("hello")
		differs(t, against(t, script, replay.Options{}, rejection, func(*peer.Peer) {}), "rejects", "Reject (R)")
		differs(t, against(t, script, replay.Options{}, talkative, func(p *peer.Peer) { _ = p.Post(good) }), "private data", "Private data")
	})
}

func TestATerminateIsComparedByWhatItMeans(t *testing.T) {
	script := fromSiw(t, "no-receive.pcap")
	reply := script.Conn.Sides[responder].Startup.MPA
	refuse := func(code rule.Code) *replay.Result {
		return against(t, script, replay.Options{}, reply, func(p *peer.Peer) { next(p); _ = p.Post(p.Terminate(code)) })
	}
	clean(t, refuse(rule.NoBuffer.Code), 1, 1)
	differs(t, refuse(rule.MessageTooLong.Code), "in place of 1/2/2", "Error code")
}

func TestTheEndIsCompared(t *testing.T) {
	var capture synth.Capture
	c := capture.Connect(mpa.Format{CRC: true})
	c.Message(initiator, rdmap.OpSend, []byte("last words"))
	answer := func(s peer.Segment) func(*peer.Peer) { return func(p *peer.Peer) { next(p); _ = p.Post(s) } }
	open := load(t, capture.Bytes())
	clean(t, against(t, open, replay.Options{}, plainReply(), answer(peer.Untagged(rdmap.OpSend, 1, nil))), 1, 0)
	differs(t, against(t, open, replay.Options{}, plainReply(), answer(peer.Untagged(rdmap.OpTerminate, 1, make([]byte, 4)))), "Terminate 0/0/0", "")

	c.Close(responder)
	closed := load(t, capture.Bytes())
	clean(t, against(t, closed, replay.Options{}, plainReply(), func(p *peer.Peer) { next(p); _ = p.Link.CloseWrite() }), 1, 0)
	differs(t, against(t, closed, replay.Options{Timeout: time.Second}, plainReply(), func(*peer.Peer) {}), "the capture", "")
}

// layout is how an application advertises a buffer.
type layout struct {
	order       binary.AppendByteOrder
	before, gap []byte
	stagFirst   bool
}

func (l layout) encode(stag ddp.STag, offset uint64) []byte {
	first, second := l.order.AppendUint64(nil, offset), l.order.AppendUint32(nil, uint32(stag))
	if l.stagFirst {
		first, second = second, first
	}
	return slices.Concat(l.before, first, l.gap, second, []byte("end"))
}

func TestAdvertisedBuffersAreLearnedInAnyLayout(t *testing.T) {
	// An address has no zero byte here: beside other zeros, one would leave its place in doubt.
	address := rapid.OneOf(rapid.Just(uint64(0)), rapid.Map(rapid.Uint32(), func(n uint32) uint64 { return 0x1122_3344_0101_0101 | uint64(n) }))
	rapid.Check(t, func(r *rapid.T) {
		filler := rapid.SliceOfN(rapid.SampledFrom([]byte{0, 0, 0xfe}), 0, 12)
		l := layout{
			rapid.SampledFrom([]binary.AppendByteOrder{binary.BigEndian, binary.LittleEndian}).Draw(r, "order"),
			filler.Draw(r, "before"), filler.Draw(r, "gap"), rapid.Bool().Draw(r, "STag first"),
		}
		const then, now = 0xa1b2c3d4, 0x0badcafe
		start, liveStart, into := address.Draw(r, "captured"), address.Draw(r, "live"), rapid.Uint64Range(0, 5000).Draw(r, "into")
		script := scripted(t, func(c *synth.TCP) {
			c.Message(initiator, rdmap.OpSend, []byte("where?"))
			c.Message(responder, rdmap.OpSend, l.encode(then, start))
			c.Message(initiator, rdmap.OpWrite, []byte("data"), func(_ int, h *ddp.Header) { h.STag, h.Offset = then, start+into })
			c.Message(initiator, rdmap.OpSendInvalidate, l.encode(then, start), func(_ int, h *ddp.Header) { h.ULPWord = then })
		})
		var write, send peer.Message
		result := against(t, script, replay.Options{}, plainReply(), func(p *peer.Peer) {
			next(p)
			_ = p.Post(p.Send(l.encode(now, liveStart)))
			write, send = next(p), next(p)
		})
		if len(result.Differences) > 0 || write.STag != now || write.Offset != liveStart+into {
			r.Fatalf("the Write went to %v at %#x; %+v", write.STag, write.Offset, result)
		}
		if send.ULPWord != now || !bytes.Equal(send.Payload, l.encode(now, liveStart)) {
			r.Fatalf("the Send invalidates %#x, and repeats %x", send.ULPWord, send.Payload)
		}
	})
}

func TestPrivateDataAdvertisesToo(t *testing.T) {
	script := fromSiw(t, "read-denied.pcap")
	reply := script.Conn.Sides[responder].Startup.MPA
	reply.PrivateData = slices.Concat(layout{order: binary.LittleEndian}.encode(0x77665544, 0x1000)[:12], reply.PrivateData[12:])
	var read rdmap.ReadRequest
	result := against(t, script, replay.Options{}, reply, func(p *peer.Peer) {
		m := next(p)
		read, _ = m.ReadRequest()
		_ = p.Post(p.Terminate(rule.Code{Type: 1, Number: 2}))
	})
	if clean(t, result, 1, 1); read.SourceSTag != 0x77665544 || read.SourceOffset != 0x1000 {
		t.Errorf("the request is %+v", read)
	}
}

func TestResponsesFollowTheLiveRequests(t *testing.T) {
	script := scripted(t, func(c *synth.TCP) {
		c.Message(initiator, rdmap.OpSend, []byte("go"))
		c.Ask(responder, 4)
		c.Message(responder, rdmap.OpAtomicRequest, (&rdmap.AtomicRequest{ID: 1, STag: 9, Data: 5}).Append(nil))
		c.Message(initiator, rdmap.OpReadResponse, []byte("data"))
		c.Message(initiator, rdmap.OpAtomicResponse, (&rdmap.AtomicResponse{ID: 1, Original: 42}).Append(nil))
	})
	var read peer.Message
	var atomic rdmap.AtomicResponse
	// This responder asks again only when it has its answer, which in the capture came later.
	result := against(t, script, replay.Options{}, plainReply(), func(p *peer.Peer) {
		next(p)
		_ = p.Post(p.Read(rdmap.ReadRequest{SinkSTag: 77, SinkOffset: 88, Size: 4, SourceSTag: synth.STag}))
		read = next(p)
		_ = p.Post(p.Untagged(rdmap.OpAtomicRequest, (&rdmap.AtomicRequest{ID: 600, STag: 9, Data: 5}).Append(nil)))
		atomic.Parse(next(p).Payload)
	})
	if clean(t, result, 3, 2); read.STag != 77 || read.Offset != 88 || atomic != (rdmap.AtomicResponse{ID: 600, Original: 42}) {
		t.Errorf("the responses are %+v and %+v", read.Header, atomic)
	}
}

func TestRequestsKeepToALowerReadDepth(t *testing.T) {
	script := scripted(t, func(c *synth.TCP) {
		c.Ask(initiator, 1)
		c.Ask(initiator, 1)
		c.Message(responder, rdmap.OpReadResponse, []byte("a"))
		c.Message(responder, rdmap.OpReadResponse, []byte("b"))
	})
	reply := plainReply()
	reply.Terms.IRD = 1
	var order []bool
	options := replay.Options{Step: func(s replay.Step) { order = append(order, s.Sent) }}
	clean(t, against(t, script, options, reply, func(p *peer.Peer) {
		for _, b := range []byte("ab") {
			next(p)
			_ = p.Post(peer.Tagged(rdmap.OpReadResponse, synth.STag, 0, []byte{b}))
		}
	}), 2, 2)
	if !slices.Equal(order, []bool{true, false, true, false}) {
		t.Errorf("sent or not, the steps were %v", order)
	}
}

func TestAnInterruptEndsTheWait(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	wire := dial(t, listen(t, "tcp").Addr().String())
	go cancel()
	if _, err := replay.Play(ctx, fromSiw(t, "rping.pcap"), wire, replay.Options{Timeout: time.Hour}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
