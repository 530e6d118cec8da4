// Package chart draws a few series of measurements, for a terminal or as SVG.
package chart

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

const barWidth = 56

// Chart has at least one point, and one or two series.
type Chart struct {
	Title, Subtitle string
	// Across says what the points' labels are, and Unit what their values are in.
	Across, Unit string
	Series       []string
	Points       []Point
	Logarithmic  bool
}

// Point has a value for each series, none of them negative.
type Point struct {
	Label  string
	Values []float64
}

// axis has round values, evenly spaced on the page, that span a chart's.
type axis struct {
	ticks       []float64
	logarithmic bool
}

func (c *Chart) axis() axis {
	low, high := math.Inf(1), 0.0
	for _, p := range c.Points {
		for _, v := range p.Values {
			if v > 0 {
				low, high = min(low, v), max(high, v)
			}
		}
	}
	if high == 0 {
		return axis{ticks: []float64{0, 1}}
	}
	a := axis{logarithmic: c.Logarithmic}
	tick := func(i int) float64 { return math.Pow10(decade(low) + i) }
	if !c.Logarithmic {
		steps := []float64{0.2, 0.5, 1, 2}
		unit := math.Pow10(decade(high))
		step := unit * steps[slices.IndexFunc(steps, func(s float64) bool { return high <= 6*s*unit })]
		tick = func(i int) float64 { return step * float64(i) }
	}
	for i := 0; i < 2 || tick(i-1) < high; i++ {
		a.ticks = append(a.ticks, tick(i))
	}
	return a
}

func decade(v float64) int { return int(math.Floor(math.Log10(v))) }

// share places a value between 0 and 1.
func (a axis) share(v float64) float64 {
	low, high := a.ticks[0], a.ticks[len(a.ticks)-1]
	if a.logarithmic {
		return math.Log(max(v, low)/low) / math.Log(high/low)
	}
	return v / high
}

func (c *Chart) scale() string {
	if c.Logarithmic {
		return c.Unit + ", logarithmic"
	}
	return c.Unit
}

// Bars draws the first series, with one line for each point.
func (c *Chart) Bars() string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s: %s in %s\n", c.Title, c.Series[0], c.scale())
	a := c.axis()
	for _, p := range c.Points {
		eighths := int(math.Round(a.share(p.Values[0]) * barWidth * 8))
		bar := strings.Repeat("█", eighths/8) + []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
		fmt.Fprintf(&out, "%10s │%s %.2f\n", p.Label, bar, p.Values[0])
	}
	return out.String()
}
