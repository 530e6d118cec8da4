package cm_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// patience ends a test that hangs. No test that passes waits for it.
const patience = time.Minute

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError checks an error's chain, and that its text has the given words.
func wantError(t *testing.T, err, target error, words ...string) {
	t.Helper()
	for _, word := range append(words, "") {
		if !errors.Is(err, target) || !strings.Contains(err.Error(), word) {
			t.Fatalf("got error %v, want %v with the words %q", err, target, words)
		}
	}
}

// patient lifts the time limits that a test has not set.
func patient(o cm.Options) cm.Options {
	for _, limit := range []*time.Duration{&o.ConnectTimeout, &o.ReplyTimeout, &o.RequestTimeout, &o.ReadyTimeout} {
		if *limit == 0 {
			*limit = patience
		}
	}
	return o
}

// testQP makes a QP that is aborted at the end of the test.
func testQP(t *testing.T) end {
	e := newEnd()
	t.Cleanup(func() {
		e.qp.Abort()
		e.close()
	})
	return e
}

// exchange checks that a Send from one end reaches the other.
func exchange(t *testing.T, from, to end) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	must(to.qp.PostRecv(verbs.RecvWR{}))
	must(from.qp.PostSend(verbs.SendWR{}))
	wcs := make([]verbs.WC, 1)
	_, err := to.cq.Wait(ctx, wcs)
	check(t, errors.Join(err, wcs[0].Err))
}

// background runs one side of a start-up, and gives a function that waits for its result.
func background[T any](run func() (T, error)) func() (T, error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = run()
		done <- err
	}()
	return func() (T, error) {
		err := <-done
		return value, err
	}
}

func dial(t *testing.T, address net.Addr, e end, options cm.Options) func() (*cm.Conn, error) {
	return background(func() (*cm.Conn, error) { return cm.Dial(t.Context(), address.String(), e.qp, patient(options)) })
}

func listen(t *testing.T, options cm.Options) *cm.Listener {
	listener := must(cm.Listen(t.Context(), "127.0.0.1:0", patient(options)))
	t.Cleanup(func() { check(t, listener.Close()) })
	return listener
}

func next(t *testing.T, listener *cm.Listener) *cm.Request {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	request, err := listener.Next(ctx)
	check(t, err)
	return request
}

// establish dials the listener and accepts, and checks that the connection works both ways.
func establish(t *testing.T, listener *cm.Listener, client end, options cm.Options) (initiator, responder *cm.Conn) {
	t.Helper()
	server, dialled := testQP(t), dial(t, listener.Addr(), client, options)
	responder, acceptErr := next(t, listener).Accept(t.Context(), server.qp, cm.Answer{PrivateData: options.PrivateData})
	initiator, err := dialled()
	check(t, errors.Join(acceptErr, err))
	exchange(t, client, server)
	exchange(t, server, client)
	return initiator, responder
}

// plainListener is a TCP server that the test plays itself.
func plainListener(t *testing.T) net.Listener {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func scripted(t *testing.T, conn net.Conn) *peer.MPA {
	t.Cleanup(func() { _ = conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	return &peer.MPA{Conn: conn}
}

// scriptedResponder makes e dial a scripted peer, which answers with reply.
func scriptedResponder(t *testing.T, e end, reply mpa.Frame) (*peer.Peer, mpa.Frame, error) {
	t.Helper()
	listener := plainListener(t)
	dialled := dial(t, listener.Addr(), e, cm.Options{})
	link := scripted(t, must(listener.Accept()))
	reply.Kind = mpa.Reply
	request, err := link.Respond(func(mpa.Frame) mpa.Frame { return reply })
	check(t, err)
	_, err = dialled()
	return peer.New(link, patience), request, err
}

// wantHangUp checks that a connection ends with not a byte sent.
func wantHangUp(t *testing.T, link *peer.MPA) {
	t.Helper()
	n, err := link.Read(make([]byte, 1))
	if outcome := peer.OutcomeOf(err); n > 0 || outcome != peer.Closed && outcome != peer.Reset {
		t.Fatalf("got %v, want the connection closed", outcome)
	}
}
