package verbs_test

import (
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// noReads is the client-server model with both Read depths 0.
var noReads llp.Terms

func encoded(segments ...peer.Segment) (wire [][]byte) {
	for _, s := range segments {
		wire = append(wire, s.Bytes())
	}
	return wire
}

// The bystander shares the victim's PD and CQ, and so its engine.
func TestBadInputEndsOnlyItsOwnConnection(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, tr transport) {
		bystander, far := newNode(t), newNode(t)
		tr.join(far, bystander, cm.Options{}, cm.Options{})
		target, sink := bystander.blank(16), bystander.blank(16)
		send, data := peer.Untagged(rdmap.OpSend, 1, pattern(1, 12)), pattern(1, 2)
		read := func(offset uint64) peer.Segment {
			return peer.Untagged(rdmap.OpReadRequest, 1, (&rdmap.ReadRequest{SinkSTag: 1, Size: 2, SourceSTag: target.STag(), SourceOffset: offset}).Append(nil))
		}
		for _, c := range []struct {
			name     string
			segments [][]byte
			code     string
		}{
			{"one byte", [][]byte{{0x41}}, "0/2/7"},
			{"truncated header", [][]byte{send.Bytes()[:17]}, "0/2/7"},
			{"DDP version", encoded(send.With(func(s *peer.Segment) { s.Version = 2 })), "1/2/6"},
			{"RDMAP version", encoded(send.With(func(s *peer.Segment) { s.ULP ^= 0xc0 })), "0/2/5"},
			{"opcode", encoded(send.With(func(s *peer.Segment) { s.ULP |= 0x0f })), "0/2/6"},
			{"Send on the Read queue", encoded(send.With(func(s *peer.Segment) { s.Queue = 1 })), "0/2/6"},
			{"queue", encoded(send.With(func(s *peer.Segment) { s.Queue = 4 })), "1/2/1"},
			{"MSN", encoded(send.With(func(s *peer.Segment) { s.MSN = 2 })), "1/2/3"},
			{"hole", encoded(slices.Delete(send.Split(4), 1, 2)...), "1/2/4"},
			{"Send across the end", encoded(send.With(func(s *peer.Segment) { s.Offset = 5 })), "1/2/5"},
			{"unknown STag", encoded(peer.Write(target.STag()^1, 0, data)), "1/1/0"},
			{"Write across the end", encoded(peer.Write(target.STag(), 15, data)), "1/1/1"},
			{"Write that wraps", encoded(peer.Write(target.STag(), math.MaxUint64, data)), "1/1/3"},
			{"unasked Read Response", encoded(peer.Tagged(rdmap.OpReadResponse, target.STag(), 0, data)), "1/1/1"},
			{"Read across the end", encoded(read(15)), "0/1/1"},
			{"Read that wraps", encoded(read(math.MaxUint64)), "0/1/4"},
		} {
			t.Run(c.name, func(t *testing.T) {
				victim := nodeIn(t, bystander.pd, func(c *verbs.QPConfig) { c.SendCQ, c.RecvCQ = bystander.cq, bystander.cq })
				victim.receive(1, sink.SGE())
				s := tr.ready(victim)
				check(t, s.PostBytes(append(c.segments, peer.Write(target.STag(), 0, data).Bytes())...))
				s.terminated(c.code)
				wantError(t, victim.next().Err, victim.ended(), c.code, "RFC")
				wantBytes(t, target.Bytes(), make([]byte, 16))
			})
			far.post(readWR(1, target.Remote(), far.blank(16).SGE()))
			far.succeeds(1)
		}
	})
}

func TestShortReadResponseNeverSucceeds(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, tr transport) {
		server := newNode(t)
		s := tr.ready(server)
		server.post(readWR(1, verbs.RemoteBuffer{STag: 1}, server.blank(10).SGE()))
		request, _ := s.message().ReadRequest()
		s.post(peer.Response(request, pattern(1, 9)))
		s.terminated("1/1/1")
		server.expect(1, verbs.StatusBadResponse)
	})
}

