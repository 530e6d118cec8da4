//go:build !race

// The race detector makes pools drop their buffers, and objects to memory that changes under a Read.

package verbs_test

import (
	"runtime"
	"sync"
	"testing"
	"weak"

	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

func TestOperationsDoNotAllocate(t *testing.T) {
	ctx, wcs := testContext(t), make([]verbs.WC, 1)
	client, server := newNode(t), newNode(t)
	tcp.join(client, server, cm.Options{}, cm.Options{})
	for name, take := range map[string]func(*verbs.CQ) (int, error){
		"Poll": func(cq *verbs.CQ) (int, error) { return cq.Poll(wcs) },
		"Wait": func(cq *verbs.CQ) (int, error) { return cq.Wait(ctx, wcs) },
	} {
		for _, size := range []int{64, 200_000} {
			local, remote := client.blank(size), server.blank(size)
			receive := []verbs.RecvWR{{SGL: []verbs.SGE{remote.SGE()}}}
			batch := []verbs.SendWR{
				{Op: verbs.OpWrite, Flags: verbs.Inline, SGL: []verbs.SGE{local.Slice(0, 64)}, Remote: remote.Remote()},
				writeWR(1, remote.Remote(), local.SGE()), sendWR(2, local.SGE()), readWR(3, remote.Remote(), local.SGE()),
			}
			round := func() {
				must(server.qp.PostRecv(receive...))
				must(client.qp.PostSend(batch...))
				// Both CQs are served in turn, as one processor is all that AllocsPerRun leaves.
				for _, cq := range []*verbs.CQ{server.cq, client.cq, client.cq, client.cq} {
					for must(take(cq)) == 0 {
						must(client.cq.Poll(nil))
						must(server.cq.Poll(nil))
					}
					if wcs[0].Err != nil {
						t.Fatal(wcs[0].Err)
					}
				}
			}
			if allocations := testing.AllocsPerRun(200, round); allocations != 0 {
				t.Errorf("%s, %d bytes: %v allocations a round", name, size, allocations)
			}
		}
	}
}

func TestReadOfChangingMemoryKeepsTheConnection(t *testing.T) {
	const size = 256 << 10
	client, server := newNode(t), newNode(t)
	tcp.join(client, server, cm.Options{}, cm.Options{})
	source, sink := server.blank(size), client.blank(size)
	var changer sync.WaitGroup
	changer.Go(func() {
		for i := 0; client.qp.State() == verbs.StateRTS; i = (i + 4099) % size {
			source.Bytes()[i]++
		}
	})
	defer changer.Wait()
	defer client.qp.Abort()
	for range 50 {
		client.post(readWR(1, source.Remote(), sink.SGE()))
		client.succeeds(1)
	}
}

func TestIdleQPDoesNotKeepDeregisteredMemoryAlive(t *testing.T) {
	const size = 100_000
	client, server := newNode(t), newNode(t)
	tcp.join(client, server, cm.Options{}, cm.Options{})
	use := func() map[string]weak.Pointer[byte] {
		local, remote := must(client.pd.RegisterMR(make([]byte, size), remoteAccess)), must(server.pd.RegisterMR(make([]byte, size), remoteAccess))
		defer local.Close()
		defer remote.Close()
		server.receive(1, remote.SGE())
		client.post(sendWR(1, local.SGE()), writeWR(2, remote.Remote(), local.SGE()), readWR(3, remote.Remote(), local.SGE()))
		for id := range uint64(3) {
			client.succeeds(id + 1)
		}
		server.succeeds(1)
		return map[string]weak.Pointer[byte]{"local": weak.Make(&local.Bytes()[0]), "remote": weak.Make(&remote.Bytes()[0])}
	}
	memory := use()
	// Each call waits for the pass that may still be ending on its QP.
	check(t, client.qp.Err())
	check(t, server.qp.Err())
	runtime.GC()
	for name, pointer := range memory {
		if pointer.Value() != nil {
			t.Errorf("the %s memory is still reachable", name)
		}
	}
}
