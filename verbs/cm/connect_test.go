package cm_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

func TestOptionsAreNegotiated(t *testing.T) {
	const model = "peer-to-peer (ready-to-receive by Write)"
	for want, c := range map[string]struct{ initiator, responder cm.Options }{
		"MPA revision 1, CRC, IRD 32, ORD 32, client-server":        {initiator: cm.Options{Revision: 1, PrivateData: make([]byte, 512)}},
		"MPA revision 2, CRC, IRD 32, ORD 32, client-server":        {initiator: cm.Options{ClientServer: true, NoCRC: true}},
		"MPA revision 2, no CRC, IRD 32, ORD 32, " + model:          {cm.Options{NoCRC: true}, cm.Options{NoCRC: true}},
		"MPA revision 2, CRC, markers in, IRD 32, ORD 32, " + model: {initiator: cm.Options{Markers: true, PrivateData: make([]byte, 508)}},
		"MPA revision 2, CRC, markers out, IRD 32, ORD 0, " + model: {responder: cm.Options{Markers: true, Depths: &cm.Depths{ORD: 99}}},
		"MPA revision 2, CRC, IRD 200, ORD 300, " + model:           {initiator: cm.Options{Depths: &cm.Depths{IRD: 200, ORD: 300, Unnegotiated: true}}},
		"MPA revision 1, CRC, markers in, IRD 1, ORD 2, client-server": {
			cm.Options{Markers: true, Depths: &cm.Depths{IRD: 1, ORD: 2}}, cm.Options{Revision: 1}, // a second try
		},
	} {
		ours, theirs := establish(t, listen(t, c.responder), testQP(t), c.initiator)
		if ours.String() != want {
			t.Errorf("got %q, want %q", ours, want)
		}
		if !bytes.Equal(theirs.PrivateData, c.initiator.PrivateData) || !bytes.Equal(ours.PrivateData, c.initiator.PrivateData) {
			t.Errorf("%s: the private data changed", want)
		}
	}
}

// RFC 6581 9.1.
func TestEachEndSeesTheOthersDepths(t *testing.T) {
	ours, theirs := establish(t, listen(t, cm.Options{Depths: &cm.Depths{IRD: 3, ORD: 4}}), testQP(t), cm.Options{Depths: &cm.Depths{IRD: 5, ORD: 6}})
	if theirs.Terms.IRD != 5 || theirs.Terms.ORD != 6 || ours.Terms.IRD != 3 || ours.Terms.ORD != 4 {
		t.Fatalf("the responder saw %+v and the initiator %+v", theirs.Terms, ours.Terms)
	}
}

func TestIPv6(t *testing.T) {
	listener, err := cm.Listen(t.Context(), "[::1]:0", patient(cm.Options{}))
	if err != nil {
		t.Skipf("no IPv6 loopback: %v", err)
	}
	defer listener.Close()
	if conn, _ := establish(t, listener, testQP(t), cm.Options{}); !conn.RemoteAddr.(*net.TCPAddr).IP.Equal(net.IPv6loopback) {
		t.Fatalf("connected to %v", conn.RemoteAddr)
	}
}

func TestListenerWithoutAHostBindsLoopback(t *testing.T) {
	for _, address := range []string{":0", " TCP://:0/ "} {
		listener := must(cm.Listen(t.Context(), address, cm.Options{}))
		if check(t, listener.Close()); !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
			t.Errorf("%q binds %v", address, listener.Addr())
		}
	}
}

func TestRefusalIsDistinctAndANewDialWorks(t *testing.T) {
	// The port of a connection's dialling end has no listener, and nobody else can take it.
	client, taken := testQP(t), scripted(t, must(net.Dial("tcp", plainListener(t).Addr().String())))
	_, err := dial(t, taken.LocalAddr(), client, cm.Options{})()
	wantError(t, err, cm.ErrRefused, "nothing listens")
	establish(t, listen(t, cm.Options{}), client, cm.Options{})
}

func TestRejectionCarriesItsReasonAndANewDialWorks(t *testing.T) {
	client, listener := testQP(t), listen(t, cm.Options{})
	dialled := dial(t, listener.Addr(), client, cm.Options{})
	request := next(t, listener)
	check(t, request.Reject(t.Context(), cm.Answer{PrivateData: []byte("no"), Depths: &cm.Depths{ORD: 99}}))
	_, err := dialled()
	if rejected, ok := errors.AsType[*cm.RejectedError](err); !ok || string(rejected.PrivateData) != "no" || rejected.Terms.ORD != 99 {
		t.Fatalf("got %v", err)
	}
	_, err = request.Accept(t.Context(), testQP(t).qp, cm.Answer{})
	wantError(t, err, verbs.ErrInvalid, "answered")
	establish(t, listener, client, cm.Options{})
}

