package verbs_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/iwarp/iwarp/internal/lossy"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// transport is one way to carry a connection. The same tests run over all of them.
type transport struct {
	name string
	// open prepares one connection, whose responder has the given options.
	open func(t testing.TB, responder cm.Options) route
	// noHalfClose is set if one end's close ends both directions, and so looks like a reset.
	noHalfClose bool
	// pumped is set if only a read can find out that the connection has failed.
	pumped bool
}

// route is the two ends of a connection before its start-up. A test calls next, and meanwhile
// either dial or script.
type route struct {
	next func(ctx context.Context) (*cm.Request, error)
	dial func(ctx context.Context, qp *verbs.QP, options cm.Options) (*cm.Conn, error)
	// script starts up a scripted initiator that offers terms. If nil, such tests are skipped.
	script func(terms llp.Terms) (peer.Link, error)
}

var transports = []transport{
	tcp,
	{name: "TCP with markers", open: overTCP(func(o *cm.Options) { o.Markers = true })},
	{name: "TCP without CRC", open: overTCP(func(o *cm.Options) { o.NoCRC = true })},
	{name: "TLS", open: overConns(tlsPair), pumped: true},
	{name: "pipe", open: overConns(func(testing.TB) (net.Conn, net.Conn) { return net.Pipe() }), noHalfClose: true, pumped: true},
	{name: "SCTP in the kernel", open: overKernelSCTP},
	{name: "SCTP over UDP", open: overUDP(nil)},
	{name: "SCTP over lossy UDP", open: overUDP(&lossy.Faults{Seed: 1, Loss: 0.01, Duplication: 0.02, Reordering: 0.05})},
}

var tcp = transport{name: "TCP", open: overTCP(func(*cm.Options) {})}

// overListener goes through cm.Listen and cm.Dial, with adjust applied to the options of both.
func overListener(t testing.TB, scheme string, responder cm.Options, adjust func(*cm.Options)) (route, net.Addr) {
	adjust(&responder)
	listener, err := cm.Listen(t.Context(), scheme+"://127.0.0.1:0", responder)
	check(t, err)
	t.Cleanup(func() { check(t, listener.Close()) })
	return route{
		next: listener.Next,
		dial: func(ctx context.Context, qp *verbs.QP, options cm.Options) (*cm.Conn, error) {
			adjust(&options)
			return cm.Dial(ctx, listener.Addr().String(), qp, options)
		},
	}, listener.Addr()
}

func overTCP(adjust func(*cm.Options)) func(testing.TB, cm.Options) route {
	return func(t testing.TB, responder cm.Options) route {
		r, address := overListener(t, "tcp", responder, adjust)
		r.script = func(terms llp.Terms) (peer.Link, error) {
			conn, err := net.Dial("tcp", address.String())
			if err != nil {
				return nil, err
			}
			var options cm.Options
			adjust(&options)
			return scriptMPA(conn, options, terms)
		}
		return r
	}
}

// overConns starts RDMA on connections that the application has made.
func overConns(pair func(testing.TB) (client, server net.Conn)) func(testing.TB, cm.Options) route {
	return func(t testing.TB, responder cm.Options) route {
		client, server := pair(t)
		return route{
			next: func(ctx context.Context) (*cm.Request, error) { return cm.Server(ctx, server, responder) },
			dial: func(ctx context.Context, qp *verbs.QP, options cm.Options) (*cm.Conn, error) {
				return cm.Client(ctx, client, qp, options)
			},
			script: func(terms llp.Terms) (peer.Link, error) { return scriptMPA(client, cm.Options{}, terms) },
		}
	}
}

func scriptMPA(conn net.Conn, options cm.Options, terms llp.Terms) (peer.Link, error) {
	link := &peer.MPA{Conn: conn}
	_, err := link.Initiate(mpa.Frame{Revision: 2, CRC: !options.NoCRC, Markers: options.Markers, Terms: &terms})
	return link, err
}

func tcpPair(t testing.TB) (client, server net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	client, err = net.Dial("tcp", listener.Addr().String())
	check(t, err)
	server, err = listener.Accept()
	check(t, err)
	return client, server
}

func tlsPair(t testing.TB) (client, server net.Conn) {
	client, server = tcpPair(t)
	return tls.Client(client, tlsConfig()), tls.Server(server, tlsConfig())
}

// tlsConfig serves both ends: it has a certificate, and trusts only that.
var tlsConfig = sync.OnceValue(func() *tls.Config {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{DNSNames: []string{"localhost"}, NotAfter: time.Now().Add(24 * time.Hour)}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	roots := x509.NewCertPool()
	roots.AddCert(must(x509.ParseCertificate(der)))
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
		RootCAs:      roots, ServerName: "localhost",
	}
})
