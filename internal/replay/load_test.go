package replay_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/gopacket/gopacket/layers"

	"github.com/iwarp/iwarp/internal/capture"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/replay"
	"github.com/iwarp/iwarp/internal/synth"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
)

func TestADefectiveCaptureIsRefusedWithItsCause(t *testing.T) {
	var c synth.Capture
	conn := c.Connect(mpa.Format{CRC: true})
	first := len(c.Frames)
	for range 4 {
		conn.Message(initiator, rdmap.OpSend, synth.Pattern(200))
		conn.Message(responder, rdmap.OpSend, synth.Pattern(200))
	}
	conn.Close(initiator)
	snapped := slices.Clone(c.Frames)
	snapped[first].Data = snapped[first].Data[:128]
	for cause, frames := range map[string][]synth.Frame{
		"begins after its start-up": c.Frames[first:],
		"are missing before frame":  slices.Delete(slices.Clone(c.Frames), first+2, first+3),
		"snap length":               snapped,
	} {
		err := must(replay.Load(bytes.NewReader(synth.File(layers.LinkTypeEthernet, frames)), 0))[0].Err
		if !errors.Is(err, replay.ErrUnplayable) || !strings.Contains(err.Error(), cause) {
			t.Errorf("want %q, got %v", cause, err)
		}
	}
}

func TestAWrongChecksumIsRefusedUnlessACRCBearsThePacketOut(t *testing.T) {
	const checksumAt = 14 + 20 + 16
	for _, crc := range []bool{false, true} {
		var c synth.Capture
		conn := c.Connect(mpa.Format{CRC: crc})
		conn.Message(initiator, rdmap.OpSend, synth.Pattern(200))
		c.Frames[len(c.Frames)-1].Data[checksumAt] ^= 1
		conn.Message(responder, rdmap.OpSend, synth.Pattern(200))
		conn.Close(initiator)
		err := must(replay.Load(bytes.NewReader(c.Bytes()), 0))[0].Err
		if crc != (err == nil) || !crc && !strings.Contains(err.Error(), "wrong checksum") {
			t.Errorf("with CRCs %t: %v", crc, err)
		}
	}
}

func TestAHugeReadAllocatesNothing(t *testing.T) {
	script := scripted(t, func(c *synth.TCP) { c.Ask(initiator, 1<<31-1) })
	for side := range follow.Side(2) {
		if _, err := replay.Rehearse(t.Context(), script, openDevice(t), replay.Options{Side: side, Timeout: patience}); !errors.Is(err, capture.ErrLimit) {
			t.Errorf("as the %v: %v", side, err)
		}
	}
}

// Each Terminate is one that our stack gives only if the rehearsal has spoilt the buffer as implied.
func TestARehearsalRebuildsWhatATerminateImplies(t *testing.T) {
	for code, op := range map[rule.Code]rdmap.Opcode{
		{Layer: 1, Type: 1, Number: 0}: rdmap.OpWrite, {Layer: 1, Type: 1, Number: 1}: rdmap.OpWrite, {Layer: 1, Type: 1, Number: 2}: rdmap.OpWrite,
		{Type: 1, Number: 0}: rdmap.OpReadRequest, {Type: 1, Number: 1}: rdmap.OpReadRequest, {Type: 1, Number: 2}: rdmap.OpReadRequest,
		{Type: 1, Number: 3}: rdmap.OpReadRequest, {Layer: 1, Type: 2, Number: 2}: rdmap.OpSend, {Layer: 1, Type: 2, Number: 5}: rdmap.OpSend,
		{Type: 1, Number: 9}: rdmap.OpSendInvalidate, {}: rdmap.OpSend,
	} {
		script := scripted(t, func(c *synth.TCP) {
			c.Message(initiator, rdmap.OpSend, []byte("first"))
			terminate, h := rdmap.Terminate{Code: code}, c.Header(initiator, op)
			if op.Invalidates() {
				h.ULPWord = uint32(synth.STag)
			}
			c.Segment(initiator, (&rdmap.ReadRequest{SinkSTag: 1, Size: 8, SourceSTag: synth.STag}).Append(h.Append(nil)))
			if code != (rule.Code{}) {
				terminate.DDPHeader = h.Append(nil)
			}
			c.Message(responder, rdmap.OpTerminate, terminate.Append(nil))
		})
		t.Run(code.String(), func(t *testing.T) {
			clean(t, must(replay.Rehearse(t.Context(), script, openDevice(t), replay.Options{Timeout: patience})), 2, 1)
			clean(t, must(replay.Rehearse(t.Context(), script, openDevice(t), replay.Options{Side: responder, Timeout: patience})), 1, 2)
		})
	}
}

func TestAWrongCRCKeepsItsPlaceInARehearsal(t *testing.T) {
	script := scripted(t, func(c *synth.TCP) {
		c.Message(initiator, rdmap.OpSend, []byte("first"))
		h := c.Header(initiator, rdmap.OpSend)
		fpdu := c.Encoders[initiator].Append(nil, h.Append(nil), []byte("second"))
		fpdu[len(fpdu)-1] ^= 1
		c.Write(initiator, fpdu)
		c.Message(responder, rdmap.OpTerminate, (&rdmap.Terminate{Code: rule.CRC.Code}).Append(nil))
	})
	clean(t, must(replay.Rehearse(t.Context(), script, openDevice(t), replay.Options{Timeout: patience})), 2, 1)
}

func BenchmarkRehearse(b *testing.B) {
	for name, size := range map[string]int{"64B": 64, "64KiB": 64 << 10} {
		var file bytes.Buffer
		if err := synth.Bulk(&file, 16<<20, size); err != nil {
			b.Fatal(err)
		}
		b.Run(name, func(b *testing.B) {
			device := must(verbs.Open(verbs.DeviceOptions{}))
			defer device.Close()
			b.SetBytes(int64(file.Len()))
			for b.Loop() {
				script := must(replay.Load(bytes.NewReader(file.Bytes()), 0))[0]
				if r := must(replay.Rehearse(b.Context(), script, device, replay.Options{Timeout: patience})); len(r.Differences) > 0 {
					b.Fatal(r.Differences)
				}
			}
		})
	}
}
