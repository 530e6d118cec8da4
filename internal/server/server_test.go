package server_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/iwarp/iwarp/internal/bench"
	"github.com/iwarp/iwarp/internal/endpoint"
	"github.com/iwarp/iwarp/internal/rping"
	"github.com/iwarp/iwarp/internal/server"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// line is the log's line about a connection.
type line struct {
	Level, Service, Negotiated, End string
	Pings                           int
	PrivateData                     int `json:"private_data_bytes"`
}

// daemon is a running server, and a device for its clients.
type daemon struct {
	addresses []string
	clients   *verbs.Device
	lines     chan line
	stop      func()
}

func (d *daemon) Write(record []byte) (int, error) {
	var l line
	err := json.Unmarshal(record, &l)
	d.lines <- l
	return len(record), err
}

func start(t *testing.T, maxConnections int) *daemon {
	t.Helper()
	return startWith(t, server.Config{MaxConnections: maxConnections})
}

func startWith(t *testing.T, config server.Config) *daemon {
	t.Helper()
	d := &daemon{clients: must(verbs.Open(verbs.DeviceOptions{})), lines: make(chan line, 100)}
	var listeners []*cm.Listener
	for range 2 {
		listener := must(cm.Listen(t.Context(), "127.0.0.1:0", cm.Options{}))
		listeners, d.addresses = append(listeners, listener), append(d.addresses, listener.Addr().String())
	}
	device := must(verbs.Open(verbs.DeviceOptions{}))
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	config.Logger = slog.New(slog.NewJSONHandler(d, nil))
	running.Go(func() { server.Serve(ctx, device, config, listeners...) })
	d.stop = func() { cancel(); running.Wait() }
	t.Cleanup(func() {
		d.stop()
		// A device does not close while it has a PD, so this shows that each client's was freed.
		if err := errors.Join(device.Close(), d.clients.Close()); err != nil {
			t.Error(err)
		}
	})
	return d
}

// dial gives a client that has pinged once.
func (d *daemon) dial(t *testing.T, options cm.Options) *rping.Client {
	t.Helper()
	client := must(rping.Dial(t.Context(), d.clients, d.addresses[0], options, rping.DefaultSize))
	t.Cleanup(func() { _ = client.Close() })
	must(client.Ping(t.Context()))
	return client
}

func TestManyClientsAtOnce(t *testing.T) {
	const pingers, pings, qps = 32, 10, 3
	d := start(t, 0)
	var connected, clients sync.WaitGroup
	connected.Add(pingers)
	for i := range pingers {
		clients.Go(func() {
			client := must(rping.Dial(t.Context(), d.clients, d.addresses[i%2], cm.Options{Revision: 1 + i/2%2}, 30+1000*i))
			defer client.Close()
			connected.Done()
			connected.Wait()
			for range pings {
				must(client.Ping(t.Context()))
			}
		})
	}
	config := bench.Config{Op: bench.Write, Mode: bench.Bandwidth, Wait: bench.Event, Size: 100, QPs: qps, Verify: true, Duration: time.Millisecond}
	must(bench.Run(t.Context(), d.clients, d.addresses[1], cm.Options{}, config))
	clients.Wait()

	served := map[string]int{}
	for range pingers + qps {
		l := <-d.lines
		if served[l.Service]++; l.End != "closed by the client" || !strings.Contains(l.Negotiated, "MPA revision") || l.Service == "rping" && l.Pings != pings {
			t.Errorf("the log says %+v", l)
		}
	}
	if d.stop(); served["rping"] != pingers || served["bench"] != qps || len(d.lines) > 0 {
		t.Errorf("the log has lines for %v, and %d more", served, len(d.lines))
	}
}

func TestUnknownPrivateDataIsRping(t *testing.T) {
	d := start(t, 0)
	for revision, size := range map[int]int{1: 512, 2: 508} {
		_ = d.dial(t, cm.Options{Revision: revision, PrivateData: bytes.Repeat([]byte{0x1b}, size)}).Close()
		if l := <-d.lines; l.Service != "rping" || l.PrivateData != size || l.Pings != 1 {
			t.Errorf("the log says %+v", l)
		}
	}
}

