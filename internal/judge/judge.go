// Package judge holds what package follow finds against the RFCs.
//
// [Check] does a whole file. To judge while doing something else with the messages, make a
// [Judge] and put its observer among a follower's.
//
// A defect of the capture is never a violation: a rule is applied only where the capture has all
// that it depends on.
package judge

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/iwarp/iwarp/internal/capture"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/rule"
)

// Options tunes a [Judge].
type Options struct {
	// Ignore has the IDs of the rules not to report; see [Select].
	Ignore map[string]bool
	// Each, if set, gets every finding as it is made, before repeats are folded.
	Each func(*Finding)
}

// Verdict is what a capture comes to.
type Verdict struct {
	// Connections are in the order of their numbers, and Findings in that of their frames.
	Connections []*follow.Connection
	Findings    []*Finding
}

// Count counts the folded findings of a severity.
func (v *Verdict) Count(severity Severity) (n int) {
	for _, f := range v.Findings {
		if f.Severity == severity {
			n++
		}
	}
	return n
}

// Judge judges the connections of one capture.
type Judge struct {
	options Options
	verdict Verdict
	// open has the state of each connection by its number, or nil once that has closed.
	open []*connection
}

// New makes a judge.
func New(options Options) *Judge { return &Judge{options: options, open: []*connection{nil}} }

// Check judges a capture file. One that is cut short gets a warning, not an error.
func Check(input io.Reader, options Options) (*Verdict, error) {
	j := New(options)
	return j.Conclude(follow.New(follow.Options{ReadAhead: true}, j.Observer()).Read(input))
}

// Observer is what a follower has to call. A judge serves one follower.
func (j *Judge) Observer() follow.Observer {
	return follow.Observer{
		Open: func(c *follow.Connection) {
			j.open, j.verdict.Connections = append(j.open, newConnection(j, c)), append(j.verdict.Connections, c)
		},
		Startup: func(s *follow.Startup) { j.open[s.Conn.Number].startup(s) },
		Segment: func(s *follow.Segment) { j.open[s.Conn.Number].segment(s) },
		Message: func(m *follow.Message) { j.open[m.Conn.Number].message(m) },
		Notice:  func(n follow.Notice) { j.open[n.Conn.Number].notice(n) },
		Close: func(c *follow.Connection) {
			j.open[c.Number].close()
			j.open[c.Number] = nil
		},
	}
}

// Conclude gives the verdict once the follower has finished, given the error of its Read.
func (j *Judge) Conclude(readErr error) (*Verdict, error) {
	cut, isCut := errors.AsType[*capture.CutError](readErr)
	if readErr != nil && !isCut {
		return nil, readErr
	}
	if isCut && !j.options.Ignore[cutShort.ID] {
		f := &Finding{Rule: cutShort.ID, Severity: cutShort.Severity, Frame: cut.Frame, Observed: cut.Error() + "; all before that was read"}
		j.add(f, nil)
	}
	slices.SortStableFunc(j.verdict.Findings, func(a, b *Finding) int { return cmp.Compare(a.Frame, b.Frame) })
	return &j.verdict, nil
}

// add records a finding, unless it only repeats the one given.
func (j *Judge) add(f, repeated *Finding) {
	f.repeat(f.Frame)
	if j.options.Each != nil {
		j.options.Each(new(*f))
	}
	if repeated == nil {
		j.verdict.Findings = append(j.verdict.Findings, f)
	}
}

// site is what is being judged.
type site struct {
	side           follow.Side
	frame, message int
	// assumed tells that its bytes may be no FPDU at all.
	assumed bool
}

type foldKey struct {
	rule     string
	side     follow.Side
	severity Severity
}

// report makes a finding at the current site. Its text is formatted only if someone will see it.
func (c *connection) report(r Rule, format string, args ...any) {
	if c.judge.options.Ignore[r.ID] {
		return
	}
	if c.at.assumed {
		r.Severity, format = Note, format+"; but that an FPDU starts here is only assumed"
	}
	if frame := max(c.Sides[0].Damaged, c.Sides[1].Damaged); frame > 0 && r.Severity == Violation {
		r.Severity = Warning
		format += "; but frame " + strconv.Itoa(frame) + " has a wrong checksum, so the capture may not show what was sent"
	}
	key := foldKey{r.ID, c.at.side, r.Severity}
	repeated := c.findings[key]
	if repeated != nil {
		if repeated.repeat(c.at.frame); c.judge.options.Each == nil {
			return
		}
	}
	f := &Finding{
		Rule: r.ID, Section: r.Section, Severity: r.Severity, Conn: c.Connection,
		Side: c.at.side, Frame: c.at.frame, Message: c.at.message, Observed: fmt.Sprintf(format, args...),
	}
	if c.judge.add(f, repeated); repeated == nil {
		c.findings[key] = f
	}
}

// subject opens a sentence about the side at the current site.
func (c *connection) subject() string { return "the " + c.at.side.String() + " " }

// broke reports a breach of the catalogue. The text goes on from "the initiator".
func (c *connection) broke(r *rule.Rule, format string, args ...any) {
	c.report(catalogue[r], c.subject()+format, args...)
}

// seems is broke for a breach that has the innocent explanation doubt, if that is not empty.
func (c *connection) seems(r *rule.Rule, doubt, format string, args ...any) {
	judged := catalogue[r]
	if doubt != "" {
		judged.Severity, format = min(judged.Severity, Warning), format+"; but "+doubt
	}
	c.report(judged, c.subject()+format, args...)
}

// codecError reports what one of the stack's codecs has said about its "peer".
func (c *connection) codecError(err error) {
	if broken, ok := errors.AsType[*rule.Error](err); ok {
		c.report(catalogue[broken.Rule], "the %v%s", c.at.side, strings.TrimPrefix(broken.Detail, "peer"))
	}
}
