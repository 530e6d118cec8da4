package verbs_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
	"github.com/iwarp/iwarp/verbs/verbstest"
)

const streamDepth = 128

func benchmarkPair(b *testing.B) (client, server *verbstest.End) {
	end := verbstest.EndOptions{Configure: func(_ *verbstest.End, c *verbs.QPConfig) { c.MaxSendWR, c.MaxSendSGE = streamDepth+1, 16 }}
	return verbstest.Pair(b, verbstest.Options{Transport: verbstest.TCP, Client: end, Server: end, Unchecked: true})
}

// writer prepares a stream of Writes, each gathered from some pieces. It ends with a Read, which
// shows that all have been placed.
func writer(b *testing.B, from, to *verbstest.End, size, pieces int) (run func()) {
	source := from.Register(pattern(1, size), 0)
	write := verbs.SendWR{Op: verbs.OpWrite, Remote: to.Register(make([]byte, size), remoteAccess).Remote()}
	for i := range pieces {
		write.SGL = append(write.SGL, source.Slice(i*size/pieces, (i+1)*size/pieces))
	}
	return func() {
		var wcs [1]verbs.WC
		await := func() { check(b, wcs[must(from.CQ.Wait(b.Context(), wcs[:]))-1].Err) }
		for i := 1; i <= b.N; i++ {
			if write.Flags = 0; i%streamDepth == 0 {
				write.Flags = verbs.Signaled
			}
			if must(from.QP.PostSend(write)); write.Flags != 0 {
				await()
			}
		}
		must(from.QP.PostSend(verbs.SendWR{Op: verbs.OpRead, Flags: verbs.Signaled}))
		await()
	}
}

func BenchmarkWrites(b *testing.B) {
	for _, size := range []int{64, 4099, 1 << 20} {
		for _, pieces := range []int{1, 16} {
			b.Run(fmt.Sprintf("%dB/%dSGE", size, pieces), func(b *testing.B) {
				client, server := benchmarkPair(b)
				run := writer(b, client, server, size, pieces)
				b.SetBytes(int64(size))
				b.ResetTimer()
				run()
			})
		}
		b.Run(fmt.Sprintf("%dB/both-ways", size), func(b *testing.B) {
			client, server := benchmarkPair(b)
			there, back := writer(b, client, server, size, 1), writer(b, server, client, size, 1)
			b.SetBytes(2 * int64(size))
			b.ResetTimer()
			var both sync.WaitGroup
			both.Go(there)
			both.Go(back)
			both.Wait()
		})
	}
}

func BenchmarkRegistration(b *testing.B) {
	for _, others := range []int{0, 500_000} {
		b.Run(fmt.Sprint(others, "-others"), func(b *testing.B) {
			pd, buf := newNode(b).pd, make([]byte, 4096)
			for range others {
				closing(b, must(pd.RegisterMR(buf, 0)))
			}
			for b.Loop() {
				check(b, must(pd.RegisterMR(buf, remoteAccess)).Close())
			}
		})
	}
}

// BenchmarkConnection times a dial, its accept and a graceful close.
func BenchmarkConnection(b *testing.B) {
	ctx, client, server := b.Context(), newNode(b), newNode(b)
	listener := closing(b, must(cm.Listen(ctx, "127.0.0.1:0", cm.Options{})))
	for b.Loop() {
		var accepting sync.WaitGroup
		accepting.Go(func() { must(must(listener.Next(ctx)).Accept(ctx, server.qp, cm.Answer{})) })
		must(cm.Dial(ctx, listener.Addr().String(), client.qp, cm.Options{}))
		accepting.Wait()
		check(b, client.qp.Disconnect(ctx))
		<-server.qp.Done()
		check(b, client.qp.Modify(verbs.StateIdle))
		check(b, server.qp.Modify(verbs.StateIdle))
	}
}
