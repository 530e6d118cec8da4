package report

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/synth"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

func TestSummaryKeepsWhatMatters(t *testing.T) {
	p := explained(t, longStory(), small)
	c := p.data.Connections[0]
	const finding, cause, terminate, last = 302, 702, 903, 1005
	for _, at := range []int{1, 2, 3, finding - 2, finding, finding + 2, cause - 2, cause, cause + 2, terminate - 2, terminate + 2, last} {
		if c.row(at) == nil {
			t.Errorf("row %d is left out", at)
		}
	}
	if r := c.row(terminate); r == nil || r.Follows != cause || c.Focus != terminate {
		t.Errorf("the Terminate is %+v, and the focus on row %d", r, c.Focus)
	}
	if links := c.Answer.Findings[0].Links; len(links) != 1 || links[0].Row != finding {
		t.Errorf("the finding links to %v", links)
	}
	if len(c.Rows) != small.rows || len(p.LeftOut) != 1 || !strings.HasPrefix(p.LeftOut[0], "945 messages of 1,001.") {
		t.Errorf("%d rows are kept, and the page says %q", len(c.Rows), p.LeftOut)
	}
	if queue := c.Regions[0]; queue.Segments != 1000 || queue.Bytes != 4000 {
		t.Errorf("the picture has %d segments and %d bytes, want all", queue.Segments, queue.Bytes)
	}
}

func TestBothSidesTerminatesAreKept(t *testing.T) {
	var c synth.Capture
	conn := c.Connect(withCRC)
	sends(&conn.Stream, 100)
	refuse(&conn.Stream, 1)
	sends(&conn.Stream, 100)
	conn.Message(initiator, rdmap.OpTerminate, (&rdmap.Terminate{Code: rule.CRC.Code}).Append(nil))
	for range 100 {
		conn.Message(responder, rdmap.OpSend, nil)
	}
	if got := explained(t, c.Bytes(), small).data.Connections[0]; got.row(103) == nil || got.row(204) == nil {
		t.Errorf("a Terminate is left out: %v", got.Answer.Links)
	}
}

func TestTroubledConnectionsComeFirst(t *testing.T) {
	var c synth.Capture
	for number := 1; number <= 10; number++ {
		conn := c.Connect(withCRC)
		switch sends(&conn.Stream, 1); number {
		case 7:
			badSend(&conn.Stream)
		case 9:
			refuse(&conn.Stream, 1)
		}
	}
	p := explained(t, c.Bytes(), small)
	var shown []int
	for _, conn := range p.data.Connections {
		shown = append(shown, conn.Number)
	}
	if !slices.Equal(shown, []int{9, 7, 1, 2}) || p.Headline != "1 of the 10 connections failed." || !strings.HasPrefix(p.LeftOut[0], "6 connections.") {
		t.Errorf("connections %v are shown under %q, with %q", shown, p.Headline, p.LeftOut)
	}
}

func TestLongMessageKeepsItsEndsAndItsFault(t *testing.T) {
	var c synth.Capture
	c.Connect(withCRC).Message(initiator, rdmap.OpWrite, synth.Pattern(100*1400), func(i int, h *ddp.Header) {
		if i == 49 {
			h.STag++
		}
	})
	p := explained(t, c.Bytes(), small)
	parts := p.data.Connections[0].row(3).Parts
	faulty := slices.IndexFunc(parts, func(p *part) bool { return p.Faulty })
	if len(parts) > 25 || parts[0].Index != 1 || parts[len(parts)-1].Index != 100 || faulty < 0 || parts[faulty].Index != 50 {
		t.Errorf("%d segments are kept, of which that at %d is at fault", len(parts), faulty)
	}
	if !slices.Equal(p.LeftOut, []string{"The later bytes of 1 long message."}) {
		t.Errorf("the page says %q", p.LeftOut)
	}
}

// Whatever the traffic, the rows stay within the limit, and those kept and skipped add up.
func TestEveryRowIsAccountedFor(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var (
			c     synth.Capture
			conns []*synth.TCP
		)
		for range rapid.IntRange(1, small.connections).Draw(t, "connections") {
			conns = append(conns, c.Connect(withCRC))
		}
		messages := make([]int, len(conns))
		for range rapid.IntRange(0, 12).Draw(t, "bursts") {
			i, n := rapid.IntRange(0, len(conns)-1).Draw(t, "connection"), rapid.IntRange(0, 30).Draw(t, "sends")
			sends(&conns[i].Stream, n)
			if messages[i] += n + 2; rapid.Bool().Draw(t, "fault") {
				badSend(&conns[i].Stream)
				messages[i]++
			}
			conns[i].Read(initiator, []byte("data"))
		}
		p, rows, all := explained(t, c.Bytes(), small), 0, 0
		for _, conn := range p.data.Connections {
			at := 0
			for _, r := range conn.Rows {
				if at += r.Skipped.Messages + r.Skipped.Others + 1; r.At != at {
					t.Fatalf("row %d stands at %d", r.At, at)
				}
			}
			if want := messages[conn.Number-1] + 2; at != want {
				t.Fatalf("the ladder ends at %d of %d", at, want)
			}
			if findings := conn.Answer.Findings; len(findings) > 0 && len(findings[0].Links) == 0 {
				t.Fatal("a finding has lost its message")
			}
			rows, all = rows+len(conn.Rows), all+at
		}
		if rows > small.rows || all <= small.rows && rows < all || (rows < all) != (len(p.LeftOut) > 0) {
			t.Fatalf("%d of %d rows are kept, and the page says %q", rows, all, p.LeftOut)
		}
	})
}

func bulk(tb testing.TB, size int64, messageSize int) []byte {
	tb.Helper()
	var capture bytes.Buffer
	if err := synth.Bulk(&capture, size, messageSize); err != nil {
		tb.Fatal(err)
	}
	return capture.Bytes()
}

func TestPageDoesNotGrowWithTheCapture(t *testing.T) {
	for messageSize, size := range map[int]int64{64: 128 << 10, 20_000: 1 << 20} {
		var short, long bytes.Buffer
		_ = explained(t, bulk(t, size, messageSize), small).Write(&short)
		_ = explained(t, bulk(t, 4*size, messageSize), small).Write(&long)
		if short.Len() == 0 || long.Len() > short.Len()*5/4 {
			t.Errorf("with messages of %d bytes the page grew from %d bytes to %d", messageSize, short.Len(), long.Len())
		}
	}
}

func BenchmarkReport(b *testing.B) {
	for _, messageSize := range []int{64, 64 << 10} {
		b.Run(fmt.Sprint(messageSize), func(b *testing.B) {
			capture := bulk(b, 160<<20, messageSize) // a million messages of 64 bytes
			b.SetBytes(int64(len(capture)))
			b.ReportAllocs()
			for b.Loop() {
				if err := explained(b, capture, defaultLimits).Write(io.Discard); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
