package sctpadapt_test

import (
	"bytes"
	"errors"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/iwarp/iwarp/internal/lossy"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/sctpadapt"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

func sameAssociation(a, b *end) bool { return a.conn.LocalAddr == b.conn.LocalAddr }

func TestThousandQPsShareOneAssociation(t *testing.T) {
	const count, size = 1000, 1000
	eachBackEnd(t, func(t *testing.T, b backEnd) {
		s := newSite(t, b, cm.Options{})
		var clients []*end
		var dials []<-chan error
		for range count {
			clients = append(clients, s.client.newEnd())
			dials = append(dials, s.dial(clients[len(clients)-1]))
		}
		for range count {
			s.accept()
		}
		streams := map[uint16]bool{}
		for i, client := range clients {
			check(t, await(t, dials[i]))
			if streams[client.conn.Stream] = true; !sameAssociation(client, clients[0]) {
				t.Fatalf("QP %d has an association of its own", i)
			}
			copy(s.client.memory[i*size:], bytes.Repeat([]byte{byte(i), byte(i >> 8)}, size/2))
			remote := s.server.mr.Remote()
			remote.Offset += uint64(i * size)
			must(client.PostSend(
				verbs.SendWR{Op: verbs.OpWrite, SGL: []verbs.SGE{s.client.mr.Slice(i*size, (i+1)*size)}, Remote: remote},
				verbs.SendWR{Op: verbs.OpRead, Flags: verbs.Signaled, Remote: remote}))
		}
		for _, client := range clients {
			check(t, client.next().Err)
		}
		check(t, s.server.mr.Close()) // which orders the Writes before our look
		if len(streams) != count || !bytes.Equal(s.client.memory, s.server.memory) {
			t.Fatalf("%d streams were used, or the data differs", len(streams))
		}
	})
}

func TestFailureOfOneQPLeavesTheOthers(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, b backEnd) {
		s := newSite(t, b, cm.Options{})
		first, second := s.connect()

		client, server := s.connect()
		client.send()
		wantError(t, server.ended(), rule.NoBuffer, "")
		wantError(t, client.ended(), rule.NoBuffer, "peer terminated")
		works(first, second)

		client, server = s.connect()
		client.Abort()
		wantError(t, server.ended(), rule.LocalFailure, "peer terminated")
		works(first, second)
	})
}

func TestLossOfTheAssociationFlushesAllQPs(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, b backEnd) {
		s := newSite(t, b, cm.Options{})
		link := s.script(b)
		servers := []*end{s.open(t, link, 0), s.open(t, link, 1), s.open(t, link, 9)}
		for _, server := range servers {
			server.expectSend()
		}
		link.Association.Abort("enough")
		for _, server := range servers {
			err := server.next().Err
			wantError(t, err, rule.ConnectionLost, "aborted")
			wantError(t, err, rule.ConnectionLost, "association was lost (RFC 5041 6.2.2)")
		}
	})
}

func TestFullAssociationIsJoinedByAnother(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, b backEnd) {
		s := newSite(t, b, cm.Options{SCTP: cm.SCTPOptions{Streams: 2}})
		s.options.SCTP.Streams = 0
		first, _ := s.connect()
		second, _ := s.connect()
		third, server := s.connect()
		if !sameAssociation(first, second) || sameAssociation(first, third) {
			t.Fatalf("the QPs are at %v, %v and %v", first.conn.LocalAddr, second.conn.LocalAddr, third.conn.LocalAddr)
		}
		works(third, server)
	})
}

func TestSSNWraps(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, b backEnd) {
		client, server := newSite(t, b, cm.Options{}).connect()
		// Fifteen Writes and a Read that confirms them, often enough to pass 2^16.
		wrs := make([]verbs.SendWR, 16)
		for i := range wrs {
			wrs[i] = verbs.SendWR{Op: verbs.OpWrite, Remote: server.mr.Remote()}
		}
		wrs[15].Flags = verbs.Signaled
		for range 1<<16/len(wrs) + 1 {
			must(client.PostSend(wrs...))
			check(t, client.next().Err)
		}
		works(client, server)
	})
}

