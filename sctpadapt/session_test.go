package sctpadapt_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"testing"
	"time"

	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/sctpadapt"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

func control(stream, ssn uint16, function sctpadapt.Function, data ...byte) sctpadapt.Chunk {
	c := sctpadapt.Control{SSN: ssn, Function: function, PrivateData: data}
	return sctpadapt.Chunk{Stream: stream, PPID: sctpadapt.PPIDControl, Payload: c.Append(nil)}
}

func segment(stream, ssn uint16, s peer.Segment) sctpadapt.Chunk {
	return sctpadapt.Chunk{Stream: stream, PPID: sctpadapt.PPIDSegment, Payload: sctpadapt.AppendSegment(nil, ssn, s.Bytes())}
}

func emptySend(stream, ssn uint16, msn uint32) sctpadapt.Chunk {
	return segment(stream, ssn, peer.Untagged(rdmap.OpSend, msn, nil))
}

func send(t *testing.T, link *peer.SCTP, chunks ...sctpadapt.Chunk) {
	t.Helper()
	for _, chunk := range chunks {
		check(t, link.Association.Send(chunk))
	}
}

func expect(t *testing.T, link *peer.SCTP, want ...sctpadapt.Chunk) {
	t.Helper()
	for _, w := range want {
		got, err := link.ReadChunk()
		if err != nil || got.Stream != w.Stream || got.PPID != w.PPID || got.Ordered || !bytes.Equal(got.Payload, w.Payload) {
			t.Fatalf("got chunk %+v (%v), want %+v", got, err, w)
		}
	}
}

// failure is the RDMAP Terminate that tells the peer that a session did not end well.
func failure(stream, ssn uint16) sctpadapt.Chunk {
	return segment(stream, ssn, peer.New(nil, 0).Terminate(rule.LocalFailure.Code))
}

// open makes a session without RFC 6581 from a script.
func (s *site) open(t *testing.T, link *peer.SCTP, stream uint16) *end {
	t.Helper()
	send(t, link, control(stream, 0, sctpadapt.Initiate))
	server := s.accept()
	expect(t, link, control(stream, 0, sctpadapt.Accept))
	return server
}

// scriptedResponder lets a QP dial a bare association, whose Initiate has been read.
func scriptedResponder(t *testing.T, b backEnd, options cm.Options) (*end, *peer.SCTP, <-chan error) {
	listener := closing(t, must(b.listen(t.Context(), nil)))
	options.ConnectTimeout, options.ReplyTimeout = patience, patience
	s := &site{t: t, options: options, address: listener.Addr().String()}
	client := newHost(t).newEnd()
	dialled := s.dial(client)
	link := scripted(t, must(listener.Accept()))
	must(link.ReadControl())
	return client, link, dialled
}

func TestPrivateDataGoesBothWays(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, b backEnd) {
		for revision, size := range map[int]int{1: 512, 2: 508} {
			s, data := newSite(t, b, cm.Options{Revision: revision}), bytes.Repeat([]byte{7}, size+1)
			client := s.client.newEnd()
			s.options.PrivateData = data
			wantError(t, await(t, s.dial(client)), verbs.ErrInvalid, "private data")

			s.options.PrivateData = data[:size]
			dialled, request := s.dial(client), s.request()
			check(t, request.Reject(t.Context(), cm.Answer{PrivateData: []byte("no")}))
			rejection, ok := errors.AsType[*cm.RejectedError](await(t, dialled))
			if !ok || string(rejection.PrivateData) != "no" || (rejection.Terms != nil) != (revision == 2) {
				t.Fatalf("got rejection %+v", rejection)
			}

			dialled, request = s.dial(client), s.request()
			server := s.server.newEnd()
			must(request.Accept(t.Context(), server.QP, cm.Answer{PrivateData: data[:size], Depths: &cm.Depths{IRD: 3, ORD: 5}}))
			check(t, await(t, dialled))
			if c := client.conn; len(request.PrivateData) != size || len(c.PrivateData) != size || c.Revision != revision || c.Transport != b.scheme || (c.ORD == 3) != (revision == 2) {
				t.Fatalf("the request was %+v, and the connection is %+v", request.Peer, c)
			}
			works(server, client)
		}
	})
}

