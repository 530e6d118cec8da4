package replay

import (
	"bytes"
	"context"
	"encoding/binary"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/synth"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
)

func writeAt(c *synth.TCP, offset uint64, data string) {
	c.Message(follow.Initiator, rdmap.OpWrite, []byte(data), func(_ int, h *ddp.Header) { h.Offset += offset })
}

func readAt(c *synth.TCP, offset uint64, data string) {
	request := rdmap.ReadRequest{SinkSTag: synth.STag, Size: uint32(len(data)), SourceSTag: synth.STag, SourceOffset: offset}
	c.Message(follow.Initiator, rdmap.OpReadRequest, request.Append(nil))
	c.Message(follow.Responder, rdmap.OpReadResponse, []byte(data))
}

func invalidate(c *synth.TCP) {
	c.Message(follow.Initiator, rdmap.OpSendInvalidate, nil, func(_ int, h *ddp.Header) { h.ULPWord = uint32(synth.STag) })
}

// prepared gives the understudy of a responder, once the same script has been rehearsed cleanly.
func prepared(t rapid.TB, talk func(*synth.TCP)) *understudy {
	var capture synth.Capture
	// A Read as the ready-to-receive message takes an MSN of the queue that probes use.
	request, reply := synth.Frames(mpa.Format{CRC: true})
	request.Terms.PeerToPeer, request.Terms.RTR = true, llp.RTRRead
	reply.Terms = request.Terms
	c := capture.TCP()
	c.Handshake()
	c.Start(request, reply)
	c.Read(follow.Initiator, nil)
	talk(c)
	c.Close(follow.Initiator)
	scripts, err := Load(bytes.NewReader(capture.Bytes()), 0)
	if err != nil {
		t.Fatal(err)
	}
	device, err := verbs.Open(verbs.DeviceOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer device.Close()
	if r, err := Rehearse(context.Background(), scripts[0], device, Options{Timeout: time.Minute}); err != nil || len(r.Differences) > 0 {
		t.Fatalf("result %+v; error %v", r, err)
	}
	u := newUnderstudy(scripts[0], follow.Responder, time.Minute)
	defer u.close()
	if err := u.prepare(device); err != nil {
		t.Fatal(err)
	}
	return u
}

func TestAnSTagHasOneRegionBetweenInvalidations(t *testing.T) {
	for name, c := range map[string]struct {
		regions int
		talk    func(*synth.TCP)
	}{
		"overlap":     {1, func(c *synth.TCP) { writeAt(c, 3, "abcdef"); writeAt(c, 5, "XY"); readAt(c, 3, "abXYef") }},
		"changed":     {1, func(c *synth.TCP) { writeAt(c, 0, "abc"); readAt(c, 0, "aBc"); readAt(c, 1, "xyz") }},
		"hole":        {1, func(c *synth.TCP) { writeAt(c, 5000, "a"); writeAt(c, 0, "b") }},
		"far apart":   {3, func(c *synth.TCP) { writeAt(c, 1<<63, "a"); writeAt(c, 0, "b"); readAt(c, 1<<30, "c"); invalidate(c) }},
		"invalidated": {2, func(c *synth.TCP) { writeAt(c, 9, "a"); invalidate(c); writeAt(c, 9, "b"); invalidate(c) }},
		"atomics": {1, func(c *synth.TCP) {
			writeAt(c, 3, "unaligned start")
			for i, original := range []uint64{5, 6, 40} {
				c.Message(follow.Initiator, rdmap.OpAtomicRequest, (&rdmap.AtomicRequest{Op: rdmap.FetchAdd, ID: uint32(i), STag: synth.STag, Offset: 8, Data: 1}).Append(nil))
				c.Message(follow.Responder, rdmap.OpAtomicResponse, (&rdmap.AtomicResponse{ID: uint32(i), Original: original}).Append(nil))
			}
			readAt(c, 8, string(binary.NativeEndian.AppendUint64(nil, 41)))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			if u := prepared(t, c.talk); len(u.regions) != c.regions {
				t.Errorf("%d regions, want %d", len(u.regions), c.regions)
			}
		})
	}
}

func TestARefusedUseGoesToTheInvalidatedRegion(t *testing.T) {
	u := prepared(t, func(c *synth.TCP) {
		writeAt(c, 0, "a")
		invalidate(c)
		writeAt(c, 7, "b")
		h := c.Header(follow.Initiator, rdmap.OpWrite)
		h.Offset = 7
		terminate := rdmap.Terminate{Code: rule.Code{Layer: 1, Type: 1}, DDPHeader: h.Append(nil)}
		c.Message(follow.Responder, rdmap.OpTerminate, terminate.Append(nil))
	})
	if first, last := u.targets[u.script.messages[0]], u.targets[u.script.culprit]; last != (place{first.stag, 7}) {
		t.Errorf("the first Write goes to %v, and the refused one to %v", first, last)
	}
}

func TestATerminateMayOvertakeTheAnswerToTheRTR(t *testing.T) {
	prepared(t, func(c *synth.TCP) {
		writeAt(c, 0, "a")
		h := c.Header(follow.Initiator, rdmap.OpWrite)
		terminate := rdmap.Terminate{Code: rule.Code{Layer: 1, Type: 1}, DDPHeader: h.Append(nil)}
		c.Message(follow.Responder, rdmap.OpTerminate, terminate.Append(nil))
	})
}

func TestHolesTakeOnlySpareMemory(t *testing.T) {
	spare := int64(150)
	if regions := divide([]*use{{span: span{0, 1}}, {span: span{101, 102}}, {span: span{202, 203}}}, &spare); len(regions) != 2 || spare != 50 {
		t.Errorf("%d regions, and %d bytes to spare", len(regions), spare)
	}
}

func TestAnyMixOfWritesAndReadsIsRehearsed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		prepared(t, func(c *synth.TCP) {
			for range rapid.IntRange(1, 12).Draw(t, "messages") {
				do := rapid.SampledFrom([]func(*synth.TCP, uint64, string){writeAt, readAt}).Draw(t, "operation")
				do(c, rapid.Uint64Range(0, 12).Draw(t, "offset"), rapid.StringMatching("[ab]{1,6}").Draw(t, "data"))
			}
		})
	})
}

// Our stack gives these checks nothing to find, so the test does the placing.
func TestWrongBytesInARegionAreFound(t *testing.T) {
	for memory, differences := range map[string]int{"aXc\xa5d": 0, "abc\xa5d": 1, "aXX\xa5d": 1, "aXc\x00d": 1} {
		r := prepared(t, func(c *synth.TCP) { writeAt(c, 0, "abc"); writeAt(c, 1, "X"); writeAt(c, 4, "d") }).regions[0]
		copy(r.mr.Bytes(), memory)
		var result Result
		if r.confirm(&result); len(result.Differences) != differences {
			t.Errorf("%q: %+v", memory, result.Differences)
		}
	}
}
