package verbs_test

import (
	"bytes"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// unanswerable is more than the transport buffers for a peer that does not read.
const unanswerable = 16 << 20

func TestOneSendTooManyIsExplainedAtBothEnds(t *testing.T) {
	t.Parallel()
	eachPair(t, func(t *testing.T, client, server *node) {
		server.receive(1)
		client.post(sendWR(1), sendWR(2))
		server.succeeds(1)
		wantError(t, server.ended(), rule.NoBuffer, "no receive was posted", "1/2/2")
		wantError(t, client.ended(), rule.NoBuffer, "no receive was posted", "1/2/2")
	})
}

func TestSendLongerThanItsReceiveIsALengthError(t *testing.T) {
	t.Parallel()
	eachPair(t, func(t *testing.T, client, server *node) {
		server.receive(1, server.blank(64).SGE())
		server.receive(2, server.blank(100).SGE())
		client.post(sendWR(1, client.region(pattern(1, 65), 0).SGE()))
		wantError(t, server.expect(1, verbs.StatusLocalLength).Err, rule.MessageTooLong, "65", "64")
		wantError(t, server.expect(2, verbs.StatusFlushed).Err, rule.MessageTooLong)
		wantError(t, client.ended(), rule.MessageTooLong, "1/2/5")
	})
}

func TestSendToAQPWithoutAReceiveQueueIsTerminated(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, tr transport) {
		s := tr.ready(newNode(t, func(c *verbs.QPConfig) { c.MaxRecvWR = 0 }))
		s.post(s.Send(nil))
		s.terminated("1/2/2")
	})
}

func TestReadDepthZeroIsLegalAndEnforced(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, tr transport) {
		server := newNode(t)
		source, s := server.blank(1), tr.scripted(server, noReads)
		_, err := server.qp.PostSend(readWR(1, source.Remote(), source.SGE()))
		wantError(t, err, verbs.ErrInvalid, "ORD")
		s.post(s.Read(rdmap.ReadRequest{SinkSTag: 1, Size: 1, SourceSTag: source.STag()}))
		s.terminated("1/2/2")
		wantError(t, server.ended(), rule.ReadDepth, "IRD")
	})
}

// A Read ahead of the bad request keeps that from completing before the Terminate comes.
func TestEachCauseHasItsOwnStatus(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		request func(client, server *node) verbs.SendWR
		status  verbs.Status
		cause   *rule.Rule
	}{
		"Write without the right": {func(client, server *node) verbs.SendWR {
			return writeWR(2, server.region(make([]byte, 8), verbs.AccessLocalWrite|verbs.AccessRemoteRead).Remote(), client.blank(8).SGE())
		}, verbs.StatusRemoteAccess, rule.STagWritable},
		"Write across the end": {func(client, server *node) verbs.SendWR {
			return writeWR(2, server.blank(8).Remote().At(1), client.blank(8).SGE())
		}, verbs.StatusRemoteAccess, rule.STagBounds},
		"Write into another PD": {func(client, server *node) verbs.SendWR {
			return writeWR(2, nodeIn(server.t, closing(server.t, must(server.device.AllocPD()))).blank(8).Remote(), client.blank(8).SGE())
		}, verbs.StatusRemoteAccess, rule.STagStream},
		"Read without the right": {func(client, server *node) verbs.SendWR {
			return readWR(2, server.region(make([]byte, 8), 0).Remote(), client.blank(8).SGE())
		}, verbs.StatusRemoteAccess, rule.SourceRights},
		"no receive": {func(*node, *node) verbs.SendWR { return sendWR(2) }, verbs.StatusReceiverNotReady, rule.NoBuffer},
		"short receive": {func(client, server *node) verbs.SendWR {
			server.receive(1)
			return sendWR(2, client.blank(1).SGE())
		}, verbs.StatusRemoteInvalidRequest, rule.MessageTooLong},
		"no right to invalidate": {func(_, server *node) verbs.SendWR {
			server.receive(1)
			return verbs.SendWR{ID: 2, Op: verbs.OpSendWithInvalidate, Invalidate: server.blank(1).STag()}
		}, verbs.StatusRemoteAccess, rule.CannotInvalidate},
	} {
		t.Run(name, func(t *testing.T) {
			client, server := newNode(t), newNode(t)
			tcp.join(client, server, cm.Options{}, cm.Options{})
			client.post(readWR(1, server.blank(1<<20).Remote(), client.blank(1<<20).SGE()), c.request(client, server), sendWR(3))
			client.expect(1, verbs.StatusFlushed)
			wantError(t, client.expect(2, c.status).Err, c.cause)
			client.expect(3, verbs.StatusFlushed)
			wantError(t, server.ended(), c.cause)
		})
	}
}

func TestPostsToAFailedQPAreFlushedOnceEach(t *testing.T) {
	t.Parallel()
	eachPair(t, func(t *testing.T, client, server *node) {
		cause := errors.New("the application gave up")
		client.qp.Terminate(cause)
		wantError(t, server.ended(), rule.LocalFailure, "0/0/0")
		for range 2 * queueDepth {
			client.post(verbs.SendWR{ID: 1}, readWR(2, verbs.RemoteBuffer{}))
			client.receive(3)
			for id := range uint64(3) {
				wantError(t, client.expect(id+1, verbs.StatusFlushed).Err, cause)
			}
		}
		client.expectNothing()
	})
}

