package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/iwarp/iwarp/internal/judge"
	"github.com/iwarp/iwarp/internal/text"
)

// page puts together what has been collected.
func (c *collector) page(name string) *Page {
	verdict := c.survey.verdict
	p := &Page{Name: text.Safe(name), Judgement: judgement(verdict), data: data{Kinds: c.details.kinds, About: about}}
	for _, g := range c.shown {
		g.Regions, g.Unpictured, g.Plots = g.placement.finish(), g.placement.unpictured, g.plotter.finish()
		g.Answer = g.answer()
		g.Focus = g.focus()
		p.data.Connections = append(p.data.Connections, &g.connection)
	}
	for _, f := range verdict.Findings {
		if f.Conn == nil {
			p.findings = append(p.findings, newFinding(f))
		}
	}
	failures := 0
	for _, conn := range verdict.Connections {
		if failed(conn) {
			failures++
		}
	}
	switch total := len(verdict.Connections); {
	case total == 1:
		p.Headline = p.data.Connections[0].Answer.Outcome
	case failures == 0 && total == 2:
		p.Headline = "Neither of the 2 connections failed."
	case failures == 0:
		p.Headline = fmt.Sprintf("None of the %s failed.", count(total, "connection"))
	default:
		p.Headline = fmt.Sprintf("%d of the %s failed.", failures, count(total, "connection"))
	}
	p.tone, p.LeftOut = toneOf(failures > 0, verdict.Findings), c.leftOut()
	return p
}

func judgement(v *judge.Verdict) string {
	violations, warnings := v.Count(judge.Violation), v.Count(judge.Warning)
	s := "The capture shows no violation of the RFCs"
	if violations > 0 {
		s = "The capture shows " + count(violations, "violation") + " of the RFCs"
	}
	if warnings > 0 {
		s += ", and has " + count(warnings, "warning")
	}
	if slices.ContainsFunc(v.Findings, func(f *judge.Finding) bool { return strings.HasPrefix(f.Rule, "capture/") }) {
		s += ". The capture is incomplete, and what it lacks could not be judged"
	}
	return s + "."
}

func (c *collector) leftOut() (sentences []string) {
	say := func(n int, format string, args ...any) {
		if n > 0 {
			sentences = append(sentences, fmt.Sprintf(format, args...))
		}
	}
	var messages, kept, others, unpictured int
	for _, o := range c.survey.outlines {
		messages += o.messages
	}
	for _, g := range c.shown {
		kept, unpictured = kept+len(g.messages), unpictured+g.Unpictured
		others += g.plan.rows - g.plan.messages - (len(g.Rows) - len(g.messages))
	}
	connections := len(c.survey.outlines) - len(c.shown)
	say(connections, "%s. Those in trouble were kept first.", count(connections, "connection"))
	say(messages-kept, "%s of %s. The ladder keeps each connection's start and end, and each finding and Terminate with its neighbours; "+
		"the counts, findings, pictures and plots of a connection cover all its messages.", count(messages-kept, "message"), thousands(messages))
	say(others, "%s on the capture or the start-up.", count(others, "note"))
	say(c.details.abridged, "The later bytes of %s.", count(c.details.abridged, "long message"))
	say(unpictured, "The placement of %s, which went to more regions than there is room to draw.", count(unpictured, "segment"))
	return sentences
}
