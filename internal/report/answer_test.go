package report

import (
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/iwarp/iwarp/internal/synth"
	"github.com/iwarp/iwarp/rdmap"
)

func TestAnswer(t *testing.T) {
	for name, want := range map[string]struct {
		tone    tone
		phrases []string
	}{
		"siw/rping.pcap": {good, []string{
			"was closed, and neither end reported an error.", "no violation of the RFCs.", "agreed on MPA revision 2, no CRC",
			"The initiator sent 3 Read Responses and 6 Sends, carrying 288 bytes of data.",
		}},
		"siw/no-receive.pcap":         {bad, []string{"The responder ended the connection with an error: no receive was posted, or it was too short.", "1 violation of", "needs credits"}},
		"siw/reject.pcap":             {bad, []string{"The responder refused the connection.", "no whole message"}},
		"siw/rping-loss-reorder.pcap": {good, []string{"Packets were lost or reordered"}},
		"siw/rping-snaplen128.pcap":   {good, []string{"The capture is incomplete"}},
		"siw/perftest-write-bw.pcap":  {mixed, []string{"Neither of the 2 connections failed."}},
		"siw/nvme.pcap.gz":            {good, []string{"private data of NVMe-oF", "11 Sends with Invalidate"}},
	} {
		t.Run(name, func(t *testing.T) {
			p := explained(t, corpus(t, name), defaultLimits)
			a := p.data.Connections[0].Answer
			said := strings.Join([]string{p.Headline, p.Judgement, a.Start, a.Traffic, a.Ending, strings.Join(a.Causes, " ")}, " ")
			for _, phrase := range want.phrases {
				if !strings.Contains(said, phrase) {
					t.Errorf("the answer lacks %q: %s", phrase, said)
				}
			}
			if p.tone != want.tone || len(p.LeftOut) > 0 {
				t.Errorf("the tone is %s, want %s; left out: %q", p.tone, want.tone, p.LeftOut)
			}
		})
	}
}

// Every capture of the corpus, each broken rule included, gives a page on which all links hold.
func TestCorpus(t *testing.T) {
	expectations, _ := filepath.Glob(corpusFolder + "/*/*.expected")
	if len(expectations) == 0 {
		t.Fatal("the corpus is missing")
	}
	for _, path := range expectations {
		name, _ := filepath.Rel(corpusFolder, strings.TrimSuffix(path, ".expected"))
		t.Run(name, func(t *testing.T) {
			p := explained(t, corpus(t, name), defaultLimits)
			if err := p.Write(io.Discard); err != nil {
				t.Fatal(err)
			}
			for _, c := range p.data.Connections {
				checkFindingsLink(t, c)
				for _, r := range c.Rows {
					checkWhole(t, r)
				}
			}
		})
	}
}

func checkFindingsLink(t *testing.T, c *connection) {
	t.Helper()
	for _, f := range c.Answer.Findings {
		if len(f.Links) == 0 && len(c.Rows) > 0 {
			t.Errorf("%s links to no message", f.Rule)
		}
		for _, l := range f.Links {
			if r := c.row(l.Row); r == nil || len(r.Findings) == 0 {
				t.Errorf("%s links to row %d, which does not show it", f.Rule, l.Row)
			}
		}
	}
}

func checkWhole(t *testing.T, r *row) {
	t.Helper()
	if about[r.Name]+about[r.Class] == "" || len(r.Parts) != r.Count || r.Follows < 0 {
		t.Errorf("row %d is not explained in full: %+v", r.At, r)
	}
	for _, p := range r.Parts {
		if end := p.Fields[len(p.Fields)-1][2]; len(p.Bytes) != p.Captured || end != p.Size {
			t.Errorf("row %d has %d of %d bytes, and fields up to %v of %d", r.At, len(p.Bytes), p.Captured, end, p.Size)
		}
	}
}

func TestOnlyTheOpeningMessageIsReadyToReceive(t *testing.T) {
	var at []int
	for _, r := range explained(t, corpus(t, "siw/rping-p2p.pcap"), defaultLimits).data.Connections[0].Rows {
		if strings.Contains(r.Aside, "ready-to-receive") {
			at = append(at, r.At)
		}
	}
	if len(at) != 1 || at[0] != 3 {
		t.Errorf("rows %v are called ready-to-receive, want row 3", at)
	}
}

func TestCutCaptureGetsAWarning(t *testing.T) {
	var c synth.Capture
	sends(&c.Connect(withCRC).Stream, 3)
	whole := c.Bytes()
	p := explained(t, whole[:len(whole)-5], defaultLimits)
	if len(p.findings) != 1 || p.findings[0].Rule != "capture/cut-short" || len(p.data.Connections[0].Rows) != 4 {
		t.Errorf("got findings %+v and %d rows", p.findings, len(p.data.Connections[0].Rows))
	}
}

func TestCount(t *testing.T) {
	for want, got := range map[string]string{
		"1 Send": count(1, "Send"), "999 bytes": count(999, "byte"), "1,234,567 Writes": count(1234567, "Write"),
		"2 Sends with Invalidate": count(2, rdmap.OpSendInvalidate.String()), "2 Immediate Data": count(2, rdmap.OpImmediate.String()),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
