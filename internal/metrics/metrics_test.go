package metrics_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/iwarp/iwarp/internal/endpoint"
	"github.com/iwarp/iwarp/internal/metrics"
	"github.com/iwarp/iwarp/internal/server"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func scrape(t *testing.T, m *metrics.Metrics, lines ...string) string {
	t.Helper()
	answer := httptest.NewRecorder()
	m.Handler().ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, line := range lines {
		if !strings.Contains(answer.Body.String(), "\niwarpd_"+line+"\n") {
			t.Errorf("no line has %s in\n%s", line, answer.Body)
		}
	}
	return answer.Body.String()
}

// announcing tells the test when the metrics have counted an end.
type announcing struct {
	*metrics.Metrics
	counted chan struct{}
}

func (a announcing) Ended(end server.End) { a.Metrics.Ended(end); a.counted <- struct{}{} }
func (a announcing) dropped(err error)    { a.Dropped(err); a.counted <- struct{}{} }

func TestEachKindOfEndIsCounted(t *testing.T) {
	m := announcing{metrics.New(1), make(chan struct{}, 1)}
	device := must(verbs.Open(verbs.DeviceOptions{}))
	defer device.Close()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	listener := must(cm.Listen(ctx, "127.0.0.1:0", cm.Options{Dropped: m.dropped}))
	go server.Serve(ctx, device, server.Config{Observer: m, MaxConnections: 1}, listener)
	dial := func(options cm.Options) (*endpoint.Endpoint, error) {
		e := must(endpoint.New(device, 1))
		t.Cleanup(func() { e.Close() })
		_, err := cm.Dial(ctx, listener.Addr().String(), e.QP, options)
		return e, err
	}

	first := must(dial(cm.Options{Revision: 1, Markers: true}))
	if _, err := dial(cm.Options{}); !errors.As(err, new(*cm.RejectedError)) {
		t.Fatalf("a second client got %v", err)
	}
	<-m.counted
	scrape(t, m.Metrics, `connections_open{service="rping"} 1`, `connections_limit 1`)
	_ = first.Send(ctx, make([]byte, 17)) // rping's receives hold 16
	<-m.counted
	must(dial(cm.Options{})).QP.Terminate(rule.LocalFailure.Errorf("a test"))
	<-m.counted
	_ = must(dial(cm.Options{})).QP.Disconnect(ctx) // the count tells
	<-m.counted
	stranger := must(net.Dial("tcp", listener.Addr().String()))
	defer stranger.Close()
	must(stranger.Write([]byte("GET /metrics HTTP/1.1\r\n\r\n")))
	<-m.counted
	must(dial(cm.Options{}))
	stop()
	<-m.counted

	scrape(t, m.Metrics,
		`connections_open{service="rping"} 0`,
		`connections_established_total{crc="true",markers="true",peer_to_peer="false",revision="1",transport="tcp"} 1`,
		`connections_ended_total{outcome="closed",service="rping"} 1`,
		`connections_ended_total{outcome="refused",service="rping"} 1`,
		`connections_ended_total{outcome="terminated",service="rping"} 2`,
		`connections_ended_total{outcome="stopped",service="rping"} 1`,
		`connections_ended_total{outcome="failed",service="bench"} 0`,
		`connection_duration_seconds_count{service="rping"} 5`,
		`terminates_total{code="1/2/5",direction="sent"} 1`,
		`terminates_total{code="0/0/0",direction="received"} 1`,
		`startup_failures_total{reason="not_iwarp"} 1`)
}

func TestAPeerCannotInventSeries(t *testing.T) {
	m := metrics.New(1)
	for word := range 1 << 16 {
		code := rule.Code{Layer: uint8(word >> 12), Type: uint8(word >> 8 & 15), Number: uint8(word)}
		m.Ended(server.End{Service: "rping", Outcome: server.Terminated, Terminate: &rule.Error{Code: code}})
	}
	body := scrape(t, m, `terminates_total{code="0/0/0",direction="received"} 256`)
	if series := strings.Count(body, "\niwarpd_terminates_total"); series > 40 {
		t.Errorf("there are %d series", series)
	}
}
