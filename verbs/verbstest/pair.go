// Package verbstest gives a Go test two connected RNICs in one call.
//
//	func TestHello(t *testing.T) {
//		client, server := verbstest.Pair(t, verbstest.Options{})
//		inbox := server.Register(make([]byte, 64), verbs.AccessLocalWrite)
//		server.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{inbox.SGE()}})
//
//		client.PostSend(verbs.SendWR{SGL: []verbs.SGE{client.Register([]byte("hello"), 0).SGE()}})
//		if got := inbox.Bytes()[:server.Wait().Len]; string(got) != "hello" {
//			t.Errorf("got %q", got)
//		}
//	}
//
// Everything is cleaned up with the test, which fails on the mistakes that hardware punishes at
// random: a send buffer changed while posted, a region deregistered while in use, and objects
// that were never closed. A pair in memory works inside a bubble of testing/synctest.
package verbstest

import (
	"cmp"
	"context"
	"slices"
	"testing"
	"time"

	"github.com/iwarp/iwarp/fault"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// The defaults of [Options].
const (
	DefaultTimeout = time.Minute
	DefaultDepth   = 128
	DefaultSGE     = 2
	DefaultInline  = 64
)

// Options configure a pair. The zero value gives one in memory, with all the checks.
type Options struct {
	Transport Transport
	// Client is the initiator, and Server the responder.
	Client, Server EndOptions
	// Timeout limits the start-up and each wait of an [End], [DefaultTimeout] if 0.
	Timeout time.Duration
	// Unchecked turns the checks for mistakes off, as a benchmark wants. An object that is left
	// open then still keeps its device from closing, which fails the test.
	Unchecked bool
	// Faults are injected between the two ends, as Seed decides. Each strike is logged.
	Faults []fault.Fault
	Seed   uint64
}

// EndOptions configure one end.
type EndOptions struct {
	// Device configures the end's own device. Its Auditor is the pair's.
	Device verbs.DeviceOptions
	// Conn configures the start-up. The server's PrivateData goes into its answer.
	Conn cm.Options
	// Configure may change the QP's configuration. The end has its Device, PD and CQ by then.
	Configure func(end *End, config *verbs.QPConfig)
	// Prepare runs before the QP is connected, to post receives for a peer that sends at once.
	Prepare func(end *End)
}

// Pair connects two new devices. It skips the test if the system lacks the transport.
func Pair(t testing.TB, options Options) (client, server *End) {
	t.Helper()
	p := &pair{t: t, timeout: cmp.Or(options.Timeout, DefaultTimeout)}
	if !options.Unchecked {
		p.auditor = &verbs.Auditor{Report: p.report}
	}
	t.Cleanup(p.close)
	client, server = p.newEnd(options.Client), p.newEnd(options.Server)

	ctx, cancel := context.WithTimeout(context.Background(), p.timeout)
	defer cancel()
	answer := cm.Answer{PrivateData: options.Server.Conn.PrivateData}
	r := options.Transport.open(ctx, t, p.patient(options.Server.Conn), newDetour(t, &options))
	accepted := make(chan error, 1)
	go func() {
		request, err := r.next(ctx)
		if err == nil {
			defer request.Close()
			server.Conn, err = request.Accept(ctx, server.QP, answer)
		}
		accepted <- err
	}()
	var err error
	if client.Conn, err = r.dial(ctx, client.QP, p.patient(options.Client.Conn)); err != nil {
		cancel()
		t.Fatalf("verbstest: the client could not connect: %v (the server: %v)", err, <-accepted)
	}
	p.must(<-accepted)
	return client, server
}

// pair is what two ends share.
type pair struct {
	t       testing.TB
	timeout time.Duration
	auditor *verbs.Auditor
	ends    []*End
}

// patient gives each step of the start-up the pair's time, unless it has its own.
func (p *pair) patient(o cm.Options) cm.Options {
	for _, timeout := range []*time.Duration{&o.ConnectTimeout, &o.ReplyTimeout, &o.RequestTimeout, &o.ReadyTimeout} {
		*timeout = cmp.Or(*timeout, p.timeout)
	}
	return o
}

func (p *pair) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatalf("verbstest: %v", err)
	}
}

func (p *pair) complain(err error) {
	if err != nil {
		p.t.Errorf("verbstest: %v", err)
	}
}

func (p *pair) report(m *verbs.Mistake) { p.t.Errorf("verbstest: %s: %v", m.Origin, m) }

// close goes by kind across both ends, because a device waits for its peer's QP to close.
func (p *pair) close() {
	for _, e := range p.ends {
		if e.QP != nil {
			p.complain(e.QP.Close())
		}
	}
	if p.auditor != nil {
		for _, leak := range p.auditor.Leaks() {
			if !p.owns(leak.Object) {
				p.report(leak)
			}
			p.complain(leak.Object.Close())
		}
	}
	for _, e := range p.ends {
		for _, object := range slices.Backward(e.owned) {
			p.complain(object.Close())
		}
	}
}
