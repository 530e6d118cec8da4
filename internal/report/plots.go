package report

import (
	"time"

	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/ring"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rdmap"
)

const (
	bins = 100
	// maxInFlight is more than any Read depth.
	maxInFlight = llp.Unnegotiated + 1
)

// plots has a value for each side and each Step of time from Start. They cover every message.
type plots struct {
	Start float64 `json:"start"`
	Step  float64 `json:"step"`
	// Bytes is the payload of the side's Sends, Writes and Read Responses.
	Bytes [2][bins]uint64 `json:"bytes"`
	// InFlight is the most Reads that the side had unanswered at once.
	InFlight [2][bins]int `json:"inFlight"`
	// Latency is that of the side's Reads, by when they were completed.
	Latency [2][bins]spread `json:"latency"`
}

type spread struct {
	Count int     `json:"count,omitempty"`
	Sum   float64 `json:"sum,omitempty"`
	Min   float64 `json:"min,omitempty"`
	Max   float64 `json:"max,omitempty"`
}

func (s *spread) add(v float64) {
	if s.Count++; s.Count == 1 {
		s.Min = v
	}
	s.Sum, s.Min, s.Max = s.Sum+v, min(s.Min, v), max(s.Max, v)
}

type plotter struct {
	plots
	first time.Time
	reads [2]ring.Ring[pendingRead]
	// arrived is when all that each side has sent so far had come, lost packets included.
	arrived [2]time.Time
	// current is the latest bin in which each side's Reads in flight are known.
	current [2]int
}

type pendingRead struct {
	message int
	time    time.Time
}

func newPlotter(o *outline, start time.Time) plotter {
	// A step is no finer than the clock of most captures.
	step := max(seconds(o.last, o.first)/bins, time.Microsecond.Seconds())
	return plotter{plots: plots{Start: seconds(o.first, start), Step: step}, first: o.first}
}

func (p *plotter) bin(at time.Time) int {
	return int(min(max(seconds(at, p.first)/p.Step, 0), bins-1))
}

func (p *plotter) segment(s *follow.Segment) {
	if s.Time.After(p.arrived[s.From]) {
		p.arrived[s.From] = s.Time
	}
	if _, isData := regionOf(s); isData {
		p.Bytes[s.From][p.bin(s.Time)] += uint64(s.Size())
	}
}

// message gives the latency of the Read that m answers, if there is one.
func (p *plotter) message(m *follow.Message) (latency float64) {
	switch {
	case m.Op == rdmap.OpReadRequest:
		reads := &p.reads[m.From]
		if p.advance(m.From, p.bin(m.Time)); reads.Len() == maxInFlight {
			reads.Pop()
		}
		*reads.Push() = pendingRead{m.Number, m.Time}
		p.advance(m.From, 0)
	case m.Op == rdmap.OpReadResponse && m.Request != nil && !m.Unfinished:
		reader, done := m.From.Peer(), p.arrived[m.From]
		p.advance(reader, p.bin(done))
		for reads := &p.reads[reader]; reads.Len() > 0 && reads.Front().message <= m.Request.Number; reads.Pop() {
			if reads.Front().message == m.Request.Number {
				latency = max(seconds(done, reads.Front().time), 0)
				p.Latency[reader][p.bin(done)].add(latency)
			}
		}
	}
	return latency
}

// advance notes a side's Reads in flight in each bin from the current one up to bin.
func (p *plotter) advance(side follow.Side, bin int) {
	from := p.current[side]
	p.current[side] = max(from, bin)
	for i := from; i <= p.current[side]; i++ {
		p.InFlight[side][i] = max(p.InFlight[side][i], p.reads[side].Len())
	}
}

func (p *plotter) finish() plots {
	p.advance(follow.Initiator, bins-1)
	p.advance(follow.Responder, bins-1)
	return p.plots
}
