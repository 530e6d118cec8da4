// Package transcript prints what package follow finds, a line for each message, as it happens.
//
//	p := transcript.New(os.Stdout, transcript.Options{})
//	err := p.Follower().Read(file) // or feed p.Follower().Stream(...)
package transcript

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/iwarp/iwarp/internal/dissect"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/judge"
	"github.com/iwarp/iwarp/sctpadapt"
)

// Options chooses the detail below each line.
type Options struct {
	// Fields lists every field, and Bytes shows every byte beside the field that it belongs to.
	Fields, Bytes bool
	// JSON prints an object for each line, with commas between them, in place of text.
	JSON bool
}

// Printer prints one capture, or any number of live streams.
type Printer struct {
	out      io.Writer
	options  Options
	follower *follow.Follower
	// held has the findings about messages that have not been printed yet.
	held    map[int][]*judge.Finding
	printed int
	entries int
}

// New makes a printer. Violations and warnings appear under the lines that they concern. Any
// further observers are called after it.
func New(out io.Writer, options Options, observers ...follow.Observer) *Printer {
	p := &Printer{out: out, options: options, held: map[int][]*judge.Finding{}}
	own := follow.Observer{Open: p.open, Startup: p.startup, Message: p.message, Notice: p.notice, Close: p.close}
	observers = append([]follow.Observer{own, judge.New(judge.Options{Each: p.finding}).Observer()}, observers...)
	p.follower = follow.New(follow.Options{Keep: options.Fields || options.Bytes}, observers...)
	return p
}

// Follower is what takes the input.
func (p *Printer) Follower() *follow.Follower { return p.follower }

func (p *Printer) open(c *follow.Connection) {
	p.print(&entry{Type: "connection", Connection: c.Number, Summary: dissect.Ends(c)})
}

func (p *Printer) close(c *follow.Connection) {
	p.print(&entry{Type: "end", Connection: c.Number, Summary: dissect.Ending(c)})
}

func (p *Printer) entry(kind string, c *follow.Connection, from follow.Side, frame int, at time.Time) *entry {
	e := &entry{Type: kind, Connection: c.Number, From: from.String(), Frame: frame}
	if !at.IsZero() {
		e.Seconds = at.Sub(p.follower.Start()).Seconds()
	}
	return e
}

func (p *Printer) startup(s *follow.Startup) {
	e := p.entry("startup", s.Conn, s.From, s.Frame, s.Time)
	e.Name, e.Summary = s.Name(), dissect.StartupSummary(s)
	if p.options.Fields || p.options.Bytes {
		e.Parts = []part{p.part(&s.Origin, dissect.Startup(s))}
	}
	p.print(e)
}

func (p *Printer) message(m *follow.Message) {
	e := p.entry("message", m.Conn, m.From, m.Frame, m.Time)
	e.Name, e.Kind, e.Size, e.Summary = m.Op.String(), m.Op.Kind(), &m.Size, dissect.MessageSummary(m)
	for _, s := range m.Segments {
		e.Parts = append(e.Parts, p.part(&s.Origin, dissect.Segment(s)))
	}
	p.print(e)
	p.printed = m.Number
	for _, f := range p.held[m.Number] {
		p.finding(f)
	}
	delete(p.held, m.Number)
}

func (p *Printer) notice(n follow.Notice) {
	e := p.entry("note", n.Conn, n.From, n.Frame, n.Time)
	switch n.Kind {
	case follow.Breach: // comes as a finding
		return
	case follow.Closed, follow.Reset:
		if n.Text == sctpadapt.Terminate.String() { // has had its line
			return
		}
		e.Type, e.Name = "close", n.Text
	default:
		e.Name, e.Summary = "(capture)", n.Text
	}
	p.print(e)
}

func (p *Printer) finding(f *judge.Finding) {
	switch held := p.held[f.Message]; {
	case f.Severity == judge.Note:
	case f.Message == 0 || f.Message == p.printed || f.Conn.Over:
		p.print(&entry{
			Type: f.Severity.String(), Connection: f.Conn.Number, From: f.Side.String(), Frame: f.Frame,
			Name: f.Rule, Summary: f.Observed,
		})
	case !slices.ContainsFunc(held, func(other *judge.Finding) bool { return other.Rule == f.Rule }):
		p.held[f.Message] = append(held, f)
	}
}

func (p *Printer) print(e *entry) {
	if p.entries++; p.options.JSON {
		p.printJSON(e)
		return
	}
	switch e.Type {
	case "connection", "end":
		fmt.Fprintf(p.out, "Connection %d: %s\n", e.Connection, e.Summary)
	case judge.Violation.String(), judge.Warning.String():
		fmt.Fprintf(p.out, "%6s ! %s %s: %s\n", "", e.Type, e.Name, e.Summary)
	default:
		arrow, separator := "->", ": "
		if e.From == follow.Responder.String() {
			arrow = "<-"
		}
		if e.Summary == "" {
			separator = ""
		}
		fmt.Fprintf(p.out, "%6d %11.6f  #%d %s %s%s%s\n", e.Frame, e.Seconds, e.Connection, arrow, e.Name, separator, e.Summary)
		p.printParts(e.Parts)
	}
}
