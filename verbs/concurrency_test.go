package verbs_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// One goroutine polls and two wait, on a CQ that several QPs share.
func TestSharedCQGivesEachCompletionToOneCaller(t *testing.T) {
	shared := newNode(t)
	var clients []*node
	for _, tr := range []transport{tcp, tcp, tcp, {open: overConns(tlsPair)}} {
		client := nodeIn(t, shared.pd, func(c *verbs.QPConfig) { c.SendCQ, c.RecvCQ = shared.cq, shared.cq })
		tr.join(client, newNode(t), cm.Options{}, cm.Options{})
		clients = append(clients, client)
	}
	const each = queueDepth / 2
	counts := make([]atomic.Int32, each*len(clients))
	var total atomic.Int32
	ctx, finish := context.WithCancel(testContext(t))
	defer finish()
	var workers sync.WaitGroup
	wait := func(wcs []verbs.WC) (int, error) { return shared.cq.Wait(ctx, wcs) }
	for _, take := range []func([]verbs.WC) (int, error){shared.cq.Poll, wait, wait} {
		workers.Go(func() {
			wcs := make([]verbs.WC, 3)
			for ctx.Err() == nil {
				n, _ := take(wcs) // a failure shows in the counts
				for _, wc := range wcs[:n] {
					if wc.Err == nil && wc.QP == clients[wc.ID/each].qp {
						counts[wc.ID].Add(1)
					}
				}
				if int(total.Add(int32(n))) == len(counts) {
					finish()
				}
			}
		})
	}
	for id := range counts {
		workers.Go(func() { _, _ = clients[id/each].qp.PostSend(readWR(uint64(id), verbs.RemoteBuffer{})) })
	}
	workers.Wait()
	for id := range counts {
		if n := counts[id].Load(); n != 1 {
			t.Errorf("request %d succeeded %d times", id, n)
		}
	}
}

// A wait on either CQ must move the bytes that the other one's queue depends on.
func TestPingPongOverSeparateSendAndReceiveCQs(t *testing.T) {
	eachTransport(t, func(t *testing.T, tr transport) {
		base := newNode(t)
		client, server := nodeIn(t, base.pd, func(c *verbs.QPConfig) { c.SendCQ = base.cq }), newNode(t)
		tr.join(client, server, cm.Options{}, cm.Options{})
		for id := range uint64(50) {
			client.receive(id)
			server.receive(id)
			client.post(sendWR(id))
			server.succeeds(id)
			server.post(sendWR(id))
			server.succeeds(id)
			client.succeeds(id)
			base.succeeds(id)
		}
	})
}
