package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/iwarp/iwarp/internal/dissect"
	"github.com/iwarp/iwarp/internal/explain"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/judge"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rdmap"
)

// answer is a connection's story in sentences.
type answer struct {
	Tone                   tone
	Ends, Outcome          string
	Start, Traffic, Ending string
	// Causes are the likely ones of its Terminate.
	Causes []string
	// Links lead to the rows that ended it.
	Links    []link
	Findings []*finding
}

func (r *row) where() string {
	if r.Frames[0] == r.Frames[1] {
		return fmt.Sprintf("frame %d", r.Frames[0])
	}
	return fmt.Sprintf("frames %d–%d", r.Frames[0], r.Frames[1])
}

// failure says in a few words why a connection failed, or gives "".
func failure(c *follow.Connection) string {
	initiator, responder := &c.Sides[follow.Initiator], &c.Sides[follow.Responder]
	switch m, first := c.Terminate, &c.Sides[c.FirstCloser]; {
	case c.Rejected():
		return "the responder refused the connection"
	case m != nil && m.Terminate != nil:
		return fmt.Sprintf("the %v ended the connection with an error: %s", m.From, dissect.CauseOf(m.Terminate))
	case m != nil:
		return fmt.Sprintf("the %v ended the connection with an error", m.From)
	case responder.Startup == nil && !responder.Blind && initiator.Segments+responder.Segments == 0:
		return "the responder did not answer"
	case first.Reset && !first.Closed:
		return fmt.Sprintf("the %v reset the connection", c.FirstCloser)
	}
	return ""
}

func failed(c *follow.Connection) bool { return failure(c) != "" }

func outcome(c *follow.Connection) string {
	if c.Sides[c.FirstCloser].Closed {
		return cmp.Or(failure(c), "the connection was closed, and neither end reported an error")
	}
	return cmp.Or(failure(c), "the connection is still open when the capture ends")
}

func toneOf(failed bool, findings []*judge.Finding) tone {
	switch {
	case failed:
		return bad
	case slices.ContainsFunc(findings, func(f *judge.Finding) bool { return f.Severity > judge.Note }):
		return mixed
	}
	return good
}

func (g *gathering) answer() answer {
	c := g.plan.Connection
	a := answer{
		Tone: toneOf(failed(c), g.plan.findings), Ends: strings.Replace(dissect.Ends(c), "->", "→", 1), Outcome: sentence(outcome(c)),
		Start: start(c), Traffic: traffic(g.plan.outline), Ending: sentence(dissect.Ending(c)), Causes: causes(c), Findings: g.listFindings(),
	}
	for _, at := range g.plan.terminate {
		if d := g.messages[at.message]; d != nil {
			a.Links = append(a.Links, g.link(fmt.Sprintf("Show the %v's %s", follow.Side(d.From), d.Name), d.row))
		}
	}
	if reply := slices.IndexFunc(g.Rows, func(r *row) bool { return r.Class == classStartup && r.From == int(follow.Responder) }); c.Rejected() && reply >= 0 {
		a.Links = append(a.Links, g.link("Show the refusal", g.Rows[reply]))
	}
	return a
}

func causes(c *follow.Connection) []string {
	if m := c.Terminate; m != nil && m.Terminate != nil && m.Terminate.Code.Defined() {
		return explain.Causes(m.Terminate)
	}
	return nil
}

// focus picks the row that says most: the ending, the gravest finding, or the first payload.
func (g *gathering) focus() int {
	links := g.Answer.Links
	if len(links) == 0 && g.Answer.Tone == mixed {
		links = g.Answer.Findings[0].Links
	}
	if len(links) > 0 {
		return links[0].Row
	}
	if first := slices.IndexFunc(g.Rows, func(r *row) bool { return r.Class != classStartup && r.Size > 0 }); first >= 0 {
		return g.Rows[first].At
	}
	return 1
}

func start(c *follow.Connection) string {
	terms := dissect.Negotiated(c)
	sentences := []string{"The two ends agreed on " + terms + "."}
	if seen, unknown := strings.CutPrefix(terms, "unknown"); unknown {
		sentences[0] = "The capture does not show what the two ends agreed on" + strings.Replace(seen, ",", ";", 1) + "."
	}
	if reply := c.Sides[follow.Responder].Startup; reply != nil && !reply.Reject && reply.MPA.Terms != nil {
		if t := reply.MPA.Terms; t.IRD != llp.Unnegotiated && t.ORD != llp.Unnegotiated {
			sentences = append(sentences, fmt.Sprintf("So the initiator may have %s in flight, and the responder %d.", count(t.IRD, "Read"), t.ORD))
		}
	}
	// Private data that is only bytes is for the ladder.
	for _, half := range c.Sides {
		if s := half.Startup; s != nil && dissect.Protocol(s) != nil {
			sentences = append(sentences, fmt.Sprintf("The %v sent private data %s.", s.From, dissect.PrivateData(s)))
		}
	}
	return strings.Join(sentences, " ")
}

func traffic(o *outline) string {
	var sentences []string
	for side, half := range o.Sides {
		var counts []string
		for op, n := range half.Messages {
			if name := rdmap.Opcode(op).String(); n > 0 {
				counts = append(counts, count(n, name))
			}
		}
		switch sent := fmt.Sprintf("The %v sent %s", follow.Side(side), list(counts)); {
		case o.payload[side] > 0 && len(counts) > 0:
			sentences = append(sentences, fmt.Sprintf("%s, carrying %s of data.", sent, count(o.payload[side], "byte")))
		case len(counts) > 0:
			sentences = append(sentences, sent+".")
		}
	}
	if o.early > 0 {
		sentences = append(sentences, fmt.Sprintf("Packets were lost or reordered on the way, which is no error: %s overtook an earlier one.", count(o.early, "segment")))
	}
	return cmp.Or(strings.Join(sentences, " "), "The capture has no whole message.")
}
