package sctpadapt_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/sctpadapt"
	"github.com/iwarp/iwarp/sctpadapt/kernelsctp"
	"github.com/iwarp/iwarp/sctpadapt/udpsctp"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// patience ends a test that hangs. No test that passes waits for it.
const patience = time.Minute

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t testing.TB, err, target error, words string) {
	t.Helper()
	if !errors.Is(err, target) || !strings.Contains(err.Error(), words) {
		t.Fatalf("got error %v, want %v with %q", err, target, words)
	}
}

func await[T any](t testing.TB, c <-chan T) T {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(patience):
		t.Fatal("waited in vain")
		panic("unreachable")
	}
}

func closing[T interface{ Close() error }](t testing.TB, object T) T {
	t.Cleanup(func() { check(t, object.Close()) })
	return object
}

// backEnd makes bare associations. A nil indication is DDP's.
type backEnd struct {
	scheme string
	dial   func(ctx context.Context, hostPort string, indication *uint32) (sctpadapt.Association, error)
	listen func(ctx context.Context, indication *uint32) (sctpadapt.Listener, error)
}

var (
	overUDP = backEnd{
		cm.SCTPUDP,
		func(ctx context.Context, hostPort string, indication *uint32) (sctpadapt.Association, error) {
			return udpsctp.Dial(ctx, hostPort, udpsctp.Config{Indication: indication})
		},
		func(ctx context.Context, indication *uint32) (sctpadapt.Listener, error) {
			return udpsctp.Listen(ctx, "127.0.0.1:0", udpsctp.Config{Indication: indication})
		},
	}
	inKernel = backEnd{
		cm.SCTP,
		func(ctx context.Context, hostPort string, indication *uint32) (sctpadapt.Association, error) {
			return kernelsctp.Dial(ctx, hostPort, kernelsctp.Config{Indication: indication})
		},
		func(ctx context.Context, indication *uint32) (sctpadapt.Listener, error) {
			return kernelsctp.Listen(ctx, "127.0.0.1:0", kernelsctp.Config{Indication: indication})
		},
	}
)

func eachBackEnd(t *testing.T, test func(*testing.T, backEnd)) {
	t.Run("SCTP over UDP", func(t *testing.T) { test(t, overUDP) })
	t.Run("SCTP in the kernel", func(t *testing.T) {
		probe, err := inKernel.listen(t.Context(), nil)
		if errors.Is(err, kernelsctp.ErrUnsupported) && os.Getenv("SIWLAB_GUEST") == "" {
			t.Skip("this system has no kernel SCTP; package interop runs this test in a guest that has")
		}
		check(t, err)
		check(t, probe.Close())
		test(t, inKernel)
	})
}

// host is a device with a region that everyone may read and write.
type host struct {
	t      testing.TB
	pd     *verbs.PD
	memory []byte
	mr     *verbs.MR
}

func newHost(t testing.TB) *host {
	pd := closing(t, must(closing(t, must(verbs.Open(verbs.DeviceOptions{CloseTimeout: patience}))).AllocPD()))
	memory := make([]byte, 1<<20)
	return &host{t, pd, memory, closing(t, must(pd.RegisterMR(memory, verbs.AccessLocalWrite|verbs.AccessRemoteWrite|verbs.AccessRemoteRead)))}
}

// end is a QP with a CQ of its own.
type end struct {
	*host
	*verbs.QP
	cq   *verbs.CQ
	conn *cm.Conn
}

func (h *host) newEnd() *end {
	cq := closing(h.t, must(h.pd.Device().CreateCQ(32)))
	qp := must(h.pd.CreateQP(verbs.QPConfig{SendCQ: cq, RecvCQ: cq, MaxSendWR: 16, MaxRecvWR: 16, MaxSendSGE: 1, MaxRecvSGE: 1, MaxInline: 64}))
	return &end{host: h, QP: closing(h.t, qp), cq: cq}
}

func (e *end) next() verbs.WC {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var wcs [1]verbs.WC
	must(e.cq.Wait(ctx, wcs[:]))
	return wcs[0]
}

func (e *end) ended() error {
	await(e.t, e.Done())
	return e.Err()
}

func (e *end) expectSend() { must(e.PostRecv(verbs.RecvWR{})) }
func (e *end) send()       { must(e.PostSend(verbs.SendWR{Op: verbs.OpSend})) }

// works sends an empty message each way.
func works(a, b *end) {
	a.t.Helper()
	for _, pair := range [][2]*end{{a, b}, {b, a}} {
		pair[1].expectSend()
		pair[0].send()
		check(a.t, pair[1].next().Err)
	}
}

// site is a listener and two hosts.
type site struct {
	t              testing.TB
	options        cm.Options
	client, server *host
	listener       *cm.Listener
	address        string
}

func newSite(t testing.TB, b backEnd, options cm.Options) *site {
	options.ConnectTimeout, options.ReplyTimeout, options.ReadyTimeout = patience, patience, patience
	if options.RequestTimeout == 0 {
		options.RequestTimeout = patience
	}
	s := &site{t: t, options: options, client: newHost(t), server: newHost(t)}
	s.listener = closing(t, must(cm.Listen(t.Context(), b.scheme+"://127.0.0.1:0", options)))
	s.address = s.listener.Addr().String()
	return s
}

func (s *site) hostPort() string { return s.listener.Addr().(sctpadapt.Addr).HostPort }

func (s *site) request() *cm.Request {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	return must(s.listener.Next(ctx))
}

func (s *site) dial(e *end) <-chan error {
	result := make(chan error, 1)
	go func() {
		var err error
		e.conn, err = cm.Dial(s.t.Context(), s.address, e.QP, s.options)
		result <- err
	}()
	return result
}

func (s *site) accept() *end {
	e := s.server.newEnd()
	e.conn = must(s.request().Accept(s.t.Context(), e.QP, cm.Answer{}))
	return e
}

func (s *site) connect() (client, server *end) {
	client = s.client.newEnd()
	dialled := s.dial(client)
	server = s.accept()
	check(s.t, await(s.t, dialled))
	return client, server
}

// script is a bare association with the site's listener.
func (s *site) script(b backEnd) *peer.SCTP {
	return scripted(s.t, must(b.dial(s.t.Context(), s.hostPort(), nil)))
}

func scripted(t testing.TB, association sctpadapt.Association) *peer.SCTP {
	link := peer.NewSCTP(association)
	check(t, link.SetReadDeadline(time.Now().Add(patience)))
	t.Cleanup(func() { check(t, link.Close(true)) })
	return link
}
