package verbs_test

import (
	"bytes"
	"runtime"
	"slices"
	"testing"

	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// sizes straddle padding, the marker interval, lending, one FPDU and one batch.
var sizes = []int{0, 1, 2, 3, 4, 487, 512, 1500, 8191, 8192, 64750, 65536, 600_001}

func TestSendCarriesEverySize(t *testing.T) {
	t.Parallel()
	eachPair(t, func(t *testing.T, client, server *node) {
		for i, size := range sizes {
			from, to := client, server
			if i%2 == 1 {
				from, to = server, client
			}
			source, sink := from.region(pattern(1, size), 0), to.blank(size+1)
			to.receive(1, sink.SGE())
			from.post(sendWR(2, source.SGE()))
			if wc := from.succeeds(2); wc.Op != verbs.OpSend || wc.Len != size || wc.QP != from.qp {
				t.Fatalf("a Send of %d bytes completed as %+v", size, wc)
			}
			if wc := to.succeeds(1); wc.Op != verbs.OpRecv || wc.Len != size || wc.Solicited || wc.Invalidated != 0 {
				t.Fatalf("a receive of %d bytes completed as %+v", size, wc)
			}
			wantBytes(t, sink.Bytes(), append(pattern(1, size), 0))
		}
	})
}

// RFC 5040 5.5, rule 12: a Read sees the Writes before it.
func TestWritesAndReadsAreServedWithoutAnyCall(t *testing.T) {
	t.Parallel()
	eachPair(t, func(t *testing.T, client, server *node) {
		for _, size := range sizes {
			target, source, sink := server.blank(size+2), client.region(pattern(2, size), 0), client.blank(size+2)
			client.post(writeWR(1, target.Remote().At(1), source.SGE()), readWR(2, target.Remote(), sink.SGE()))
			if write, read := client.succeeds(1), client.succeeds(2); write.Op != verbs.OpWrite || read.Op != verbs.OpRead || read.Len != size+2 {
				t.Fatalf("%d bytes completed as %+v and %+v", size, write, read)
			}
			wantBytes(t, sink.Bytes(), slices.Concat([]byte{0}, pattern(2, size), []byte{0}))
		}
		server.expectNothing()
	})
}

func TestReadsAreServedAfterTheApplicationStopsPolling(t *testing.T) {
	t.Parallel()
	eachPair(t, func(t *testing.T, client, server *node) {
		source, sink := server.region(pattern(3, 100), remoteAccess), client.blank(100)
		for range 100 {
			server.expectNothing()
		}
		client.post(readWR(1, source.Remote(), sink.SGE()))
		client.succeeds(1)
		wantBytes(t, sink.Bytes(), pattern(3, 100))
	})
}

func TestListsAreGatheredAndScattered(t *testing.T) {
	t.Parallel()
	const size = 100_000
	// pieces lists a region's bytes out of order, with an empty element among them.
	pieces := func(mr *verbs.MR, a, b int) (list []verbs.SGE, joined func() []byte) {
		return []verbs.SGE{mr.Slice(b, size), {}, mr.Slice(0, a), mr.Slice(a, b)},
			func() []byte { return slices.Concat(mr.Bytes()[b:], mr.Bytes()[:b]) }
	}
	eachPair(t, func(t *testing.T, client, server *node) {
		gather, sent := pieces(client.region(pattern(4, size), 0), 1, 70_001)
		scatter, received := pieces(server.blank(size), 30_000, 30_003)
		sink, read := pieces(client.blank(size), 5, size-1)
		target := server.blank(size)
		server.receive(1, scatter...)
		client.post(writeWR(1, target.Remote(), gather...), sendWR(2, gather...), readWR(3, target.Remote(), sink...))
		for id := range uint64(3) {
			client.succeeds(id + 1)
		}
		server.succeeds(1)
		wantBytes(t, received(), sent())
		wantBytes(t, target.Bytes(), sent())
		wantBytes(t, read(), sent())
	})
}

func TestInlineDataIsCopiedByThePost(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, tr transport) {
		client, server := newNode(t), newNode(t)
		sink := client.blank(queueDepth * 2)
		// In this model nothing leaves the server until the client has sent.
		tr.join(client, server, cm.Options{ClientServer: true}, cm.Options{})
		var want []byte
		data := make([]byte, 2)
		for i := range queueDepth {
			data[0], data[1] = byte(i), byte(^i)
			want = append(want, data...)
			client.receive(uint64(i), sink.Slice(2*i, 2*i+2))
			server.post(verbs.SendWR{Flags: verbs.Inline, SGL: []verbs.SGE{{Buf: data[:1]}, {Buf: data[1:]}}})
		}
		client.post(verbs.SendWR{Op: verbs.OpWrite})
		for i := range uint64(queueDepth) {
			client.succeeds(i)
		}
		wantBytes(t, sink.Bytes(), want)
	})
}