// overLink puts a link between the site's hosts.
func (s *site) overLink(faults lossy.Faults) *lossy.Link {
	link := must(lossy.New(s.hostPort(), faults))
	s.t.Cleanup(link.CloseWithServer)
	s.address = "sctp+udp://" + link.Addr()
	return link
}

func TestDataSurvivesABadLink(t *testing.T) {
	s := newSite(t, overUDP, cm.Options{SCTP: cm.SCTPOptions{MTU: 1200}})
	link := s.overLink(lossy.Faults{Seed: 5, Loss: 0.03, Duplication: 0.05, Reordering: 0.1})
	const count, size = 4, 128 << 10
	var clients []*end
	for i := range count * size {
		s.client.memory[i] = byte(i * i >> 7)
	}
	for i := range count {
		client, _ := s.connect()
		remote := s.server.mr.Remote()
		remote.Offset += uint64(i * size)
		must(client.PostSend(
			verbs.SendWR{Op: verbs.OpWrite, SGL: []verbs.SGE{s.client.mr.Slice(i*size, (i+1)*size)}, Remote: remote},
			verbs.SendWR{Op: verbs.OpRead, Flags: verbs.Signaled, SGL: []verbs.SGE{s.client.mr.Slice((count+i)*size, (count+i+1)*size)}, Remote: remote}))
		clients = append(clients, client)
	}
	for _, client := range clients {
		check(t, client.next().Err)
	}
	if !bytes.Equal(s.client.memory[:count*size], s.client.memory[count*size:]) {
		t.Error("what was read back differs from what was written")
	}
	if link.Lost.Load() == 0 || link.Duplicated.Load() == 0 || link.Reordered.Load() == 0 {
		t.Error("the link lacked a kind of fault")
	}
}

// carries reports whether a packet has a DATA chunk of a stream.
func carries(packet []byte, stream uint16) bool {
	for rest := packet[min(12, len(packet)):]; len(rest) >= 16; rest = rest[min((int(rest[2])<<8|int(rest[3])+3)&^3, len(rest)):] {
		if rest[0] == 0 && uint16(rest[8])<<8|uint16(rest[9]) == stream {
			return true
		}
	}
	return false
}

func TestLossOnOneStreamDoesNotHoldUpAnother(t *testing.T) {
	s := newSite(t, overUDP, cm.Options{})
	var cut atomic.Bool
	dropped := make(chan struct{}, 1)
	s.overLink(lossy.Faults{Drop: func(packet []byte, _ bool) bool {
		drop := cut.Load() && carries(packet, 0)
		if drop && len(dropped) == 0 {
			dropped <- struct{}{}
		}
		return drop
	}})
	victim, victimServer := s.connect()
	client, server := s.connect()
	works(victim, victimServer)
	cut.Store(true)
	victimServer.expectSend()
	// It fills its packet, so that no other chunk shares its fate.
	must(victim.PostSend(verbs.SendWR{Op: verbs.OpWrite, SGL: []verbs.SGE{s.client.mr.Slice(0, 8130)}, Remote: s.server.mr.Remote()}))
	await(t, dropped)
	for range 10 {
		works(client, server)
	}
	cut.Store(false)
	victim.send()
	check(t, victimServer.next().Err)
}

