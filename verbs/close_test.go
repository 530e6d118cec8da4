package verbs_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

func TestDisconnectDeliversWhatWasPosted(t *testing.T) {
	t.Parallel()
	const size = 4 << 20
	eachPair(t, func(t *testing.T, client, server *node) {
		target := server.blank(size)
		server.receive(1)
		server.receive(2)
		client.receive(3)
		client.post(writeWR(1, target.Remote(), client.region(pattern(1, size), 0).SGE()), sendWR(2))
		check(t, client.qp.Disconnect(testContext(t)))
		client.succeeds(1)
		client.succeeds(2)
		wantError(t, client.expect(3, verbs.StatusFlushed).Err, verbs.ErrDisconnected)
		server.succeeds(1)
		wantError(t, server.expect(2, verbs.StatusFlushed).Err, verbs.ErrDisconnected)
		wantBytes(t, target.Bytes(), pattern(1, size))
	})
}

func TestCloseLosesNothingThatHasCompleted(t *testing.T) {
	t.Parallel()
	const size = 4 << 20
	eachPair(t, func(t *testing.T, client, server *node) {
		sink := server.blank(size)
		server.receive(1, sink.SGE())
		client.post(sendWR(1, client.region(pattern(1, size), 0).SGE()))
		client.succeeds(1)
		check(t, client.qp.Close())
		server.succeeds(1)
		wantBytes(t, sink.Bytes(), pattern(1, size))
		wantError(t, server.ended(), verbs.ErrDisconnected)
	})
}

func TestBothEndsDisconnectAtOnce(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, tr transport) {
		for range 5 {
			client, server := newNode(t), newNode(t)
			tr.join(client, server, cm.Options{}, cm.Options{})
			if tr.noHalfClose { // the ready-to-receive message must not meet a closed pipe
				client.post(readWR(1, verbs.RemoteBuffer{}))
				client.succeeds(1)
			}
			ctx, other := testContext(t), make(chan error)
			go func() { other <- server.qp.Disconnect(ctx) }()
			check(t, errors.Join(client.qp.Disconnect(ctx), <-other, client.qp.Disconnect(ctx)))
		}
	})
}

func TestAbortIsSeenAsALostConnection(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, tr transport) {
		if tr.noHalfClose {
			t.Skip("this transport has only one way to close")
		}
		client, server := newNode(t), newNode(t)
		tr.join(client, server, cm.Options{}, cm.Options{})
		client.receive(1)
		client.qp.Abort()
		wantError(t, client.expect(1, verbs.StatusFlushed).Err, verbs.ErrAborted)
		wantError(t, server.ended(), rule.ConnectionLost)
	})
}

// RFC 5041 6.2.1.
func TestDisconnectRefusesPostsAndResetsWhenItsContextEnds(t *testing.T) {
	t.Parallel()
	server := newNode(t)
	s := tcp.ready(server)
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() { result <- server.qp.Disconnect(ctx) }()
	event := s.Next()
	_, err := server.qp.PostSend(sendWR(1))
	cancel()
	wantError(t, <-result, context.Canceled)
	if wantError(t, err, verbs.ErrInvalid, "disconnecting"); event.Outcome != peer.Closed {
		t.Fatalf("got %v, want a close", event)
	}
}

func TestPeerThatClosesItsHalfAndStopsReadingIsGivenUp(t *testing.T) {
	t.Parallel()
	device := must(verbs.Open(verbs.DeviceOptions{CloseTimeout: time.Millisecond}))
	server := nodeIn(t, closing(t, must(closing(t, device).AllocPD())))
	s := tcp.ready(server)
	server.post(writeWR(1, verbs.RemoteBuffer{STag: 1}, server.blank(unanswerable).SGE()))
	check(t, s.Link.CloseWrite())
	wantError(t, server.expect(1, verbs.StatusFlushed).Err, verbs.ErrAborted)
}
