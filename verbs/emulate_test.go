package verbs_test

import (
	"testing"
	"time"

	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

func emulatingNode(t *testing.T) *node {
	n := newNode(t)
	check(t, n.qp.EmulateInfiniBand(patience))
	return n
}

func TestEmulationTakesRequestsBeforeTheConnection(t *testing.T) {
	eachTransport(t, func(t *testing.T, tr transport) {
		client, server := emulatingNode(t), emulatingNode(t)
		content := pattern(1, 100_000)
		targets := map[*node]*verbs.MR{client: server.blank(len(content)), server: client.blank(len(content))}
		for n, target := range targets {
			n.post(writeWR(1, target.Remote(), n.region(content, 0).SGE()))
		}
		tr.join(client, server, cm.Options{}, cm.Options{})
		for n, target := range targets {
			n.succeeds(1)
			target.LoadByte(len(content) - 1)
			wantBytes(t, target.Bytes(), content) // completed means placed
		}
	})
}

func TestEmulationBlamesTheRequestThatThePeerRefused(t *testing.T) {
	client, server := emulatingNode(t), emulatingNode(t)
	source, target := client.blank(8), server.blank(8)
	client.post(writeWR(1, target.Remote(), source.SGE()), writeWR(2, target.Remote().At(100), source.SGE()), sendWR(3))
	tcp.join(client, server, cm.Options{}, cm.Options{})
	client.succeeds(1)
	client.expect(2, verbs.StatusRemoteAccess)
	client.expect(3, verbs.StatusFlushed)
}

func TestEmulationCompletesWhileItsOwnReceiverWaits(t *testing.T) {
	client, server := emulatingNode(t), emulatingNode(t)
	check(t, client.qp.SetReceiveWait(patience))
	server.post(sendWR(1)) // goes before any answer of the server's
	server.receive(2)
	server.receive(3)
	tcp.join(client, server, cm.Options{}, cm.Options{})
	for id := range uint64(2) {
		client.post(sendWR(id))
		client.succeeds(id)
	}
	client.receive(4)
	client.succeeds(4)
}

func TestEmulationNoticesThePeersEndOnlyByARequest(t *testing.T) {
	client, server := emulatingNode(t), emulatingNode(t)
	client.receive(1)
	tcp.join(client, server, cm.Options{}, cm.Options{})
	server.post(writeWR(2, verbs.RemoteBuffer{}))
	server.succeeds(2)
	check(t, server.qp.Disconnect(testContext(t)))
	client.expectNothing()
	if state := client.qp.State(); state != verbs.StateRTS {
		t.Fatalf("the QP is in state %v", state)
	}
	client.post(sendWR(3))
	wantError(t, client.expect(3, verbs.StatusPeerGone).Err, rdmap.ErrPeerGone)
	client.expect(1, verbs.StatusFlushed)
}

func TestEmulationGivesUpOnAPeerThatNeverComes(t *testing.T) {
	n := newNode(t)
	check(t, n.qp.EmulateInfiniBand(time.Millisecond))
	n.post(sendWR(1), sendWR(2))
	wantError(t, n.expect(1, verbs.StatusPeerGone).Err, rdmap.ErrPeerGone, "1ms")
	n.expect(2, verbs.StatusFlushed)
}

func TestUnusableFailsInItsTurn(t *testing.T) {
	eachPair(t, func(_ *testing.T, client, _ *node) {
		client.post(sendWR(1, verbs.SGE{Buf: make([]byte, 8), MR: verbs.UnusableMR}))
		client.expect(1, verbs.StatusLocalProtection)
	})
}

func TestCheckSendPostsNothing(t *testing.T) {
	n := emulatingNode(t)
	check(t, n.qp.CheckSend(make([]verbs.SendWR, queueDepth)...))
	wantError(t, n.qp.CheckSend(make([]verbs.SendWR, queueDepth+1)...), verbs.ErrQueueFull)
	wantError(t, n.qp.CheckSend(sendWR(1), verbs.SendWR{Op: verbs.OpRecv}), verbs.ErrInvalid)
	n.qp.Abandon()
	n.expectNothing()
}

func TestDiscardLeavesOnlyTheCompletionsOfOthers(t *testing.T) {
	kept := newNode(t)
	sharing := func(c *verbs.QPConfig) { c.SendCQ, c.RecvCQ = kept.cq, kept.cq }
	flushed, idle := nodeIn(t, kept.pd, sharing), nodeIn(t, kept.pd, sharing)
	for id, n := range []*node{flushed, kept, idle} {
		n.receive(uint64(id))
	}
	flushed.qp.Abandon()
	kept.qp.Abandon()
	check(t, flushed.qp.Discard())
	check(t, idle.qp.Discard())
	kept.expect(1, verbs.StatusFlushed)
	kept.expectNothing()
}

func TestPermitOverridesTheRegion(t *testing.T) {
	client, server := emulatingNode(t), emulatingNode(t)
	server.qp.SetPeerAccess(verbs.AccessRemoteRead)
	local, remote := client.blank(8), server.blank(8)
	tcp.join(client, server, cm.Options{}, cm.Options{})
	client.post(readWR(1, remote.Remote(), local.SGE()))
	client.succeeds(1)
	client.post(writeWR(2, remote.Remote(), local.SGE()))
	client.expect(2, verbs.StatusRemoteAccess)
}

func TestReregisterKeepsTheSTag(t *testing.T) {
	client, server := emulatingNode(t), emulatingNode(t)
	local, remote := client.blank(8), server.region(pattern(1, 8), 0)
	name := remote.Remote()
	tcp.join(client, server, cm.Options{}, cm.Options{})
	wantError(t, remote.Reregister(server.pd, pattern(2, 8), 0, verbs.AccessRemoteWrite), verbs.ErrInvalid)
	check(t, remote.Reregister(server.pd, pattern(2, 8), 0, verbs.AccessRemoteRead))
	client.post(readWR(1, name, local.SGE()))
	client.succeeds(1)
	wantBytes(t, local.Bytes(), pattern(2, 8))
}

func TestConfirmationStaysWithinTheReadDepth(t *testing.T) {
	for depth := range 2 {
		client, server := newNode(t), newNode(t)
		check(t, client.qp.ConfirmPlacement())
		options := cm.Options{Depths: &cm.Depths{IRD: depth, ORD: depth}}
		tcp.join(client, server, options, options)
		local, remote := client.blank(8), server.blank(8)
		for range 100 {
			client.post(writeWR(0, remote.Remote(), local.SGE()))
			if depth > 0 {
				client.post(readWR(1, remote.Remote().At(8)))
			}
			for id := range uint64(depth + 1) {
				client.succeeds(id)
			}
		}
		client.post(writeWR(2, remote.Remote(), local.SGE()))
		check(t, client.qp.Disconnect(testContext(t)))
		client.succeeds(2)
	}
}