func TestPeerWithoutTheIndicationIsRefused(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, b backEnd) {
		for _, indication := range []uint32{0, 2} {
			listener := closing(t, must(b.listen(t.Context(), &indication)))
			_, err := cm.Dial(t.Context(), listener.Addr().String(), newHost(t).newEnd().QP, cm.Options{ConnectTimeout: patience})
			wantError(t, err, rule.AdaptationIndication, "adaptation layer indication")
			wantError(t, err, cm.ErrNotIWARP, "")

			// The abort may come so soon that the dial itself fails.
			if association, err := b.dial(t.Context(), newSite(t, b, cm.Options{}).hostPort(), &indication); err == nil {
				if _, err := scripted(t, association).ReadChunk(); peer.OutcomeOf(err) != peer.OutcomeOf(io.ErrClosedPipe) {
					t.Fatalf("the association ended with %v, want an abort", err)
				}
			}
		}
	})
}

func TestClosedPortIsRefused(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, b backEnd) {
		s := newSite(t, b, cm.Options{})
		client, server := s.connect()
		check(t, s.listener.Close())
		wantError(t, await(t, s.dial(s.client.newEnd())), cm.ErrRefused, "no longer listening")
		wantError(t, await(t, s.dial(newHost(t).newEnd())), cm.ErrRefused, "nothing listens")
		works(client, server)
	})
}

func TestBadChunkEndsOnlyItsSession(t *testing.T) {
	ordered := emptySend(1, 1, 1)
	ordered.Ordered = true
	cases := []struct {
		rule   *rule.Rule
		chunks []sctpadapt.Chunk
	}{
		{rule.ChunkUnordered, []sctpadapt.Chunk{ordered}},
		{rule.ChunkProtocol, []sctpadapt.Chunk{{Stream: 1, PPID: 51, Payload: []byte{0, 1, 0, 4}}}},
		{rule.ChunkHeader, []sctpadapt.Chunk{{Stream: 1, PPID: sctpadapt.PPIDSegment, Payload: []byte{0}}}},
		{rule.ChunkHeader, []sctpadapt.Chunk{{Stream: 1, PPID: sctpadapt.PPIDControl, Payload: []byte{0, 1, 0}}}},
		{rule.ControlFunction, []sctpadapt.Chunk{control(1, 1, 8)}},
		{rule.TerminatePrivateData, []sctpadapt.Chunk{control(1, 1, sctpadapt.Terminate, 1)}},
		{rule.SessionSequence, []sctpadapt.Chunk{control(1, 1, sctpadapt.Accept)}},
		{rule.SessionSequence, []sctpadapt.Chunk{control(1, 2, sctpadapt.Terminate), emptySend(1, 3, 1)}},
		{rule.SessionSequence, []sctpadapt.Chunk{emptySend(1, 3, 1), control(1, 2, sctpadapt.Terminate)}},
		{rule.SSNRange, []sctpadapt.Chunk{control(1, 0, sctpadapt.Initiate)}},
		{rule.SSNRange, []sctpadapt.Chunk{emptySend(1, 5, 1), emptySend(1, 5, 1)}},
		{rule.SSNRange, []sctpadapt.Chunk{emptySend(1, 2+sctpadapt.MaxAhead, 1)}},
	}
	eachBackEnd(t, func(t *testing.T, b backEnd) {
		s := newSite(t, b, cm.Options{})
		link := s.script(b)
		bystander := s.open(t, link, 0)
		for i, c := range cases {
			server := s.open(t, link, 1)
			send(t, link, c.chunks...)
			wantError(t, server.ended(), c.rule, "peer")
			expect(t, link, failure(1, 1), control(1, 2, sctpadapt.Terminate))
			bystander.expectSend()
			send(t, link, emptySend(0, uint16(i+1), uint32(i+1)))
			check(t, bystander.next().Err)
		}
	})
}