func TestManyRequestsAtOnceAreAllServed(t *testing.T) {
	for _, backlog := range []int{0, 2} {
		listener := listen(t, cm.Options{Backlog: backlog})
		scripted(t, must(net.Dial("tcp", listener.Addr().String()))) // a silent client holds up nobody
		var results []func() (*cm.Conn, error)
		for i := range byte(40) {
			results = append(results, dial(t, listener.Addr(), testQP(t), cm.Options{PrivateData: []byte{i}}))
		}
		for range results {
			request := next(t, listener)
			must(request.Accept(t.Context(), testQP(t).qp, cm.Answer{PrivateData: request.PrivateData}))
		}
		for i, dialled := range results {
			if conn, err := dialled(); err != nil || conn.PrivateData[0] != byte(i) {
				t.Fatalf("client %d got %v and %v", i, conn, err)
			}
		}
	}
}

// RFC 5044 7.1.2 and 7.1.3. A rejection leaves the connection to the application.
func TestRDMAStartsAfterPlainTrafficAndAfterARejection(t *testing.T) {
	web := httptest.NewTLSServer(nil) // for its certificate
	trusting := web.Client().Transport.(*http.Transport).TLSClientConfig
	trusting.ServerName = "127.0.0.1"
	web.Close()
	for _, secure := range []bool{false, true} {
		listener := plainListener(t)
		near, far := must(net.Dial("tcp", listener.Addr().String())), must(listener.Accept())
		chat := func() {
			echoed := background(func() (int64, error) { return io.CopyN(far, far, 5) })
			must(near.Write([]byte("hello")))
			must(io.ReadFull(near, make([]byte, 5)))
			must(echoed())
		}
		if chat(); secure {
			near, far = tls.Client(near, trusting), tls.Server(far, web.TLS)
			chat()
		}
		client, server, options := testQP(t), testQP(t), patient(cm.Options{Markers: true})
		initiate := func() (*cm.Conn, error) { return cm.Client(t.Context(), near, client.qp, options) }

		dialled := background(initiate)
		check(t, must(cm.Server(t.Context(), far, options)).Reject(t.Context(), cm.Answer{}))
		if _, err := dialled(); !errors.As(err, new(*cm.RejectedError)) {
			t.Fatalf("got %v, want a rejection", err)
		}
		chat()

		dialled = background(initiate)
		must(must(cm.Server(t.Context(), far, options)).Accept(t.Context(), server.qp, cm.Answer{}))
		must(dialled())
		exchange(t, server, client)
		exchange(t, client, server)
	}
}

func TestContextsAndCloseEndTheWaits(t *testing.T) {
	listener := listen(t, cm.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	client := testQP(t)
	dialled := background(func() (*cm.Conn, error) {
		return cm.Dial(ctx, listener.Addr().String(), client.qp, patient(cm.Options{}))
	})
	defer next(t, listener).Close()
	cancel()
	_, err := dialled()
	wantError(t, err, context.Canceled)
	_, err = listener.Next(ctx)
	wantError(t, err, context.Canceled)
	check(t, errors.Join(client.qp.Connectable(), listener.Close()))
	_, err = listener.Next(t.Context())
	wantError(t, err, verbs.ErrClosed)
}

func TestBadArgumentsAreRefused(t *testing.T) {
	listener, idle, used := listen(t, cm.Options{}), testQP(t), testQP(t)
	establish(t, listener, used, cm.Options{})
	refused := func(address string, qp *verbs.QP, options cm.Options) {
		t.Helper()
		_, err := cm.Dial(t.Context(), address, qp, options)
		wantError(t, err, verbs.ErrInvalid)
	}
	address := listener.Addr().String()
	for _, options := range []cm.Options{
		{PrivateData: make([]byte, 509)}, {Revision: 1, PrivateData: make([]byte, 513)}, {Revision: 3}, {RTR: llp.RTRAny + 1},
		{Depths: &cm.Depths{IRD: -1}}, {Depths: &cm.Depths{ORD: cm.MaxDepth + 1}}, {ReplyTimeout: -1}, {Backlog: -1},
	} {
		refused(address, idle.qp, options)
	}
	refused("127.0.0.1", idle.qp, cm.Options{})
	refused("http://"+address, idle.qp, cm.Options{})
	refused(address, nil, cm.Options{})
	refused(address, used.qp, cm.Options{})

	// A wrong answer leaves the request open.
	dialled, server := dial(t, listener.Addr(), idle, cm.Options{}), testQP(t)
	request := next(t, listener)
	_, err := request.Accept(t.Context(), server.qp, cm.Answer{PrivateData: make([]byte, 509)})
	wantError(t, err, verbs.ErrInvalid)
	_, err = request.Accept(t.Context(), used.qp, cm.Answer{})
	wantError(t, err, verbs.ErrInvalid)
	must(request.Accept(t.Context(), server.qp, cm.Answer{}))
	must(dialled())
}