// readRun gives the private data of a benchmark of Reads, which it learns by playing server.
func (d *daemon) readRun(t *testing.T, size int) []byte {
	listener := must(cm.Listen(t.Context(), "127.0.0.1:0", cm.Options{}))
	defer listener.Close()
	var client sync.WaitGroup
	defer client.Wait()
	client.Go(func() {
		config := bench.Config{Op: bench.Read, Mode: bench.Bandwidth, Wait: bench.Event, Size: size, Depth: 32, Duration: 1}
		_, _ = bench.Run(t.Context(), d.clients, listener.Addr().String(), cm.Options{}, config) // it is rejected
	})
	request := must(listener.Next(t.Context()))
	_ = request.Reject(t.Context(), cm.Answer{})
	return request.PrivateData
}

// targetOf finds the region in the server's answer to a benchmark, which ends with that and a window.
func targetOf(reply []byte) verbs.RemoteBuffer {
	var end struct {
		Target verbs.RemoteBuffer
		Window uint32
	}
	must(binary.Decode(reply[len(reply)-binary.Size(end):], binary.BigEndian, &end))
	return end.Target
}

func TestAClientCannotReachAnothersMemory(t *testing.T) {
	d := start(t, 0)
	// A benchmark client is told an STag that it may read.
	settings := d.readRun(t, 8)
	var theirs verbs.RemoteBuffer
	read := func(privateData []byte) error {
		e := must(endpoint.New(d.clients, 1))
		t.Cleanup(func() { _ = e.Close() })
		conn := must(cm.Dial(t.Context(), d.addresses[0], e.QP, cm.Options{PrivateData: privateData}))
		if reply := conn.PrivateData; len(reply) > 0 {
			theirs = targetOf(reply)
		}
		sink := must(e.Register(8, verbs.AccessLocalWrite))
		return e.Do(t.Context(), verbs.SendWR{Op: verbs.OpRead, SGL: []verbs.SGE{sink.SGE()}, Remote: theirs})
	}
	if err := read(settings); err != nil {
		t.Fatalf("the region's own client cannot read it: %v", err)
	}
	if refusal, ok := errors.AsType[*rule.Error](read(nil)); !ok || !refusal.Remote() {
		t.Errorf("another client's Read gave %v, want a Terminate", refusal)
	}
}

func TestAFailureHarmsNoOtherClient(t *testing.T) {
	d := start(t, 0)
	bystander := d.dial(t, cm.Options{})
	e := must(endpoint.New(d.clients, 1))
	defer e.Close()
	must(cm.Dial(t.Context(), d.addresses[0], e.QP, cm.Options{}))
	_ = e.Send(t.Context(), make([]byte, 17)) // the Terminate may overtake its completion
	if l := <-d.lines; l.Level != "WARN" || !strings.Contains(l.End, "17-byte Send, but the posted receive holds 16") {
		t.Errorf("the log says %+v", l)
	}
	must(bystander.Ping(t.Context()))
}

func TestConnectionsAreLimited(t *testing.T) {
	d := start(t, 2)
	first := d.dial(t, cm.Options{})
	d.dial(t, cm.Options{})
	_, err := rping.Dial(t.Context(), d.clients, d.addresses[1], cm.Options{}, rping.DefaultSize)
	if rejected, ok := errors.AsType[*cm.RejectedError](err); !ok || !bytes.Contains(rejected.PrivateData, []byte("limit of 2 connections")) {
		t.Fatalf("a third client got %v", err)
	}
	if l := <-d.lines; l.Level != "WARN" || l.Negotiated != "" {
		t.Errorf("the log says %+v", l)
	}
	_ = first.Close()
	<-d.lines
	d.dial(t, cm.Options{})
}

func TestStopClosesConnectionsGracefully(t *testing.T) {
	d := start(t, 0)
	client := d.dial(t, cm.Options{})
	d.stop()
	if l := <-d.lines; l.Level != "INFO" || l.End != "the server is stopping" {
		t.Errorf("the log says %+v", l)
	}
	if err := client.Disconnect(t.Context()); err != nil {
		t.Errorf("the client's connection ended with %v", err)
	}
}
