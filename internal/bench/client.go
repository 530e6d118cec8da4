package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// patience is how long after its time a run may still be finishing.
const patience = time.Minute

// Result is what a run measured.
type Result struct {
	// Config has the defaults filled in, and Conn describes the first connection.
	Config Config
	Conn   *cm.Conn
	// Messages counts those that the peer has confirmed, or the round trips of a latency run.
	Messages uint64
	Elapsed  time.Duration
	// The latencies are a whole round trip for Read and FetchAdd, and otherwise half. They
	// are 0 in a bandwidth run.
	Min, P50, P99, Max time.Duration
}

// MessagesPerSecond is the message rate.
func (r *Result) MessagesPerSecond() float64 { return float64(r.Messages) / r.Elapsed.Seconds() }

// BytesPerSecond is the rate of payload.
func (r *Result) BytesPerSecond() float64 { return r.MessagesPerSecond() * float64(r.Config.Size) }

// Run measures one configuration against the server at address. It sets the private data and
// Read depths of options itself.
func Run(ctx context.Context, device *verbs.Device, address string, options cm.Options, config Config) (result Result, err error) {
	if result.Config, err = config.Resolved(); err != nil {
		return result, err
	}
	e, err := newEndpoint(device, result.Config)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, e.close()) }()
	if result.Conn, err = e.connect(ctx, address, options); err != nil {
		return result, err
	}
	stalled := fmt.Errorf("the server stopped answering for %v", patience)
	ctx, cancel := context.WithTimeoutCause(ctx, config.Duration*11/10+patience, stalled)
	defer cancel()
	if err = e.measure(ctx, &result); err == nil {
		err = e.disconnect(ctx)
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return result, err
}

func (e *endpoint) connect(ctx context.Context, address string, options cm.Options) (first *cm.Conn, err error) {
	hello := newHello(&e.Config)
	hello.Inbox = e.inbox.Remote()
	_, _ = rand.Read(hello.Session[:]) // never fails
	options.PrivateData, options.Depths = encode(hello), e.readDepths()
	for range e.QPs {
		qp, err := e.addQP()
		if err != nil {
			return nil, err
		}
		conn, err := cm.Dial(ctx, address, qp, options)
		if err != nil {
			return nil, err
		}
		var w welcome
		if !decode(conn.PrivateData, &w) {
			return nil, fmt.Errorf("%s speaks iWARP, but is no benchmark server; run `iwarpd serve` there", address)
		}
		if e.peer, e.granted = w.Target, uint64(w.Window); first == nil {
			first = conn
		}
	}
	return first, nil
}

func (e *endpoint) disconnect(ctx context.Context) error {
	for _, qp := range e.qps {
		if err := qp.Disconnect(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (e *endpoint) measure(ctx context.Context, result *Result) error {
	var phase func(context.Context, time.Duration) (uint64, error)
	latencies := hdrhistogram.New(1, int64(patience), 3)
	if e.Mode == Latency {
		phase = (&pinger{endpoint: e, latencies: latencies}).run
	} else {
		s, err := newStreamer(e)
		if err != nil {
			return err
		}
		phase = s.run
	}
	if _, err := phase(ctx, e.Duration/10); err != nil {
		return err
	}
	latencies.Reset()
	start := time.Now()
	messages, err := phase(ctx, e.Duration)
	result.Messages, result.Elapsed = messages, time.Since(start)
	result.Min, result.Max = time.Duration(latencies.Min()), time.Duration(latencies.Max())
	result.P50, result.P99 = time.Duration(latencies.ValueAtQuantile(50)), time.Duration(latencies.ValueAtQuantile(99))
	return err
}
