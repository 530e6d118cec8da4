package profile_test

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/iwarp/iwarp/profile"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// patience ends a test that hangs. No test that passes waits for it.
const patience = time.Minute

var patient = cm.Options{ConnectTimeout: patience, ReplyTimeout: patience, RequestTimeout: patience, ReadyTimeout: patience}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func closing[T io.Closer](t *testing.T, object T) T {
	t.Cleanup(func() { _ = object.Close() })
	return object
}

func wantError(t *testing.T, err, target error, words string) {
	t.Helper()
	if !errors.Is(err, target) || err != nil && !strings.Contains(err.Error(), words) {
		t.Errorf("got error %v, want %v with %q", err, target, words)
	}
}

// node is a device with one QP, and memory that the peer may use.
type node struct {
	t      *testing.T
	device *verbs.Device
	pd     *verbs.PD
	cq     *verbs.CQ
	qp     *verbs.QP
	memory *verbs.MR
}

func newNode(t *testing.T, p *profile.Profile) *node {
	n := &node{t: t, device: closing(t, must(verbs.Open(verbs.DeviceOptions{Profile: p})))}
	n.pd, n.cq = closing(t, must(n.device.AllocPD())), closing(t, must(n.device.CreateCQ(16)))
	n.memory = n.register(verbs.AccessLocalWrite | verbs.AccessRemoteWrite | verbs.AccessRemoteRead | verbs.AccessRemoteAtomic)
	n.qp = closing(t, must(n.pd.CreateQP(verbs.QPConfig{
		SendCQ: n.cq, RecvCQ: n.cq, MaxSendWR: 4, MaxRecvWR: 4, MaxSendSGE: 3, SignalAll: true,
	})))
	must(n.qp.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{n.memory.SGE()}}))
	return n
}

func (n *node) register(access verbs.Access) *verbs.MR {
	return closing(n.t, must(n.pd.RegisterMR(make([]byte, 64), access)))
}

func (n *node) next() verbs.WC {
	ctx, cancel := context.WithTimeout(n.t.Context(), patience)
	defer cancel()
	var wcs [1]verbs.WC
	must(n.cq.Wait(ctx, wcs[:]))
	return wcs[0]
}

// do gives the error of the post, or else that of the completion.
func (n *node) do(wr verbs.SendWR) error {
	if _, err := n.qp.PostSend(wr); err != nil {
		return err
	}
	return n.next().Err
}

// connect gives what each end made of the start-up.
func connect(t *testing.T, address string, client, server *node, options cm.Options) (conn *cm.Conn, dialErr, acceptErr error) {
	listener := must(cm.Listen(t.Context(), address, patient))
	ctx, cancel := context.WithCancel(t.Context())
	accepted := make(chan error)
	go func() {
		var last error
		for {
			request, err := listener.Next(ctx)
			if err != nil {
				accepted <- last
				return
			}
			_, last = request.Accept(t.Context(), server.qp, cm.Answer{})
			_ = request.Close()
		}
	}()
	options.ConnectTimeout, options.ReplyTimeout = patience, patience
	conn, dialErr = cm.Dial(ctx, listener.Addr().String(), client.qp, options)
	cancel()
	acceptErr = <-accepted
	_ = listener.Close()
	return conn, dialErr, acceptErr
}

func pair(t *testing.T, clientProfile, serverProfile *profile.Profile) (client, server *node) {
	client, server = newNode(t, clientProfile), newNode(t, serverProfile)
	if _, dialErr, acceptErr := connect(t, ":0", client, server, cm.Options{}); dialErr != nil || acceptErr != nil {
		t.Fatal(dialErr, acceptErr)
	}
	return client, server
}

func listenTCP(t *testing.T) net.Listener { return closing(t, must(net.Listen("tcp", "127.0.0.1:0"))) }