// The connection ends at an arbitrary point in a stream of posts.
func TestEveryRequestCompletesOnceAndInOrder(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(client, server *verbs.QP){
		"local abort":      func(client, _ *verbs.QP) { client.Abort() },
		"local Terminate":  func(client, _ *verbs.QP) { client.Terminate(nil) },
		"remote abort":     func(_, server *verbs.QP) { server.Abort() },
		"remote Terminate": func(_, server *verbs.QP) { server.Terminate(nil) },
		"remote Close":     func(_, server *verbs.QP) { _ = server.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			eachPair(t, func(t *testing.T, client, server *node) {
				target, local := server.blank(5000), client.blank(5000)
				var ender sync.WaitGroup
				defer ender.Wait()
				var posted, completed, failed uint64
				for failed < 2*queueDepth {
					for ; posted-completed < queueDepth; posted += 2 {
						client.post(writeWR(posted, target.Remote(), local.Slice(0, 2500)), readWR(posted+1, target.Remote().At(2500), local.Slice(2500, 5000)))
					}
					for range 2 {
						wc := client.next()
						if wc.ID != completed || failed > 0 && wc.Status != verbs.StatusFlushed {
							t.Fatalf("completion %d is %+v, after %d failures", completed, wc, failed)
						}
						if completed++; wc.Err != nil {
							failed++
						}
					}
					if completed == 100 {
						ender.Go(func() { end(client.qp, server.qp) })
					}
				}
				for ; completed < posted; completed++ {
					client.expect(completed, verbs.StatusFlushed)
				}
				client.expectNothing()
			})
		})
	}
}

// RFC 5040 8.1.1, item 10.
func TestCQOverflowFailsOnlyItsQPAndLosesNothing(t *testing.T) {
	t.Parallel()
	bystander, far := newNode(t), newNode(t)
	tcp.join(bystander, far, cm.Options{}, cm.Options{})
	cq := closing(t, must(bystander.device.CreateCQ(2)))
	client := nodeIn(t, bystander.pd, func(c *verbs.QPConfig) { c.SendCQ, c.RecvCQ = cq, cq })
	server := newNode(t)
	tcp.join(client, server, cm.Options{}, cm.Options{})
	client.receive(3)
	for id := range uint64(3) {
		client.post(writeWR(id, verbs.RemoteBuffer{}))
	}
	wantError(t, client.ended(), verbs.ErrOverflow)
	wantError(t, server.ended(), rule.LocalFailure)
	for id := range uint64(3) {
		client.succeeds(id)
	}
	client.expect(3, verbs.StatusFlushed)
	bystander.post(readWR(1, verbs.RemoteBuffer{}))
	bystander.succeeds(1)
}

// The peer reads nothing until the region is gone, so it cannot hold deregistration up either.
func TestNoByteLeavesARegionAfterDeregistration(t *testing.T) {
	t.Parallel()
	for _, op := range []verbs.Opcode{verbs.OpWrite, verbs.OpRead} {
		t.Run(op.String(), func(t *testing.T) {
			eachTransport(t, func(t *testing.T, tr transport) {
				server := newNode(t)
				source, s := server.blank(unanswerable), tr.ready(server)
				want := rule.LocalFailure
				if op == verbs.OpWrite {
					server.post(writeWR(1, verbs.RemoteBuffer{STag: 1}, source.SGE()))
				} else {
					want = rule.SourceValid
					s.post(s.Read(rdmap.ReadRequest{SinkSTag: 1, Size: unanswerable, SourceSTag: source.STag()}))
				}
				segment := func() peer.Segment {
					b, err := s.Link.ReadSegment()
					check(t, err)
					parsed, _ := peer.ParseSegment(b)
					return parsed
				}
				last := segment()
				check(t, source.Close())
				for i := 0; i < unanswerable; i += 512 {
					source.Bytes()[i] = 1
				}
				for ; last.Tagged; last = segment() {
					if last.Last || bytes.IndexByte(last.Payload, 1) >= 0 {
						t.Fatal("bytes left the region after its Close")
					}
				}
				if terminate, err := rdmap.ParseTerminate(last.Payload, false); err != nil || terminate.Code != want.Code {
					t.Fatalf("got Terminate %v and %v, want %v", terminate.Code, err, want.Code)
				}
				if op == verbs.OpWrite {
					server.expect(1, verbs.StatusLocalProtection)
				}
			})
		})
	}
}

func TestNoByteEntersARegionAfterDeregistration(t *testing.T) {
	t.Parallel()
	const size = 1 << 20
	eachPair(t, func(t *testing.T, client, server *node) {
		target, source := server.blank(size), client.region(pattern(1, size), 0)
		client.post(slices.Repeat([]verbs.SendWR{writeWR(1, target.Remote(), source.SGE())}, queueDepth-1)...)
		client.succeeds(1)
		check(t, target.Close())
		clear(target.Bytes())
		client.post(writeWR(2, target.Remote(), source.SGE()))
		wantError(t, server.ended(), rule.STagValid)
		wantBytes(t, target.Bytes(), make([]byte, size))
	})
}

func TestReceiveInADeregisteredRegionFails(t *testing.T) {
	t.Parallel()
	eachPair(t, func(t *testing.T, client, server *node) {
		sink := server.blank(8)
		server.receive(1, sink.SGE())
		check(t, sink.Close())
		client.post(sendWR(1, client.region(pattern(1, 8), 0).SGE()))
		server.expect(1, verbs.StatusLocalProtection)
		wantError(t, client.ended(), rule.LocalFailure)
		wantBytes(t, sink.Bytes(), make([]byte, 8))
	})
}
