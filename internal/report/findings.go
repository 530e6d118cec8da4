package report

import (
	"cmp"
	"slices"
	"strings"

	"github.com/iwarp/iwarp/internal/judge"
	"github.com/iwarp/iwarp/internal/text"
)

// maxLinks is how many of its messages a finding links to.
const maxLinks = 10

// finding is one as the answer lists it.
type finding struct {
	remark
	Section, Where string
	Count          int
	Links          []link
}

// link leads to a row.
type link struct {
	Text            string
	Connection, Row int
}

// isEnding reports whether a finding only says how the connection ended, as the answer does.
func isEnding(f *judge.Finding) bool { return strings.HasPrefix(f.Rule, "connection/") }

func remarkOf(f *judge.Finding) remark {
	return remark{f.Severity.String(), f.Rule, sentence(text.Safe(f.Observed)), f.Expected()}
}

func newFinding(f *judge.Finding) *finding {
	return &finding{remark: remarkOf(f), Section: f.Section, Where: f.Where(), Count: f.Count}
}

// attach puts a finding beside a row, unless that has one of the rule already.
func (g *gathering) attach(f *judge.Finding, r *row) bool {
	if slices.ContainsFunc(r.Findings, func(other remark) bool { return other.Rule == f.Rule }) {
		return false
	}
	if r.Findings = append(r.Findings, remarkOf(f)); len(g.links[keyOf(f)]) < maxLinks {
		g.links[keyOf(f)] = append(g.links[keyOf(f)], r)
	}
	return true
}

// rowOf finds the row of a finding that names no message: a note on the capture that says the
// same, or the first row of its side that takes in its frame, or the nearest.
func (g *gathering) rowOf(f *judge.Finding) *row {
	distance := func(r *row) int {
		if r.Class == classCapture && r.Frames[0] == f.Frame && r.Summary == text.Safe(f.Observed) {
			return -1
		}
		frames := 2 * max(r.Frames[0]-f.Frame, f.Frame-r.Frames[1], 0)
		if r.From != int(f.Side) {
			frames++
		}
		return frames
	}
	return slices.MinFunc(g.Rows, func(a, b *row) int { return cmp.Compare(distance(a), distance(b)) })
}

// listFindings gives a connection's findings, the gravest first.
func (g *gathering) listFindings() (list []*finding) {
	gravestFirst := func(a, b *judge.Finding) int { return cmp.Compare(b.Severity, a.Severity) }
	for _, f := range slices.SortedStableFunc(slices.Values(g.plan.findings), gravestFirst) {
		if isEnding(f) {
			continue
		}
		if f.Message == 0 && len(g.Rows) > 0 && g.plan.keeps(g.plan.outline.findings[keyOf(f)].row, 0) {
			g.attach(f, g.rowOf(f))
		}
		listed := newFinding(f)
		for _, r := range g.links[keyOf(f)] {
			listed.Links = append(listed.Links, g.link(r.Name+", "+r.where(), r))
		}
		list = append(list, listed)
	}
	return list
}

func (g *gathering) link(text string, r *row) link { return link{text, g.Number, r.At} }
