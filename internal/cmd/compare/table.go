package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"text/tabwriter"
	"time"
)

// patience is how long one measurement may take.
const patience = time.Minute

var errIncomplete = errors.New("some measurements failed")

// unit is how a figure is shown. Figures are kept in bytes or messages a second, or in seconds.
type unit struct {
	name  string
	scale float64
	// cost is set where less is better.
	cost bool
}

var (
	bandwidth = unit{name: "GiB/s", scale: 1 << 30}
	slowBytes = unit{name: "MiB/s", scale: 1 << 20}
	rate      = unit{name: "M/s", scale: 1e6}
	slowRate  = unit{name: "k/s", scale: 1e3}
	latency   = unit{name: "us", scale: 1e-6, cost: true}
	memory    = unit{name: "MiB", scale: 1 << 20, cost: true}
)

// measure is one figure, taken several times.
type measure struct {
	name    string
	unit    unit
	take    func(context.Context) (float64, error)
	samples []float64
	err     error
}

// measure gives the one measurement of a name, which several rows may share.
func (l *lab) measure(name string, u unit, take func(context.Context) (float64, error)) *measure {
	key := name + u.name
	if l.measures[key] == nil {
		l.measures[key] = &measure{name: name, unit: u, take: take}
	}
	return l.measures[key]
}

// sample takes the figure once more, unless that has failed before.
func (m *measure) sample(ctx context.Context) {
	if m.err == nil {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		var value float64
		// perftest prints 0 when it fails to calibrate its clock, as it may on an emulated CPU.
		for value == 0 && m.err == nil {
			value, m.err = m.take(ctx)
		}
		m.samples = append(m.samples, value)
	}
}

func (m *measure) latest() float64 { return m.samples[len(m.samples)-1] }

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// String gives the median, and half the range as a share of it.
func (m *measure) String() string {
	if m.err != nil {
		return "failed"
	}
	middle := median(m.samples)
	spread := (slices.Max(m.samples) - slices.Min(m.samples)) / 2 / middle
	return fmt.Sprintf("%s %s ±%.0f%%", rounded(middle/m.unit.scale), m.unit.name, 100*spread)
}

// rounded keeps three digits, and never uses an exponent.
func rounded(value float64) string {
	value, _ = strconv.ParseFloat(fmt.Sprintf("%.3g", value), 64)
	return strconv.FormatFloat(value, 'f', -1, 64)
}

// row compares two measurements of one unit. A target of 0 is none.
type row struct {
	name       string
	ours, peer *measure
	target     float64
}

func (r *row) verdict(ratios []float64) (ratio, target string) {
	if r.ours.err != nil || r.peer.err != nil {
		return "", ""
	}
	value := median(ratios)
	bound, met := "at least", value >= r.target
	if r.ours.unit.cost {
		bound, met = "at most", value <= r.target
	}
	if ratio = fmt.Sprintf("%.3gx (%.3g-%.3g)", value, slices.Min(ratios), slices.Max(ratios)); r.target == 0 {
		return ratio, ""
	}
	return ratio, fmt.Sprintf("%s %gx: %s", bound, r.target, map[bool]string{true: "met", false: "MISSED"}[met])
}

type section struct {
	title string
	rows  []row
	// prepare, if set, makes what the rows need, and clean removes it.
	prepare func(context.Context) error
	clean   func()

	ratios map[int][]float64 // by row
}

func (s *section) measures() (all []*measure) {
	for _, r := range s.rows {
		for _, m := range []*measure{r.ours, r.peer} {
			if !slices.Contains(all, m) {
				all = append(all, m)
			}
		}
	}
	return all
}

// take measures anew also what an earlier section did, so that each ratio's two sides interleave.
func (s *section) take(ctx context.Context, rounds int) {
	var err error
	if s.prepare != nil {
		err = s.prepare(ctx)
	}
	if s.clean != nil {
		defer s.clean()
	}
	for _, m := range s.measures() {
		m.samples, m.err = nil, err
	}
	s.ratios = map[int][]float64{}
	for range max(1, rounds) {
		// A figure serves the next row too, but no third.
		var fresh []*measure
		for i, r := range s.rows {
			stale := slices.DeleteFunc([]*measure{r.ours, r.peer}, func(m *measure) bool { return slices.Contains(fresh, m) })
			for _, m := range stale {
				m.sample(ctx)
			}
			if fresh = stale; r.ours.err == nil && r.peer.err == nil {
				s.ratios[i] = append(s.ratios[i], r.ours.latest()/r.peer.latest())
			}
		}
	}
}

// print writes the section as a Markdown table, and reports whether all its figures are there.
func (s *section) print(out io.Writer) (complete bool) {
	fmt.Fprintf(out, "### %s\n\n", s.title)
	table := tabwriter.NewWriter(out, 0, 0, 1, ' ', 0)
	fmt.Fprintln(table, "| Work\t| Ours\t| Beside\t| Its figure\t| Ratio\t| Target\t|\n| ---\t| ---\t| ---\t| ---\t| ---\t| ---\t|")
	for i, r := range s.rows {
		ratio, target := r.verdict(s.ratios[i])
		fmt.Fprintf(table, "| %s\t| %v\t| %s\t| %v\t| %s\t| %s\t|\n", r.name, r.ours, r.peer.name, r.peer, ratio, target)
	}
	table.Flush()
	complete = true
	for _, m := range s.measures() {
		if m.err != nil {
			complete = false
			fmt.Fprintf(out, "\n%s: %v\n", m.name, m.err)
		}
	}
	fmt.Fprintln(out)
	return complete
}
