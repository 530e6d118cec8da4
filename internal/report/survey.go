package report

import (
	"io"
	"sort"
	"time"

	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/judge"
	"github.com/iwarp/iwarp/internal/ring"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/sctpadapt"
)

const (
	// maxRecent is how many messages back the row of a cause or a finding is looked for.
	maxRecent = 4096
	// maxSurveyed limits the regions measured in all connections, and maxRegions those in one.
	maxSurveyed = 1 << 18
	maxRegions  = 256
)

// survey is what the first reading learns.
type survey struct {
	verdict *judge.Verdict
	// size counts the bytes read, since the file may be growing.
	size  int64
	start time.Time
	// outlines is indexed by the connection's number, less 1.
	outlines []*outline
	regions  int
}

// outline is the measurements of a connection.
type outline struct {
	*follow.Connection
	rows, messages int
	// cost is that of all its segments' details.
	cost int64
	// payload is each side's data. early counts the segments that came before one sent ahead of
	// them, as latest, the highest frame of each side so far, shows.
	payload [2]uint64
	early   int
	latest  [2]int
	// first and last are the times of the segments that have a payload.
	first, last time.Time
	extents     map[regionKey]*extent
	// The page must show each finding, and each side's Terminate with its cause.
	findings  map[findingKey]place
	terminate []place
	recent    ring.Ring[place]
}

// place has the number of a message or 0, and its row or 0 if that is too far back.
type place struct{ message, row int }

// findingKey is what the repeats of a finding in a connection share.
type findingKey struct {
	rule     string
	side     follow.Side
	severity judge.Severity
}

func keyOf(f *judge.Finding) findingKey { return findingKey{f.Rule, f.Side, f.Severity} }

// beginsRow and hasRow say what gets a row, besides every start-up frame. Both readings count by them.
func beginsRow(s *follow.Segment) bool { return s.Message == nil || s.Message.Count == 1 }

func hasRow(n *follow.Notice) bool {
	return n.Kind != follow.Breach && n.Text != sctpadapt.Terminate.String()
}

func (s *survey) of(c *follow.Connection) *outline { return s.outlines[c.Number-1] }

// Write counts the bytes of the capture.
func (s *survey) Write(b []byte) (int, error) {
	s.size += int64(len(b))
	return len(b), nil
}

func (s *survey) read(input io.Reader) (err error) {
	j := judge.New(judge.Options{Each: s.finding})
	f := follow.New(follow.Options{ReadAhead: true}, follow.Observer{
		Open:    func(c *follow.Connection) { s.outlines = append(s.outlines, &outline{Connection: c}) },
		Startup: func(frame *follow.Startup) { s.of(frame.Conn).rows++ },
		Segment: s.segment,
		Message: s.message,
		Notice: func(n follow.Notice) {
			if hasRow(&n) {
				s.of(n.Conn).rows++
			}
		},
	}, j.Observer(), follow.Observer{
		Close: func(c *follow.Connection) { s.of(c).recent = ring.Ring[place]{} },
	})
	s.verdict, err = j.Conclude(f.Read(io.TeeReader(input, s)))
	s.start = f.Start()
	return err
}

func (s *survey) segment(segment *follow.Segment) {
	o := s.of(segment.Conn)
	o.cost += int64(cost(&segment.Origin, len(segment.Raw)))
	if segment.Frame < o.latest[segment.From] {
		o.early++
	}
	if o.latest[segment.From] = max(o.latest[segment.From], segment.Frame); beginsRow(segment) {
		o.rows++
	}
	if segment.Message == nil {
		return
	}
	if beginsRow(segment) {
		if o.messages++; o.recent.Len() == maxRecent {
			o.recent.Pop()
		}
		*o.recent.Push() = place{segment.Message.Number, o.rows}
	}
	if segment.Size() > 0 {
		if o.first.IsZero() || segment.Time.Before(o.first) {
			o.first = segment.Time
		}
		if segment.Time.After(o.last) {
			o.last = segment.Time
		}
	}
	if key, ok := regionOf(segment); ok {
		o.payload[segment.From] += uint64(segment.Size())
		s.measure(o, key, segment)
	}
}

func (s *survey) measure(o *outline, key regionKey, segment *follow.Segment) {
	e := o.extents[key]
	if e == nil {
		if len(o.extents) == maxRegions || s.regions == maxSurveyed {
			return
		}
		if s.regions++; o.extents == nil {
			o.extents = map[regionKey]*extent{}
		}
		e = &extent{order: len(o.extents)}
		o.extents[key] = e
	}
	e.add(segment)
}

func (s *survey) message(m *follow.Message) {
	// Any further Terminate of a side is a finding.
	if o := s.of(m.Conn); m == m.Conn.Terminate || m.Op == rdmap.OpTerminate && !m.Unfinished && o.Sides[m.From].Messages[m.Op] == 1 {
		if o.terminate = append(o.terminate, o.find(m.Number)); m.Cause != nil {
			o.terminate = append(o.terminate, o.find(m.Cause.Number))
		}
	}
}

func (s *survey) finding(f *judge.Finding) {
	if f.Conn == nil {
		return
	}
	o := s.of(f.Conn)
	if o.findings == nil {
		o.findings = map[findingKey]place{}
	}
	if _, repeated := o.findings[keyOf(f)]; !repeated {
		o.findings[keyOf(f)] = o.find(f.Message)
	}
}

// find gives the place of a message, or for 0 the latest row.
func (o *outline) find(message int) place {
	if message == 0 {
		return place{0, o.rows}
	}
	at := func(i int) *place { return o.recent.At(o.recent.Head() + uint64(i)) }
	if i, found := sort.Find(o.recent.Len(), func(i int) int { return message - at(i).message }); found {
		return *at(i)
	}
	return place{message, 0}
}
