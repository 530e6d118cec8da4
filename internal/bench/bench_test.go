package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func startServer(t *testing.T) (device *verbs.Device, address string) {
	t.Helper()
	device = must(verbs.Open(verbs.DeviceOptions{}))
	listener := must(cm.Listen(t.Context(), "127.0.0.1:0", cm.Options{NoCRC: true}))
	var server Server
	var running sync.WaitGroup
	running.Go(func() {
		for {
			request, err := listener.Next(t.Context())
			if err != nil {
				return
			}
			running.Go(func() { _ = server.Serve(t.Context(), device, request, func(*cm.Conn) {}) })
		}
	})
	t.Cleanup(func() {
		running.Wait()
		if err := errors.Join(listener.Close(), device.Close()); err != nil {
			t.Error(err)
		}
	})
	return device, listener.Addr().String()
}

func eachRun(t *testing.T, test func(*testing.T, Config)) {
	t.Helper()
	for _, op := range Ops {
		for _, mode := range Modes {
			t.Run(fmt.Sprint(op, "/", mode), func(t *testing.T) {
				test(t, Config{Op: op, Mode: mode, Wait: Event, Size: 1000, Verify: true, Duration: 10 * time.Millisecond})
			})
		}
	}
}

func TestEveryRunMovesVerifiedData(t *testing.T) {
	device, address := startServer(t)
	eachRun(t, func(t *testing.T, c Config) {
		for _, vary := range []func(*Config){
			func(c *Config) { c.Size = 1 },
			func(c *Config) { c.Size, c.Depth = 200_001, 3 },
			func(c *Config) { c.QPs, c.Wait = 5, Poll },
			func(c *Config) { c.Verify = false },
		} {
			varied := c
			if vary(&varied); c.Op == FetchAdd {
				varied.Size = AtomicSize
			}
			result, err := Run(t.Context(), device, address, cm.Options{}, varied)
			if err != nil || result.Messages == 0 || (result.P50 > 0) != (c.Mode == Latency) {
				t.Errorf("%+v gave %+v, %v", varied, result, err)
			}
		}
	})
}

// corrupter flips one byte of a stream.
type corrupter struct {
	io.Writer
	at int
}

func (c *corrupter) Write(p []byte) (int, error) {
	if c.at >= 0 && c.at < len(p) {
		p = slices.Clone(p)
		p[c.at] ^= 1
	}
	c.at -= len(p)
	return c.Writer.Write(p)
}

func TestVerifyNoticesAChangedByte(t *testing.T) {
	device, address := startServer(t)
	eachRun(t, func(t *testing.T, c Config) {
		if c.Op == FetchAdd {
			c.Size = AtomicSize
		}
		relay := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
		defer relay.Close()
		go func() {
			client, server := must(relay.Accept()), must(new(net.Dialer).DialContext(context.Background(), "tcp", address))
			// Byte 600 is payload of the first message.
			toServer, toClient := &corrupter{server, 600}, &corrupter{client, -1}
			switch c.Op {
			case Read:
				toServer.at, toClient.at = -1, 600
			case FetchAdd:
				// The Reply has 55 bytes, and the original value starts 24 bytes into an FPDU.
				toServer.at, toClient.at = -1, 55+24
			default:
			}
			// Each half ends on its own, because a reset could overtake the last bytes.
			var halves sync.WaitGroup
			halves.Go(func() { _, _ = io.Copy(toServer, client); _ = server.(*net.TCPConn).CloseWrite() })
			halves.Go(func() { _, _ = io.Copy(toClient, server); _ = client.(*net.TCPConn).CloseWrite() })
			halves.Wait()
			_, _ = client.Close(), server.Close()
		}()
		c.Duration = time.Minute // the mismatch ends it
		if _, err := Run(t.Context(), device, relay.Addr().String(), cm.Options{NoCRC: true}, c); !errors.Is(err, ErrMismatch) {
			t.Errorf("got %v, want a mismatch", err)
		}
	})
}

func TestServerRefusesRunsBeyondItsLimits(t *testing.T) {
	device, address := startServer(t)
	e := must(newEndpoint(device, must(Config{Op: Send, Mode: Latency, Wait: Poll, Size: 1, Duration: 1}.Resolved())))
	defer e.close()
	qp := must(e.addQP())
	for _, privateData := range [][]byte{
		[]byte(magic),
		encode(hello{Size: MaxSize + 1}),
		encode(hello{Size: 1, Op: 200}),
		encode(hello{Size: MaxSize, Depth: 100, Verify: true}),
	} {
		_, err := cm.Dial(t.Context(), address, qp, cm.Options{PrivateData: privateData})
		if rejected, ok := errors.AsType[*cm.RejectedError](err); !ok || len(rejected.PrivateData) == 0 {
			t.Errorf("%q gave %v, want a rejection with its reason", privateData, err)
		}
	}
}

func TestServerRefusesARunWhileOthersHoldItsMemory(t *testing.T) {
	device := must(verbs.Open(verbs.DeviceOptions{}))
	listener := must(cm.Listen(t.Context(), "127.0.0.1:0", cm.Options{}))
	defer listener.Close()
	server := Server{memory: DefaultServerMemory - 1<<20}
	go func() {
		for range 2 {
			go server.Serve(t.Context(), device, must(listener.Next(t.Context())), func(*cm.Conn) {}) //nolint:errcheck // the client hears of it
		}
	}()
	c := Config{Op: Write, Mode: Latency, Wait: Poll, Size: 1 << 20, Duration: 1}
	_, err := Run(t.Context(), device, listener.Addr().String(), cm.Options{}, c)
	if rejected, ok := errors.AsType[*cm.RejectedError](err); !ok || !strings.Contains(string(rejected.PrivateData), "in use by other runs") {
		t.Errorf("a large run gave %v", err)
	}
	c.Size = 1
	if _, err := Run(t.Context(), device, listener.Addr().String(), cm.Options{}, c); err != nil {
		t.Errorf("a small run gave %v", err)
	}
}

func TestAFullRunRejectsAFurtherConnection(t *testing.T) {
	device, address := startServer(t)
	e := must(newEndpoint(device, must(Config{Op: Write, Mode: Bandwidth, Wait: Event, Size: 8, Duration: 1}.Resolved())))
	defer e.close()
	options := cm.Options{PrivateData: encode(newHello(&e.Config))}
	must(cm.Dial(t.Context(), address, must(e.addQP()), options))
	_, err := cm.Dial(t.Context(), address, must(e.addQP()), options)
	if rejected, ok := errors.AsType[*cm.RejectedError](err); !ok || !strings.Contains(string(rejected.PrivateData), "all its connections") {
		t.Errorf("the second connection of a run of one gave %v", err)
	}
}
