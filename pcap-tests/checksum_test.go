package pcaptests

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/iwarp/iwarp/internal/judge"
	"github.com/iwarp/iwarp/internal/synth"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/sctpadapt"
)

// The offsets of TCP's checksum and data in a generated frame.
const atTCPChecksum, atTCPData = atTransport + 16, atTransport + 20

func corrupted(f synth.Frame, at int) synth.Frame {
	f.Data = bytes.Clone(f.Data)
	f.Data[at] ^= 1 << (at % 8)
	return f
}

func shortExchange(s *synth.Stream) {
	s.Message(ini, rdmap.OpSend, hello)
	s.Read(res, hello)
	s.Message(ini, rdmap.OpSend, hello)
}

func shortExchanges() map[string][]synth.Frame {
	var plain, guarded, sctp synth.Capture
	for c, format := range map[*synth.Capture]mpa.Format{&plain: {}, &guarded: {CRC: true, Markers: true}} {
		conn := c.Connect(format)
		shortExchange(&conn.Stream)
		conn.Close(ini)
	}
	s := sctp.SCTP()
	s.Bundle = true
	s.Handshake()
	s.Start()
	shortExchange(&s.Stream)
	s.Control(ini, sctpadapt.Terminate, nil)
	return map[string][]synth.Frame{"no CRC": plain.Frames, "CRC": guarded.Frames, "SCTP": sctp.Frames}
}

func TestACorruptedPacketIsNoViolation(t *testing.T) {
	t.Parallel()
	for name, frames := range shortExchanges() {
		want := gist(check(t, ethernet(frames)))
		for i := 2; i < len(frames); i++ {
			// Other ports would make it a packet of another connection.
			for at := atTransport + 4; at < atTransport+len(transportOf(frames[i].Data)); at++ {
				bad := corrupted(frames[i], at)
				resent := ethernet(slices.Insert(slices.Clone(frames), i, bad))
				if v := check(t, resent); gist(v) != want || len(v.Findings) > 0 {
					t.Fatalf("frame %d, byte %d, and then sent again:\n%s", i+1, at, report(t, name, resent))
				}
				only := ethernet(slices.Replace(slices.Clone(frames), i, i+1, bad))
				if check(t, only).Count(judge.Violation) > 0 {
					t.Fatalf("frame %d, byte %d:\n%s", i+1, at, report(t, name, only))
				}
			}
		}
	}
}

func TestACorruptedINITIsNoViolation(t *testing.T) {
	frames := shortExchanges()["SCTP"]
	for at := atTransport + 4; at < len(frames[0].Data); at++ {
		file := ethernet(slices.Replace(slices.Clone(frames), 0, 1, corrupted(frames[0], at)))
		if v := check(t, file); gist(v) != gist(check(t, ethernet(frames))) {
			t.Fatalf("byte %d:\n%s", at, report(t, "INIT", file))
		}
	}
}

func TestTheOnlyCopyIsUsedButProvesNothing(t *testing.T) {
	frames := shortExchanges()["CRC"]
	frames[4] = corrupted(frames[4], atTCPData+26)
	v := check(t, ethernet(frames))
	if counts(v)["send"] != 2 || !slices.Equal(found(v, judge.Warning), []string{rule.CRC.ID}) || !slices.Equal(found(v, judge.Note), []string{"capture/checksum"}) {
		t.Errorf("%s", report(t, "damaged", ethernet(frames)))
	}
}

// Linux's netem finishes the checksum of just those packets on loopback that it then corrupts.
func TestCorruptionShowsAmongUnfinishedChecksums(t *testing.T) {
	frames := framesOf(t, "siw/rping-crc-large.pcap")
	at := slices.IndexFunc(frames, func(f synth.Frame) bool { return f.Length > 1000 })
	bad := corrupted(frames[at], 500)
	if v := check(t, ethernet(slices.Insert(slices.Clone(frames), at, bad))); !slices.Equal(found(v, judge.Violation), []string{rule.CRC.ID}) {
		t.Errorf("with its checksum unfinished, got %s", gist(v))
	}
	if v := check(t, ethernet(slices.Insert(frames, at, corrupted(bad, atTCPChecksum)))); len(v.Findings) > 0 {
		t.Errorf("with its checksum wrong, got %s", gist(v))
	}
}

func TestChecksumsThatMeanNothingHideNothing(t *testing.T) {
	const wrongMSN = "1 map[read-request:1 read-response:1 send:3] [rfc5041/4.3/msn-sequence]"
	for name, c := range map[string]struct {
		format mpa.Format
		junk   func(index, payload int) bool
	}{
		"in every packet":       {mpa.Format{}, func(int, int) bool { return true }},
		"in all with data":      {mpa.Format{}, func(_, payload int) bool { return payload > 0 }},
		"in those over the MSS": {mpa.Format{}, func(_, payload int) bool { return payload > synth.MSS }},
		"in one with good CRCs": {withCRC, func(index, _ int) bool { return index == 4 }},
	} {
		var capture synth.Capture
		conn := capture.Connect(c.format)
		shortExchange(&conn.Stream)
		conn.Header(ini, rdmap.OpSend)
		var merged []byte
		conn.PacketSize, conn.Segment = 1<<15, gather(conn, &merged)
		conn.Message(ini, rdmap.OpSend, synth.Pattern(5000))
		conn.Write(ini, merged)
		conn.Close(ini)
		for i, f := range capture.Frames {
			if segment := transportOf(f.Data); c.junk(i, len(segment)-int(segment[12]>>4)*4) {
				binary.BigEndian.PutUint16(f.Data[atTCPChecksum:], 0xdead)
			}
		}
		if gist(check(t, capture.Bytes())) != wrongMSN {
			t.Errorf("%s", report(t, name, capture.Bytes()))
		}
	}
}