func TestOversizedMessageEndsOnlyItsSession(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, b backEnd) {
		s := newSite(t, b, cm.Options{})
		link := s.script(b)
		bystander := s.open(t, link, 0)
		for i, size := range []int{sctpadapt.MaxMessage + 1, 5 * sctpadapt.MaxMessage} {
			server := s.open(t, link, 1)
			send(t, link, segment(1, 1, peer.Untagged(rdmap.OpSend, 1, make([]byte, size))))
			wantError(t, server.ended(), rule.ChunkFragmentation, "peer sent")
			expect(t, link, failure(1, 1), control(1, 2, sctpadapt.Terminate))
			must(bystander.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{s.server.mr.SGE()}}))
			send(t, link, segment(0, uint16(i+1), peer.Untagged(rdmap.OpSend, uint32(i+1), make([]byte, 60_000))))
			if wc := bystander.next(); wc.Err != nil || wc.Len != 60_000 {
				t.Fatalf("a fragmented segment completed as %+v", wc)
			}
		}
	})
}

func TestBadOpeningIsTerminated(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, b backEnd) {
		s := newSite(t, b, cm.Options{})
		link := s.script(b)
		for _, chunk := range []sctpadapt.Chunk{
			emptySend(0, 0, 1), emptySend(1, 1, 1), control(2, 0, sctpadapt.Accept), control(3, 7, sctpadapt.Initiate),
			control(4, 0, sctpadapt.Initiate, make([]byte, 513)...), control(4, 0, 9),
			{Stream: 4, PPID: sctpadapt.PPIDControl, Payload: []byte{0, 0, 0, 5, 1}},
		} {
			send(t, link, chunk)
			expect(t, link, control(chunk.Stream, 0, sctpadapt.Terminate))
		}
		s.open(t, link, 4)
	})
}

func TestOverloadIsAnsweredWithTerminate(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, b backEnd) {
		dropped := make(chan error, 8)
		s := newSite(t, b, cm.Options{Backlog: 2, Dropped: func(err error) { dropped <- err }})
		link := s.script(b)
		send(t, link, control(0, 0, sctpadapt.Initiate), control(1, 0, sctpadapt.Initiate), control(2, 0, sctpadapt.Initiate))
		expect(t, link, control(2, 0, sctpadapt.Terminate))
		if err := await(t, dropped); err.Error() != "stream 2: this end takes no further sessions now" {
			t.Errorf("the listener reports %q", err)
		}
		wantError(t, await(t, s.dial(s.client.newEnd())), cm.ErrRefused, "overloaded")

		// Requests that the application holds count too.
		first, second := s.request(), s.request()
		send(t, link, control(2, 0, sctpadapt.Initiate))
		expect(t, link, control(2, 0, sctpadapt.Terminate))
		check(t, errors.Join(first.Close(), second.Close()))
	})
}

func TestPendingSessionHoldsLittle(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, b backEnd) {
		s := newSite(t, b, cm.Options{})
		link := s.script(b)
		send(t, link, control(0, 0, sctpadapt.Initiate))
		request := s.request()
		for ssn := range uint16(70) {
			send(t, link, segment(0, 1+ssn, peer.Write(1, 0, make([]byte, 1000))))
		}
		expect(t, link, control(0, 0, sctpadapt.Terminate))
		_, err := request.Accept(t.Context(), s.server.newEnd().QP, cm.Answer{})
		wantError(t, err, rule.SegmentOrder, "64 KiB")
	})
}

func TestListenerBoundsItsAssociations(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, b backEnd) {
		idle := newSite(t, b, cm.Options{RequestTimeout: 50 * time.Millisecond})
		if association, err := b.dial(t.Context(), idle.hostPort(), nil); err == nil {
			if _, err := scripted(t, association).ReadChunk(); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
				t.Fatalf("an association without a session got %v, want its end", err)
			}
		}

		s := newSite(t, b, cm.Options{SCTP: cm.SCTPOptions{MaxAssociations: 1}})
		client, server := s.connect()
		if err := await(t, s.dial(newHost(t).newEnd())); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("a second association got %v, want its end", err)
		}
		works(client, server)
	})
}

func TestSegmentsMayOvertakeTheAccept(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, b backEnd) {
		client, link, dialled := scriptedResponder(t, b, cm.Options{Revision: 1})
		client.expectSend()
		client.expectSend()
		send(t, link, emptySend(0, 2, 2), emptySend(0, 1, 1), control(0, 0, sctpadapt.Accept))
		check(t, await(t, dialled))
		check(t, client.next().Err)
		check(t, client.next().Err)
	})
}

