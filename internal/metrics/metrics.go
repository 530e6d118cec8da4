// Package metrics counts a server's connections for Prometheus. No label has a value that a peer
// can choose freely, so the number of series is bounded.
package metrics

import (
	"errors"
	"net/http"
	"os"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/iwarp/iwarp/internal/server"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs/cm"
)

// The reasons for which a client never becomes a request.
const (
	droppedTimeout  = "timeout"
	droppedNotIWARP = "not_iwarp"
	droppedOther    = "other"
)

// Metrics is a [server.Observer].
type Metrics struct {
	registry                                *prometheus.Registry
	open                                    *prometheus.GaugeVec
	established, ended, terminates, dropped *prometheus.CounterVec
	durations                               *prometheus.HistogramVec
}

var _ server.Observer = (*Metrics)(nil)

// New makes the metrics of a server that takes at most limit connections at once.
func New(limit int) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewBuildInfoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	own := promauto.With(prometheus.WrapRegistererWithPrefix("iwarpd_", registry))
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return own.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	own.NewGauge(prometheus.GaugeOpts{Name: "connections_limit", Help: "Connections that are served at once."}).Set(float64(limit))
	m := &Metrics{
		registry: registry,
		open:     own.NewGaugeVec(prometheus.GaugeOpts{Name: "connections_open", Help: "Connections that are being served."}, []string{"service"}),
		established: counter("connections_established_total", "Connections that were accepted, by what was negotiated.",
			"transport", "revision", "crc", "markers", "peer_to_peer"),
		ended:      counter("connections_ended_total", "Connections that have ended, by how.", "service", "outcome"),
		terminates: counter("terminates_total", "Connections that a Terminate ended, by its layer/type/code.", "direction", "code"),
		dropped:    counter("startup_failures_total", "Clients that sent no valid request.", "reason"),
		durations: own.NewHistogramVec(prometheus.HistogramOpts{
			Name: "connection_duration_seconds", Help: "Time from a request to the end of its connection.",
			Buckets: prometheus.ExponentialBuckets(0.001, 10, 8),
		}, []string{"service"}),
	}
	// A series that appears only with its first event hides that event from rate().
	for _, service := range server.Services() {
		m.open.WithLabelValues(service)
		m.durations.WithLabelValues(service)
		for _, outcome := range server.Outcomes {
			m.ended.WithLabelValues(service, string(outcome))
		}
	}
	for _, reason := range []string{droppedTimeout, droppedNotIWARP, droppedOther} {
		m.dropped.WithLabelValues(reason)
	}
	return m
}

// Handler answers /metrics, and /healthz for as long as it is served.
func (m *Metrics) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{}))
	mux.Handle("GET /healthz", plain("ok\n"))
	mux.Handle("GET /{$}", plain("iwarpd has /metrics and /healthz\n"))
	return mux
}

func plain(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(body)) } // the client has gone
}

// Requested implements [server.Observer].
func (m *Metrics) Requested(service string) { m.open.WithLabelValues(service).Inc() }

// Established implements [server.Observer].
func (m *Metrics) Established(c *cm.Conn) {
	m.established.WithLabelValues(c.Transport, strconv.Itoa(c.Revision), strconv.FormatBool(c.CRC),
		strconv.FormatBool(c.SendMarkers || c.ReceiveMarkers), strconv.FormatBool(c.RTR != 0)).Inc()
}

// Ended implements [server.Observer].
func (m *Metrics) Ended(end server.End) {
	m.open.WithLabelValues(end.Service).Dec()
	m.durations.WithLabelValues(end.Service).Observe(end.Duration.Seconds())
	if t := end.Terminate; t != nil {
		direction := "sent"
		if t.Remote() {
			direction = "received"
		}
		m.terminates.WithLabelValues(direction, codeLabel(t.Code)).Inc()
	}
	m.ended.WithLabelValues(end.Service, string(end.Outcome)).Inc()
}

// codeLabel folds the 65,536 codes that a peer can send into those that mean something.
func codeLabel(code rule.Code) string {
	if !code.Defined() {
		return "undefined"
	}
	return code.Canonical().String()
}

// Dropped counts a client that a listener has dropped.
func (m *Metrics) Dropped(err error) {
	reason := droppedOther
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		reason = droppedTimeout
	case errors.Is(err, cm.ErrNotIWARP):
		reason = droppedNotIWARP
	}
	m.dropped.WithLabelValues(reason).Inc()
}
