package main

import (
	"fmt"
	"io"
	"os"

	"github.com/iwarp/iwarp/internal/bench"
	"github.com/iwarp/iwarp/internal/chart"
	"github.com/iwarp/iwarp/internal/text"
)

// benchJSON is one run. The latencies are 0 in a bandwidth run.
type benchJSON struct {
	Address           string          `json:"address"`
	Connection        *connectionJSON `json:"connection"`
	Op                bench.Op        `json:"op"`
	Mode              bench.Mode      `json:"mode"`
	Wait              bench.Wait      `json:"wait"`
	Size              int             `json:"size"`
	QueuePairs        int             `json:"qps"`
	Depth             int             `json:"depth"`
	Verified          bool            `json:"verified"`
	Messages          uint64          `json:"messages"`
	Seconds           float64         `json:"seconds"`
	BytesPerSecond    float64         `json:"bytes_per_second"`
	MessagesPerSecond float64         `json:"messages_per_second"`
	LatencyMin        float64         `json:"latency_min_us"`
	LatencyP50        float64         `json:"latency_p50_us"`
	LatencyP99        float64         `json:"latency_p99_us"`
	LatencyMax        float64         `json:"latency_max_us"`
}

// benchSweepJSON has every run, and the fields of the last where a single run has them.
type benchSweepJSON struct {
	benchJSON
	Results []benchJSON `json:"results"`
}

func newBenchJSON(address string, r *bench.Result) benchJSON {
	c := &r.Config
	return benchJSON{
		Address: address, Connection: newConnectionJSON(r.Conn),
		Op: c.Op, Mode: c.Mode, Wait: c.Wait, Size: c.Size, QueuePairs: c.QPs, Depth: c.Depth, Verified: c.Verify,
		Messages: r.Messages, Seconds: r.Elapsed.Seconds(), BytesPerSecond: r.BytesPerSecond(), MessagesPerSecond: r.MessagesPerSecond(),
		LatencyMin: microseconds(r.Min), LatencyP50: microseconds(r.P50), LatencyP99: microseconds(r.P99), LatencyMax: microseconds(r.Max),
	}
}

// benchTable prints each run as it ends, in perftest's units.
type benchTable struct {
	out    io.Writer
	target string
	chart  chart.Chart
}

func (t *benchTable) add(r *bench.Result) {
	if len(t.chart.Points) == 0 {
		t.heading(r)
	}
	point := chart.Point{Label: text.Size(r.Config.Size), Values: []float64{r.BytesPerSecond() / (1 << 20)}}
	if r.Config.Mode == bench.Latency {
		point.Values = []float64{microseconds(r.P50), microseconds(r.P99)}
	}
	t.chart.Points = append(t.chart.Points, point)
	fmt.Fprintf(t.out, "%10d %12d", r.Config.Size, r.Messages)
	if r.Config.Mode == bench.Latency {
		fmt.Fprintf(t.out, " %12.2f %12.2f %12.2f %12.2f\n", microseconds(r.Min), microseconds(r.P50), microseconds(r.P99), microseconds(r.Max))
	} else {
		fmt.Fprintf(t.out, " %6d %12.2f %12.3f %14.6f\n", r.Config.Depth, r.BytesPerSecond()/(1<<20), r.BytesPerSecond()*8/1e9, r.MessagesPerSecond()/1e6)
	}
}

func (t *benchTable) heading(r *bench.Result) {
	c := &r.Config
	measure := "bandwidth"
	columns := fmt.Sprintf("%6s %12s %12s %14s", "depth", "BW[MiB/s]", "BW[Gb/s]", "MsgRate[Mpps]")
	if c.Mode == bench.Latency {
		measure = "latency (a whole round trip)"
		if c.Op == bench.Send || c.Op == bench.Write {
			measure = "latency (half a round trip)"
		}
		columns = fmt.Sprintf("%12s %12s %12s %12s", "t_min[us]", "t_p50[us]", "t_p99[us]", "t_max[us]")
	}
	settings := fmt.Sprintf("%s, wait by %s, %v a size", text.Count(c.QPs, "QP"), c.Wait, c.Duration)
	if c.Verify {
		settings += ", data verified"
	}
	t.chart = chart.Chart{
		Title: fmt.Sprintf("%s %s", c.Op, measure), Subtitle: fmt.Sprintf("%s; %v", settings, r.Conn),
		Across: "message size", Unit: "MiB/s", Series: []string{"average"},
	}
	if c.Mode == bench.Latency {
		t.chart.Unit, t.chart.Series, t.chart.Logarithmic = "microseconds", []string{"median", "99th percentile"}, true
	}
	fmt.Fprintf(t.out, "Test:        %s %s; %s\nServer:      %s\nConnection:  %v\n\n", c.Op, measure, settings, t.target, r.Conn)
	fmt.Fprintf(t.out, "%10s %12s %s\n", "#bytes", "#iterations", columns)
}

// draw draws the runs that have ended, even if later ones failed.
func (t *benchTable) draw(plot bool, svg string) error {
	if len(t.chart.Points) == 0 {
		return nil
	}
	if plot {
		fmt.Fprint(t.out, "\n", t.chart.Bars())
	}
	if svg == "" {
		return nil
	}
	return os.WriteFile(svg, []byte(t.chart.SVG()), 0o666)
}