func TestUnsignalledRequestsKeepTheirSlotsUntilALaterOneIsPolled(t *testing.T) {
	t.Parallel()
	eachPair(t, func(t *testing.T, client, _ *node) {
		for range 3 {
			batch := slices.Repeat([]verbs.SendWR{{Op: verbs.OpWrite}}, queueDepth+1)
			batch[queueDepth-1] = writeWR(9, verbs.RemoteBuffer{})
			n, err := client.qp.PostSend(batch...)
			if wantError(t, err, verbs.ErrQueueFull); n != queueDepth {
				t.Fatalf("%d requests were accepted, want %d", n, queueDepth)
			}
			client.succeeds(9)
			client.expectNothing()
		}
	})
}

func TestSignalAll(t *testing.T) {
	t.Parallel()
	client := newNode(t, func(c *verbs.QPConfig) { c.SignalAll = true })
	tcp.join(client, newNode(t), cm.Options{}, cm.Options{})
	client.post(verbs.SendWR{ID: 5, Op: verbs.OpWrite})
	client.succeeds(5)
}

func TestTheFourSends(t *testing.T) {
	t.Parallel()
	eachPair(t, func(t *testing.T, client, server *node) {
		for _, op := range []verbs.Opcode{verbs.OpSend, verbs.OpSendWithInvalidate} {
			for _, flags := range []verbs.SendFlags{0, verbs.Solicited} {
				mr := server.region(make([]byte, 1), remoteAccess|verbs.AccessRemoteInvalidate)
				server.receive(1)
				client.post(verbs.SendWR{ID: 2, Op: op, Flags: flags | verbs.Signaled, Invalidate: mr.STag()})
				want := verbs.WC{ID: 1, QP: server.qp, Op: verbs.OpRecv, Solicited: flags != 0}
				if op == verbs.OpSendWithInvalidate {
					want.Invalidated = mr.STag()
				}
				if sent, got := client.succeeds(2), server.next(); got != want || sent.Op != op {
					t.Fatalf("%v with flags %d completed as %v and gave %+v, want %+v", op, flags, sent.Op, got, want)
				}
			}
		}
	})
}

// RFC 5040 5.5, rule 12: without the fence the Read could return what the Write brings.
func TestFenceKeepsAWriteBehindARead(t *testing.T) {
	t.Parallel()
	const size = 2 << 20
	eachPair(t, func(t *testing.T, client, server *node) {
		target, sink := server.region(pattern(5, size), remoteAccess), client.blank(size)
		write := writeWR(2, target.Remote().At(size-8), client.blank(8).SGE())
		write.Flags |= verbs.Fence
		client.post(readWR(1, target.Remote(), sink.SGE()), write)
		client.succeeds(1)
		client.succeeds(2)
		wantBytes(t, sink.Bytes(), pattern(5, size))
	})
}

func TestReadsBeyondTheDepthWaitTheirTurn(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, tr transport) {
		client, server := newNode(t), newNode(t)
		tr.join(client, server, cm.Options{RTR: llp.RTRRead}, cm.Options{Depths: &cm.Depths{IRD: 1}})
		source, sink := server.region(pattern(6, queueDepth), remoteAccess), client.blank(queueDepth)
		for i := range queueDepth {
			client.post(readWR(uint64(i), source.Remote().At(i), sink.Slice(i, i+1)))
		}
		for i := range uint64(queueDepth) {
			client.succeeds(i)
		}
		wantBytes(t, sink.Bytes(), source.Bytes())
	})
}

