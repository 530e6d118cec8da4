package proxy_test

import (
	"context"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/iwarp/iwarp/fault"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/internal/proxy"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rdmap"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func listen(t *testing.T, scheme string) (*peer.Listener, peer.Address) {
	listener := must(must(peer.ParseAddress(scheme + "://127.0.0.1:0")).Listen(t.Context()))
	t.Cleanup(func() { _ = listener.Close() })
	return listener, must(peer.ParseAddress(listener.Addr().String()))
}

// serve runs a proxy until stop, and gives its address and its server's listener.
func serve(t *testing.T, scheme string, p proxy.Proxy) (front peer.Address, back *peer.Listener, stop func()) {
	listener, front := listen(t, scheme)
	back, p.To = listen(t, scheme)
	if p.Watch == nil {
		p.Watch = func(_, _ net.Addr) (fault.Observer, func()) { return fault.Observer{}, func() {} }
	}
	ctx, stop := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := p.Serve(ctx, listener); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(serving.Wait)
	return front, back, stop
}

func connect(t *testing.T, scheme string, faults ...string) (client, server peer.Wire, stop func()) {
	return connectThrough(t, scheme, proxy.Proxy{Faults: fault.MustParse(faults...)})
}

func connectThrough(t *testing.T, scheme string, p proxy.Proxy) (client, server peer.Wire, stop func()) {
	p.Timeout = time.Minute
	front, back, stop := serve(t, scheme, p)
	client, server = must(front.Dial(t.Context())).Wire(), must(back.Accept(t.Context())).Wire()
	t.Cleanup(func() { _, _ = client.Close(true), server.Close(true) })
	var responding sync.WaitGroup
	responding.Go(func() {
		must(server.Respond(func(mpa.Frame) mpa.Frame { return mpa.Frame{Kind: mpa.Reply, Revision: 1} }))
	})
	must(client.Initiate(mpa.Frame{Revision: 1}))
	responding.Wait()
	return client, server, stop
}

func TestEachEndingPasses(t *testing.T) {
	for _, scheme := range []string{"tcp", "sctp+udp"} {
		for name, want := range map[string]peer.Outcome{"close": peer.Closed, "abort": peer.Reset, "stop": peer.Reset} {
			t.Run(scheme+","+name, func(t *testing.T) {
				client, server, stop := connect(t, scheme)
				if name == "stop" {
					stop()
				} else {
					_ = client.Close(name == "abort")
				}
				if got := peer.New(server, time.Minute).Next(); got.Outcome != want {
					t.Errorf("the server saw %v", got)
				}
			})
		}
	}
}

func TestSCTPMessagesCountInTheirSendersOrder(t *testing.T) {
	client, server, _ := connect(t, "sctp+udp", "bad-msn,at=1")
	session := client.(peer.Session)
	chunks := session.SegmentChunks(peer.Untagged(rdmap.OpSend, 1, nil).Bytes(), peer.Untagged(rdmap.OpSend, 2, nil).Bytes())
	if err := session.WriteChunks(chunks[1], chunks[0]); err != nil {
		t.Fatal(err)
	}
	p := peer.New(server, time.Minute)
	if first, second := p.Next().Message.MSN, p.Next().Message.MSN; first < 1<<31 || second != 2 {
		t.Errorf("the MSNs are %d and %d", first, second)
	}
}

func TestAClientIsResetIfTheDialFails(t *testing.T) {
	refused := make(chan error, 1)
	front, _, _ := serve(t, "tcp", proxy.Proxy{Timeout: -1, Refused: func(_ net.Addr, why error) { refused <- why }})
	client, err := front.Dial(t.Context()) // the reset may come this early
	if err == nil {
		defer client.Conn.Close()
		_, err = client.Conn.Read(make([]byte, 1))
	}
	if why := <-refused; why == nil || peer.OutcomeOf(err) != peer.Reset {
		t.Errorf("refused for %v; the client saw %v", why, err)
	}
}

func TestAConnectionStalledBothWaysIsFreedWhenItsEndsHangUp(t *testing.T) {
	for _, scheme := range []string{"tcp", "sctp+udp"} {
		t.Run(scheme, func(t *testing.T) {
			struck, freed := make(chan fault.Strike, 2), make(chan struct{})
			client, server, _ := connectThrough(t, scheme, proxy.Proxy{
				Faults: fault.MustParse("stall"),
				Watch: func(_, _ net.Addr) (fault.Observer, func()) {
					return fault.Observer{Struck: func(s fault.Strike) { struck <- s }}, func() { close(freed) }
				},
			})
			// More than the relay queues, so that it has to drop them to see the close.
			sends := slices.Repeat([]peer.Segment{peer.Untagged(rdmap.OpSend, 1, nil)}, 300)
			for _, end := range []peer.Wire{client, server} {
				if err := peer.New(end, time.Minute).Post(sends...); err != nil {
					t.Fatal(err)
				}
				<-struck
			}
			var closing sync.WaitGroup
			closing.Go(func() { _ = client.Close(false) })
			closing.Go(func() { _ = server.Close(false) })
			closing.Wait()
			<-freed
		})
	}
}
