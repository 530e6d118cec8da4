package verbs_test

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

const (
	// patience ends a test that hangs. No test that passes waits for it.
	patience = time.Minute

	queueDepth = 64
	guardSize  = 64
	guardByte  = 0xa5

	remoteAccess = verbs.AccessLocalWrite | verbs.AccessRemoteWrite | verbs.AccessRemoteRead
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError checks an error's chain, and that its text has the given words.
func wantError(t testing.TB, err, target error, words ...string) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("got error %v, want %v", err, target)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("error %q does not say %q", err, word)
		}
	}
}

func wantBytes(t testing.TB, got, want []byte) {
	t.Helper()
	if !bytes.Equal(got, want) {
		at := 0
		for at < min(len(got), len(want)) && got[at] == want[at] {
			at++
		}
		t.Fatalf("got %d bytes, want %d; they differ from byte %d on", len(got), len(want), at)
	}
}

// pattern gives bytes that depend on their position and on the seed.
func pattern(seed byte, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	return b
}

func testContext(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func eachTransport(t *testing.T, test func(t *testing.T, tr transport)) {
	for _, tr := range transports {
		t.Run(tr.name, func(t *testing.T) { test(t, tr) })
	}
}

// eachPair runs a test over every transport, on two ends connected with the default options.
func eachPair(t *testing.T, test func(t *testing.T, client, server *node)) {
	eachTransport(t, func(t *testing.T, tr transport) {
		client, server := newNode(t), newNode(t)
		tr.join(client, server, cm.Options{}, cm.Options{})
		test(t, client, server)
	})
}

// node is one end: a device with one QP, whose queues share a CQ. It fails the test on any error.
type node struct {
	t      testing.TB
	device *verbs.Device
	pd     *verbs.PD
	cq     *verbs.CQ
	qp     *verbs.QP
}

func newNode(t testing.TB, adjust ...func(*verbs.QPConfig)) *node {
	t.Helper()
	device := closing(t, must(verbs.Open(verbs.DeviceOptions{CloseTimeout: patience})))
	return nodeIn(t, closing(t, must(device.AllocPD())), adjust...)
}

// nodeIn makes a further QP and CQ in a protection domain.
func nodeIn(t testing.TB, pd *verbs.PD, adjust ...func(*verbs.QPConfig)) *node {
	t.Helper()
	cq := closing(t, must(pd.Device().CreateCQ(4*queueDepth)))
	config := verbs.QPConfig{
		SendCQ: cq, RecvCQ: cq, MaxSendWR: queueDepth, MaxRecvWR: queueDepth, MaxSendSGE: 4, MaxRecvSGE: 4, MaxInline: 64,
	}
	for _, change := range adjust {
		change(&config)
	}
	qp, err := pd.CreateQP(config)
	check(t, err)
	return &node{t, pd.Device(), pd, config.RecvCQ, closing(t, qp)}
}

func closing[T interface{ Close() error }](t testing.TB, object T) T {
	t.Cleanup(func() {
		if err := object.Close(); err != nil {
			t.Error(err)
		}
	})
	return object
}

// region registers a copy of content. It is filled afterwards, as applications do, so only the
// transport tells the race detector that the peer reads it later.
func (n *node) region(content []byte, access verbs.Access) *verbs.MR {
	n.t.Helper()
	mr := n.zeros(len(content), access)
	copy(mr.Bytes(), content)
	return mr
}

// zeros registers memory between guard bytes, which must outlast the test. It leaves the zeros
// untouched, since the race detector is slow to write many.
func (n *node) zeros(size int, access verbs.Access) *verbs.MR {
	n.t.Helper()
	guard := bytes.Repeat([]byte{guardByte}, guardSize)
	memory := make([]byte, guardSize+size+guardSize)
	copy(memory, guard)
	copy(memory[guardSize+size:], guard)
	mr, err := n.pd.RegisterMR(memory[guardSize:][:size], access)
	check(n.t, err)
	n.t.Cleanup(func() {
		if !bytes.HasPrefix(memory, guard) || !bytes.HasSuffix(memory, guard) {
			n.t.Error("bytes outside a region were overwritten")
		}
	})
	return closing(n.t, mr)
}

// blank registers zeros that everyone may read and write.
func (n *node) blank(size int) *verbs.MR { return n.zeros(size, remoteAccess) }

func (n *node) post(wrs ...verbs.SendWR) {
	n.t.Helper()
	_, err := n.qp.PostSend(wrs...)
	check(n.t, err)
}

func (n *node) receive(id uint64, list ...verbs.SGE) {
	n.t.Helper()
	_, err := n.qp.PostRecv(verbs.RecvWR{ID: id, SGL: list})
	check(n.t, err)
}

func sendWR(id uint64, list ...verbs.SGE) verbs.SendWR {
	return verbs.SendWR{ID: id, Op: verbs.OpSend, Flags: verbs.Signaled, SGL: list}
}

func writeWR(id uint64, to verbs.RemoteBuffer, list ...verbs.SGE) verbs.SendWR {
	return verbs.SendWR{ID: id, Op: verbs.OpWrite, Flags: verbs.Signaled, SGL: list, Remote: to}
}

func readWR(id uint64, from verbs.RemoteBuffer, list ...verbs.SGE) verbs.SendWR {
	return verbs.SendWR{ID: id, Op: verbs.OpRead, Flags: verbs.Signaled, SGL: list, Remote: from}
}

// next waits for one completion.
func (n *node) next() verbs.WC {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var wcs [1]verbs.WC
	_, err := n.cq.Wait(ctx, wcs[:])
	check(n.t, err)
	return wcs[0]
}

// expect waits for the next completion, which must have the given ID and status.
func (n *node) expect(id uint64, status verbs.Status) verbs.WC {
	n.t.Helper()
	wc := n.next()
	if wc.ID != id || wc.Status != status || (wc.Err == nil) != (status == verbs.StatusSuccess) {
		n.t.Fatalf("%v %d completed with %q (%v), want request %d with %q", wc.Op, wc.ID, wc.Status, wc.Err, id, status)
	}
	return wc
}

func (n *node) succeeds(id uint64) verbs.WC {
	n.t.Helper()
	return n.expect(id, verbs.StatusSuccess)
}

func (n *node) expectNothing() {
	n.t.Helper()
	var wcs [1]verbs.WC
	if count, err := n.cq.Poll(wcs[:]); count != 0 || err != nil {
		n.t.Fatalf("got completion %+v and error %v, want neither", wcs[0], err)
	}
}

// ended waits for the end of the connection, and returns its cause.
func (n *node) ended() error {
	n.t.Helper()
	select {
	case <-n.qp.Done():
	case <-time.After(patience):
		n.t.Fatalf("the QP stays in state %v", n.qp.State())
	}
	return n.qp.Err()
}

func patient(o cm.Options) cm.Options {
	o.ConnectTimeout, o.ReplyTimeout, o.RequestTimeout, o.ReadyTimeout = patience, patience, patience, patience
	return o
}

// accept connects server as the responder, while initiate plays the other end.
func (tr transport) accept(server *node, options cm.Options, initiate func(context.Context, route) error) {
	server.t.Helper()
	ctx, r := testContext(server.t), tr.open(server.t, patient(options))
	accepted := make(chan error, 1)
	go func() {
		request, err := r.next(ctx)
		if err == nil {
			_, err = request.Accept(ctx, server.qp, cm.Answer{})
		}
		accepted <- err
	}()
	check(server.t, initiate(ctx, r))
	check(server.t, <-accepted)
}

// join connects two ends.
func (tr transport) join(client, server *node, initiator, responder cm.Options) {
	client.t.Helper()
	tr.accept(server, responder, func(ctx context.Context, r route) error {
		_, err := r.dial(ctx, client.qp, patient(initiator))
		return err
	})
	// Whichever device closes first would wait for the other's QP.
	client.t.Cleanup(func() { check(client.t, errors.Join(client.qp.Close(), server.qp.Close())) })
}

// script is a scripted peer that fails the test on any error.
type script struct {
	*peer.Peer
	t testing.TB
}

// scripted connects server to a scripted initiator that offers terms and has sent nothing else.
func (tr transport) scripted(server *node, terms llp.Terms) script {
	t := server.t
	t.Helper()
	var link peer.Link
	tr.accept(server, cm.Options{}, func(_ context.Context, r route) (err error) {
		if r.script == nil {
			t.Skip("this transport has no scripted peer")
		}
		link, err = r.script(terms)
		return err
	})
	t.Cleanup(func() { _ = link.Close(true) })
	return script{peer.New(link, patience), t}
}

// ready is scripted, with Read depths of 4, once the ready-to-receive message has been sent.
func (tr transport) ready(server *node) script {
	server.t.Helper()
	s := tr.scripted(server, llp.Terms{IRD: 4, ORD: 4, PeerToPeer: true, RTR: llp.RTRWrite})
	s.post(s.RTR(llp.RTRWrite))
	return s
}

func (s script) post(segments ...peer.Segment) {
	s.t.Helper()
	check(s.t, s.Post(segments...))
}

func (s script) message() *peer.Message {
	s.t.Helper()
	event := s.Next()
	if event.Outcome != peer.Delivered {
		s.t.Fatalf("got %v, want a message", event)
	}
	return &event.Message
}

// terminated expects a Terminate with a code such as "1/2/5", and then a graceful close.
func (s script) terminated(code string) peer.Event {
	s.t.Helper()
	event := s.End()
	if event.Outcome != peer.Terminated || event.Err != nil {
		s.t.Fatalf("got %v (%v), want Terminate %s", event, event.Err, code)
	}
	if got := event.WireCode(); got.String() != code {
		s.t.Fatalf("got Terminate %v, want %s", got, code)
	}
	if after := s.Next(); after.Outcome != peer.Closed {
		s.t.Fatalf("got %v (%v) after the Terminate, want a close", after, after.Err)
	}
	return event
}