func TestDeadPeerEndsInAFlush(t *testing.T) {
	s := newSite(t, overUDP, cm.Options{PeerTimeout: 2 * time.Second})
	var dead atomic.Bool
	s.overLink(lossy.Faults{Drop: func([]byte, bool) bool { return dead.Load() }})
	client, server := s.connect()
	works(client, server)
	dead.Store(true)
	server.expectSend()
	must(client.PostSend(verbs.SendWR{Op: verbs.OpWrite, Flags: verbs.Signaled, SGL: []verbs.SGE{s.client.mr.SGE()}, Remote: s.server.mr.Remote()}))
	for _, e := range []*end{client, server} {
		err := e.next().Err
		wantError(t, err, rule.ConnectionLost, "PeerTimeout of 2s")
		wantError(t, err, os.ErrDeadlineExceeded, "")
	}
}

// muxPair runs the adaptation layer alone, with sessions that are accepted at once.
func muxPair(t *testing.T, b backEnd) (initiate func() (client, server *sctpadapt.Session)) {
	listener := closing(t, must(b.listen(t.Context(), nil)))
	offers := make(chan *sctpadapt.Session, 1)
	near := must(sctpadapt.NewMux(must(b.dial(t.Context(), listener.Addr().(sctpadapt.Addr).HostPort, nil)), sctpadapt.Config{}))
	far := must(sctpadapt.NewMux(must(listener.Accept()), sctpadapt.Config{MaxPending: 1, Offer: func(s *sctpadapt.Session) bool {
		offers <- s
		return true
	}}))
	t.Cleanup(func() {
		near.Release()
		await(t, near.Done())
		await(t, far.Done())
	})
	return func() (client, server *sctpadapt.Session) {
		client, server = must(near.Initiate(sctpadapt.Greeting{})), await(t, offers)
		check(t, server.Accept(sctpadapt.Greeting{}))
		must(client.Await(t.Context()))
		t.Cleanup(func() {
			server.Close(false)
			client.Close(false)
		})
		return client, server
	}
}

// collector counts segments.
type collector int

func (c *collector) Segment(uint64, []byte) error {
	*c++
	return nil
}

// drain receives to the end of a session.
func drain(t *testing.T, s *sctpadapt.Session) (count collector, err error) {
	for ready := readiness(s); ; await(t, ready) {
		if _, err := s.Receive(&count); err != nil {
			return count, err
		}
	}
}

func readiness(s *sctpadapt.Session) <-chan struct{} {
	ready := make(chan struct{}, 1)
	s.Notify(func() {
		select {
		case ready <- struct{}{}:
		default:
		}
	})
	return ready
}

func TestStreamIsReusedAfterItsSession(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, b backEnd) {
		initiate := muxPair(t, b)
		for range 5 {
			client, server := initiate()
			if client.Stream() != 0 {
				t.Fatalf("the session is on stream %d, though stream 0 is free", client.Stream())
			}
			client.Send([]byte("segment"), nil, false)
			must(client.Flush())
			check(t, errors.Join(client.CloseWrite(), server.CloseWrite()))
			if count, _ := drain(t, server); count != 1 {
				t.Fatalf("got %d segments, want 1", count)
			}
			_, _ = drain(t, client)
			client.Close(false)
			client.Linger()
		}
	})
}

func TestStalledSessionLeavesTheOthers(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, b backEnd) {
		initiate := muxPair(t, b)
		flooding, stalled := initiate()
		// More than any window, and than the stalled one may hold.
		ready, payload := readiness(flooding), make([]byte, flooding.MaxSegment())
		for sent := 0; sent < 17<<20; {
			if flooding.Send(payload, nil, false) {
				sent += len(payload)
			} else if !must(flooding.Flush()) {
				await(t, ready)
			}
		}
		must(flooding.Flush())
		_, _ = drain(t, flooding)
		_, err := drain(t, stalled)
		wantError(t, err, rule.SegmentOrder, "16384 KiB")
		initiate()
	})
}

func TestOversizedSegmentIsRejected(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, b backEnd) {
		client, _ := muxPair(t, b)()
		client.Send(make([]byte, client.MaxSegment()), [][]byte{{0}}, false)
		if _, err := client.Flush(); err == nil {
			t.Fatal("a segment beyond MaxSegment was taken")
		}
	})
}