func TestEmptyMessagesMayNameSTagZeroButOursNeverDo(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, tr transport) {
		server := newNode(t)
		s := tr.ready(server)
		s.post(peer.Write(0, 0, nil), s.Read(rdmap.ReadRequest{}))
		if m := s.message(); m.Op() != rdmap.OpReadResponse || m.STag != 0 {
			t.Fatalf("the response has header %+v", m.Header)
		}
		server.post(writeWR(1, verbs.RemoteBuffer{}), readWR(2, verbs.RemoteBuffer{}))
		write := s.message()
		request, _ := s.message().ReadRequest()
		if write.STag == 0 || request.SinkSTag == 0 || request.SourceSTag == 0 {
			t.Fatalf("sent STag 0 in %+v or %+v", write.Header, request)
		}
		s.post(peer.Response(rdmap.ReadRequest{}, nil))
		server.succeeds(1)
		server.succeeds(2)
	})
}

// The first FPDU is the bad one, and the peer goes on sending: the Terminate must still arrive.
func TestBadCRCPlacesNothingAndIsTerminated(t *testing.T) {
	t.Parallel()
	server := newNode(t)
	target, s := server.blank(8), tcp.scripted(server, noReads)
	link := s.Link.(*peer.MPA)
	fpdu := link.Frame(peer.Write(target.STag(), 0, pattern(1, 8)).Bytes())
	fpdu[len(fpdu)-1] ^= 1
	check(t, link.WriteCut(append(fpdu, make([]byte, 4<<20)...)))
	s.terminated("2/0/2")
	wantError(t, server.ended(), rule.CRC)
	wantBytes(t, target.Bytes(), make([]byte, 8))
}

func TestWrongMarkerIsTerminated(t *testing.T) {
	t.Parallel()
	marked := transport{open: overTCP(func(o *cm.Options) { o.Markers, o.NoCRC = true, true })}
	s := marked.scripted(newNode(t), noReads)
	link := s.Link.(*peer.MPA)
	fpdu := link.Frame(s.RTR(llp.RTRWrite).Bytes())
	fpdu[3] = 8
	check(t, link.WriteCut(fpdu))
	s.terminated("2/0/3")
}

func TestCloseInsideAnFPDUIsTerminated(t *testing.T) {
	t.Parallel()
	server := newNode(t)
	server.receive(1)
	s := tcp.ready(server)
	link := s.Link.(*peer.MPA)
	check(t, link.WriteCut(link.Frame(s.Send(nil).Bytes())[:23]))
	check(t, link.CloseWrite())
	s.terminated("2/0/1")
	wantError(t, server.expect(1, verbs.StatusFlushed).Err, rule.ClosedMidway)
}

func TestLongestFPDUsAreAccepted(t *testing.T) {
	t.Parallel()
	const size = math.MaxUint16 - 18
	server := newNode(t)
	sink := server.blank(size)
	s := tcp.ready(server)
	var sends []peer.Segment
	for id := range uint64(10) {
		server.receive(id, sink.SGE())
		sends = append(sends, s.Send(pattern(1, size)))
	}
	s.post(sends...)
	for id := range uint64(10) {
		server.succeeds(id)
	}
	wantBytes(t, sink.Bytes(), pattern(1, size))
}

// A peer that terminates and then resets makes sending fail before its Terminate has been read.
func TestTerminateOutlivesTheResetBehindIt(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("other systems drop unread bytes on a reset")
	}
	server := newNode(t)
	s := tcp.ready(server)
	server.post(writeWR(1, verbs.RemoteBuffer{STag: 1}, server.blank(unanswerable).SGE()))
	s.post(s.Terminate(rule.STagBounds.Code))
	check(t, s.Link.Close(true))
	wantError(t, server.ended(), rule.STagBounds)
}
