package report

import (
	"io"
	"slices"
	"time"

	"github.com/iwarp/iwarp/internal/capture"
	"github.com/iwarp/iwarp/internal/dissect"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/judge"
	"github.com/iwarp/iwarp/internal/text"
	"github.com/iwarp/iwarp/sctpadapt"
)

// collector is the second reading, which keeps what the plans say.
type collector struct {
	survey *survey
	// shown is in the order of the page. byNumber has nil for a connection that is left out.
	shown, byNumber []*gathering
	details         details
	// faulty tells that the judge has found fault with the segment at hand.
	faulty bool
}

// gathering is a connection that is being collected.
type gathering struct {
	connection
	plan *plan
	// at counts its rows so far.
	at       int
	messages map[int]*draft
	// links has the first few rows of each finding.
	links     map[findingKey][]*row
	placement placement
	plotter   plotter
}

func newCollector(s *survey, limits limits) *collector {
	plans := makePlans(s, limits)
	c := &collector{survey: s, byNumber: make([]*gathering, len(s.outlines)+1), details: newDetails(plans, limits.detail)}
	for _, p := range plans {
		g := &gathering{
			plan: p, messages: map[int]*draft{}, links: map[findingKey][]*row{}, plotter: newPlotter(p.outline, s.start),
			placement: newPlacement(p.outline, limits.regions/len(plans), limits.strips/len(plans)),
		}
		g.Number, g.SCTP, g.Blind, g.Rows = p.Number, p.Transport != capture.TCP, p.Blind(), []*row{}
		g.Ends = [2]string{p.Sides[0].Address.String(), p.Sides[1].Address.String()}
		c.shown, c.byNumber[p.Number] = append(c.shown, g), g
	}
	return c
}

func (c *collector) read(input io.Reader) error {
	j := judge.New(judge.Options{Each: c.finding})
	observers := []follow.Observer{
		{Startup: c.startup, Segment: c.beginSegment, Message: c.message, Notice: c.notice},
		{Segment: c.endSegment},
	}
	// The judge comes between, when the message has its row but its segment may yet be kept.
	if len(c.survey.verdict.Findings) > 0 {
		observers = slices.Insert(observers, 1, j.Observer())
	}
	f := follow.New(follow.Options{ReadAhead: true}, observers...)
	if _, err := j.Conclude(f.Read(io.LimitReader(input, c.survey.size))); err != nil {
		return err
	}
	for _, g := range c.shown {
		if g.at != g.plan.rows {
			return errChanged
		}
	}
	return nil
}

func (c *collector) of(conn *follow.Connection) *gathering {
	if conn.Number >= len(c.byNumber) { // the file has changed
		return nil
	}
	return c.byNumber[conn.Number]
}

// seconds is 0 for a packet that has no time.
func seconds(at, start time.Time) float64 {
	if at.IsZero() || start.IsZero() {
		return 0
	}
	return at.Sub(start).Seconds()
}

// add counts a row, and gives it if it is to be kept. message is its number, or 0 for anything else.
func (c *collector) add(g *gathering, message int, from follow.Side, frame int, at time.Time) *row {
	if g == nil {
		return nil
	}
	switch g.at++; {
	case g.plan.keeps(g.at, message):
		r := &row{At: g.at, Skipped: g.Skipped, From: int(from), Time: seconds(at, c.survey.start), Frames: [2]int{frame, frame}}
		g.Rows, g.Skipped = append(g.Rows, r), skipped{}
		return r
	case message != 0:
		g.Skipped.Messages++
	default:
		g.Skipped.Others++
	}
	return nil
}

func (c *collector) startup(s *follow.Startup) {
	if r := c.add(c.of(s.Conn), 0, s.From, s.Frame, s.Time); r != nil {
		r.Class, r.Name, r.Summary = classStartup, s.Name(), dissect.StartupSummary(s)
		if s.Function == sctpadapt.Terminate {
			r.Class = classClose
		}
		c.details.single(r, &s.Origin, dissect.Startup(s))
	}
}

func (c *collector) notice(n follow.Notice) {
	if !hasRow(&n) {
		return
	}
	switch r := c.add(c.of(n.Conn), 0, n.From, n.Frame, n.Time); {
	case r == nil:
	case n.Kind == follow.Closed || n.Kind == follow.Reset:
		r.Class, r.Name = classClose, text.Safe(n.Text)
	default:
		r.Class, r.Name, r.Summary = classCapture, nameCapture, text.Safe(n.Text)
	}
}

func (c *collector) beginSegment(s *follow.Segment) {
	g := c.of(s.Conn)
	switch c.faulty = false; {
	case !beginsRow(s):
	case s.Message == nil:
		if r := c.add(g, 0, s.From, s.Frame, s.Time); r != nil {
			r.Class, r.Name, r.Summary = classOther, nameHeadless, text.Count(s.Length, "byte")
			c.details.single(r, &s.Origin, dissect.Segment(s))
		}
	default:
		if r := c.add(g, s.Message.Number, s.From, s.Frame, s.Time); r != nil {
			g.messages[s.Message.Number] = c.details.draft(r, g.plan.vital[s.Message.Number])
		}
	}
}

func (c *collector) endSegment(s *follow.Segment) {
	g := c.of(s.Conn)
	if g == nil || s.Message == nil {
		return
	}
	row := 0
	if d := g.messages[s.Message.Number]; d != nil {
		d.add(s, c.faulty)
		row = d.At
	}
	g.placement.add(s, row, seconds(s.Time, c.survey.start))
	g.plotter.segment(s)
}

func (c *collector) message(m *follow.Message) {
	g := c.of(m.Conn)
	if g == nil {
		return
	}
	latency := g.plotter.message(m)
	d := g.messages[m.Number]
	if d == nil {
		return
	}
	d.Class, d.Name, d.Summary = classOf(m.Op), m.Op.String(), dissect.MessageSummary(m)
	d.Size, d.Count, d.Header, d.Latency, d.Aside = m.Size, m.Count, m.Header.Size(), latency, aside(m)
	c.details.finish(d)
	earlier := m.Cause
	if m.Request != nil {
		earlier = &m.Request.Ref
	}
	if earlier != nil {
		if d.Follows = -1; g.messages[earlier.Number] != nil {
			d.Follows = g.messages[earlier.Number].At
		}
	}
}

func (c *collector) finding(f *judge.Finding) {
	if f.Conn == nil || f.Message == 0 || isEnding(f) {
		return
	}
	if g := c.of(f.Conn); g != nil && g.messages[f.Message] != nil {
		c.faulty = g.attach(f, g.messages[f.Message].row) || c.faulty
	}
}