func TestLastByteOfAWriteLandsLast(t *testing.T) {
	t.Parallel()
	const size = 200_000
	eachPair(t, func(t *testing.T, client, server *node) {
		ctx, target := testContext(t), server.blank(size)
		for round := byte(1); round <= 3; round++ {
			want := bytes.Repeat([]byte{round}, size)
			client.post(writeWR(1, target.Remote(), client.region(want, 0).SGE()))
			for target.LoadByte(size-1) != round {
				check(t, ctx.Err())
				runtime.Gosched()
			}
			wantBytes(t, target.Bytes(), want)
			client.succeeds(1)
		}
	})
}

// Each end has more to send than the socket buffers hold, and makes no call meanwhile.
func TestBothDirectionsSaturatedDoNotDeadlock(t *testing.T) {
	t.Parallel()
	const size, rounds = 1 << 20, 6
	eachPair(t, func(t *testing.T, client, server *node) {
		ends := []*node{client, server}
		sources := []*verbs.MR{client.region(pattern(0, size), remoteAccess), server.region(pattern(1, size), remoteAccess)}
		targets, sinks := []*verbs.MR{client.blank(size), server.blank(size)}, []*verbs.MR{client.blank(size), server.blank(size)}
		for i, end := range ends {
			for id := uint64(0); id < 2*rounds; id += 2 {
				end.post(writeWR(id, targets[1-i].Remote(), sources[i].SGE()), readWR(id+1, sources[1-i].Remote(), sinks[i].SGE()))
			}
		}
		for i, end := range ends {
			for id := range uint64(2 * rounds) {
				end.succeeds(id)
			}
			wantBytes(t, sinks[i].Bytes(), sources[1-i].Bytes())
			wantBytes(t, targets[1-i].Bytes(), sources[i].Bytes())
		}
	})
}

func TestEitherEndSendsFirstAfterAnyReadyToReceiveMessage(t *testing.T) {
	t.Parallel()
	for _, rtr := range []llp.RTR{llp.RTRWrite, llp.RTRRead, llp.RTRSend} {
		t.Run(rtr.String(), func(t *testing.T) {
			eachTransport(t, func(t *testing.T, tr transport) {
				client, server := newNode(t), newNode(t)
				client.receive(1, client.blank(8).SGE())
				server.receive(2, server.blank(8).SGE())
				tr.join(client, server, cm.Options{RTR: rtr}, cm.Options{})
				server.post(sendWR(3, server.blank(3).SGE()))
				server.succeeds(3)
				first := client.succeeds(1)
				client.post(sendWR(4, client.blank(4).SGE()))
				client.succeeds(4)
				if second := server.succeeds(2); first.Len != 3 || second.Len != 4 {
					t.Fatalf("received %d and %d bytes, want 3 and 4", first.Len, second.Len)
				}
				client.expectNothing()
				server.expectNothing()
			})
		})
	}
}

func TestScriptedPeerExchangesMessages(t *testing.T) {
	t.Parallel()
	const size = 70_000
	eachTransport(t, func(t *testing.T, tr transport) {
		server := newNode(t)
		sink := server.blank(size)
		server.receive(1, sink.SGE())
		s := tr.ready(server)
		check(t, s.PostMessages(
			s.Send(pattern(7, size)),
			s.Read(rdmap.ReadRequest{SinkSTag: 5, SinkOffset: 6, Size: size, SourceSTag: sink.STag()}),
		))
		response := s.message()
		if response.Op() != rdmap.OpReadResponse || response.STag != 5 || response.Offset != 6 {
			t.Fatalf("the response has header %+v", response.Header)
		}
		wantBytes(t, response.Payload, pattern(7, size))
		server.succeeds(1)
	})
}
