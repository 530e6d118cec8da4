package report

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/synth"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

const (
	corpusFolder = "../../pcap-tests"

	initiator, responder = follow.Initiator, follow.Responder
)

var withCRC = mpa.Format{CRC: true}

// small lets a capture of a few hundred messages stand for a huge one.
var small = limits{connections: 4, rows: 60, neighbours: 2, detail: 64 << 10, regions: 8, strips: 64}

func corpus(tb testing.TB, name string) []byte {
	tb.Helper()
	capture, err := os.ReadFile(filepath.Join(corpusFolder, name))
	if err != nil {
		tb.Fatal(err)
	}
	return capture
}

type fataler interface{ Fatal(...any) }

func explained(t fataler, capture []byte, limits limits) *Page {
	p, err := read("test.pcap", Bytes(capture), limits)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func sends(s *synth.Stream, n int) {
	for range n {
		s.Message(initiator, rdmap.OpSend, []byte("ping"))
	}
}

// badSend breaks rfc5040/4.1/invalidate-stag-zero.
func badSend(s *synth.Stream) {
	s.Message(initiator, rdmap.OpSend, []byte("oops"), func(_ int, h *ddp.Header) { h.ULPWord = 1 })
}

// refuse has the responder answer the Send of an MSN with a Terminate.
func refuse(s *synth.Stream, msn uint32) {
	h := ddp.Header{Last: true, Version: ddp.Version, ULP: rdmap.OpSend.Control(), MSN: msn}
	t := rdmap.Terminate{Code: rule.NoBuffer.Code, DDPHeader: h.Append(nil)}
	s.Message(responder, rdmap.OpTerminate, t.Append(nil))
}

// longStory has 1000 Sends from row 3 on. The 300th breaks a rule, and the 700th draws the
// Terminate, in row 903, behind which the last 100 are still on their way.
func longStory() []byte {
	var c synth.Capture
	conn := c.Connect(withCRC)
	sends(&conn.Stream, 299)
	badSend(&conn.Stream)
	sends(&conn.Stream, 600)
	refuse(&conn.Stream, 700)
	sends(&conn.Stream, 100)
	conn.Close(responder)
	return c.Bytes()
}

func (c *connection) row(at int) *row {
	for _, r := range c.Rows {
		if r.At == at {
			return r
		}
	}
	return nil
}