func TestAnswerMustBeInKind(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, b backEnd) {
		_, link, dialled := scriptedResponder(t, b, cm.Options{})
		send(t, link, control(0, 0, sctpadapt.Accept))
		wantError(t, await(t, dialled), rule.EnhancedInKind, "Enhanced Session Initiate")
		expect(t, link, control(0, 1, sctpadapt.Terminate))

		s := newSite(t, b, cm.Options{Revision: 1})
		s.options.Revision = 0
		wantError(t, await(t, s.dial(s.client.newEnd())), cm.ErrRefused, "revision 1")
	})
}

func TestDisagreementIsTerminated(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, b backEnd) {
		_, link, dialled := scriptedResponder(t, b, cm.Options{})
		check(t, link.WriteControl(sctpadapt.Control{Function: sctpadapt.EnhancedAccept, Terms: llp.Terms{PeerToPeer: true, RTR: llp.RTRSend}}))
		wantError(t, await(t, dialled), rule.NoMatchingRTR, "ready-to-receive")
		expect(t, link, segment(0, 1, peer.New(nil, 0).Terminate(rule.NoMatchingRTR.Code)), control(0, 2, sctpadapt.Terminate))
	})
}

func TestShutdownMayAnswerOurTerminate(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, b backEnd) {
		client, link, dialled := scriptedResponder(t, b, cm.Options{Revision: 1})
		send(t, link, control(0, 0, sctpadapt.Accept))
		check(t, await(t, dialled))
		closed := make(chan error)
		go func() { closed <- client.Disconnect(t.Context()) }()
		expect(t, link, control(0, 1, sctpadapt.Terminate))
		link.Association.Shutdown(t.Context())
		check(t, await(t, closed))
	})
}

// The Terminate comes first, and the segments backwards. The Read must see the Write before it.
func TestTerminateMayOvertakeSegments(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, b backEnd) {
		s := newSite(t, b, cm.Options{})
		link := s.script(b)
		server, stag := s.open(t, link, 0), s.server.mr.STag()
		server.expectSend()
		read := rdmap.ReadRequest{SinkSTag: 9, Size: 4, SourceSTag: stag}
		write := peer.Write(stag, 0, []byte("abcd")).Split(2)
		send(t, link,
			control(0, 5, sctpadapt.Terminate), emptySend(0, 4, 1), segment(0, 3, peer.Untagged(rdmap.OpReadRequest, 1, read.Append(nil))),
			segment(0, 2, write[1]), segment(0, 1, write[0]))
		expect(t, link, segment(0, 1, peer.Response(read, []byte("abcd"))), control(0, 2, sctpadapt.Terminate))
		check(t, server.next().Err)
		wantError(t, server.ended(), verbs.ErrDisconnected, "")
	})
}

func TestSegmentBehindAGapIsPlacedAtOnce(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, b backEnd) {
		s := newSite(t, b, cm.Options{})
		link := s.script(b)
		s.open(t, link, 0)
		write := peer.Write(s.server.mr.STag(), 0, []byte("abcdef")).Split(2)
		send(t, link, segment(0, 3, write[2]), segment(0, 2, write[1]))
		s.open(t, link, 1) // which shows that those two have been handled
		if got := string(s.server.memory[:6]); got != "\x00\x00cd\x00\x00" {
			t.Fatalf("the memory holds %q, want only the middle segment", got)
		}
	})
}

func TestWithdrawnRequestCannotBeAccepted(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, b backEnd) {
		s := newSite(t, b, cm.Options{})
		s.connect()
		ctx, cancel := context.WithCancel(t.Context())
		dialled, client := make(chan error), s.client.newEnd()
		go func() {
			_, err := cm.Dial(ctx, s.address, client.QP, s.options)
			dialled <- err
		}()
		request, server := s.request(), s.server.newEnd()
		cancel()
		wantError(t, await(t, dialled), context.Canceled, "")
		_, err := request.Accept(t.Context(), server.QP, cm.Answer{})
		if err == nil { // the Accept crossed the Terminate
			err = server.ended()
		}
		wantError(t, err, rule.ConnectionLost, "peer")
		works(s.connect())
	})
}
