package verbs_test

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

const atomicAccess = remoteAccess | verbs.AccessRemoteAtomic

// words registers 64-bit words in the host's byte order.
func (n *node) words(values ...uint64) *verbs.MR {
	return n.region(must(binary.Append(nil, binary.NativeEndian, values)), atomicAccess)
}

func wordAt(mr *verbs.MR, index int) uint64 { return binary.NativeEndian.Uint64(mr.Bytes()[8*index:]) }

func atomicWR(id uint64, op verbs.Opcode, at verbs.RemoteBuffer, operands verbs.Atomic, list ...verbs.SGE) verbs.SendWR {
	return verbs.SendWR{ID: id, Op: op, Flags: verbs.Signaled, SGL: list, Remote: at, Atomic: &operands}
}

// figure gives the bytes of a message that is written out in hexadecimal, field by field.
func figure(format string, args ...any) []byte {
	return must(hex.DecodeString(strings.Join(strings.Fields(fmt.Sprintf(format, args...)), "")))
}

// The untagged headers of RFC 7306 appendix A, up to the MSN: control bytes, Invalidate STag and queue.
const (
	immediateHeader, solicitedHeader = "41 48 00000000 00000000", "41 49 00000000 00000000"
	requestHeader, responseHeader    = "41 4a 00000000 00000001", "41 4b 00000000 00000003"
)

// eachTransportFor runs one case of a table. The transport leads its name, so that -run can pick one.
func eachTransportFor(t *testing.T, name string, test func(t *testing.T, tr transport)) {
	for _, tr := range transports {
		t.Run(tr.name+"/"+name, func(t *testing.T) { test(t, tr) })
	}
}

// clientOf connects a new end to server.
func (tr transport) clientOf(server *node) *node {
	client := newNode(server.t)
	tr.join(client, server, cm.Options{}, cm.Options{})
	return client
}

// wantRefusal expects that server ends the connection for a broken rule, and that client learns why.
func wantRefusal(client, server *node, broken *rule.Rule, words ...string) {
	client.t.Helper()
	wantError(client.t, server.ended(), broken, words...)
	wantError(client.t, client.ended(), broken, "peer terminated")
}

func TestAtomicsReturnTheFormerValueAndLeaveTheNew(t *testing.T) {
	t.Parallel()
	const start = 0x00ff_00ff_ffff_ffff
	eachPair(t, func(t *testing.T, client, server *node) {
		for name, c := range map[string]struct {
			op       verbs.Opcode
			operands verbs.Atomic
			want     uint64
		}{
			"add":            {verbs.OpFetchAdd, verbs.Atomic{Add: 1}, 0x00ff_0100_0000_0000},
			"subtract":       {verbs.OpFetchAdd, verbs.Atomic{Add: 1<<64 - 2}, start - 2},
			"add to fields":  {verbs.OpFetchAdd, verbs.Atomic{Add: 0x0001_0001_0001_0002, AddMask: 0x8000_8000_8000_8000}, 0x0100_0100_0000_0001},
			"swap":           {verbs.OpCmpSwap, verbs.Atomic{Compare: start, Swap: 7}, 7},
			"no swap":        {verbs.OpCmpSwap, verbs.Atomic{Compare: start - 1, Swap: 7}, start},
			"masked compare": {verbs.OpCmpSwap, verbs.Atomic{Compare: start - 1, Ignore: 1, Swap: 7}, 7},
			"masked swap":    {verbs.OpCmpSwap, verbs.Atomic{Compare: start, Swap: 7, Keep: 0xffff << 48}, 0x00ff_0000_0000_0007},
		} {
			target, result := server.words(1, start, 2), client.blank(8)
			client.post(atomicWR(1, c.op, target.Remote().At(8), c.operands, result.Slice(0, 3), result.Slice(3, 8)))
			wc := client.succeeds(1)
			check(t, target.Close())
			if got := []uint64{wordAt(target, 0), wordAt(target, 1), wordAt(target, 2), wordAt(result, 0)}; !slices.Equal(got, []uint64{1, c.want, 2, start}) || wc.Op != c.op || wc.Len != 8 {
				t.Errorf("%s: the words and the result are %#x, with completion %+v; want %#x in the middle", name, got, wc, c.want)
			}
		}
		server.expectNothing()
	})
}

func TestAtomicsAreAtomicAcrossQPs(t *testing.T) {
	t.Parallel()
	const qps, rounds = 3, 3
	eachTransport(t, func(t *testing.T, tr transport) {
		home := newNode(t)
		counter := home.words(0)
		clients, results := make([]*node, qps), make([]*verbs.MR, qps)
		for i := range clients {
			clients[i] = tr.clientOf(nodeIn(t, home.pd))
			results[i] = clients[i].blank(8 * queueDepth)
		}
		seen := map[uint64]bool{}
		for range rounds {
			for i := range queueDepth {
				for c, client := range clients {
					client.post(atomicWR(uint64(i), verbs.OpFetchAdd, counter.Remote(), verbs.Atomic{Add: 1}, results[c].Slice(8*i, 8*i+8)))
				}
			}
			for c, client := range clients {
				for i := range queueDepth {
					client.succeeds(uint64(i))
					seen[wordAt(results[c], i)] = true
				}
			}
		}
		check(t, counter.Close())
		if want := qps * rounds * queueDepth; len(seen) != want || wordAt(counter, 0) != uint64(want) {
			t.Errorf("%d additions saw %d values and left %d", want, len(seen), wordAt(counter, 0))
		}
	})
}

// RFC 7306 7: a Read sees the atomics before it, and none behind it.
func TestAtomicsKeepTheirPlaceAmongReads(t *testing.T) {
	t.Parallel()
	const size = 1 << 20
	eachPair(t, func(t *testing.T, client, server *node) {
		target, before, after := server.region(make([]byte, size), atomicAccess), client.blank(size), client.blank(16)
		last := target.Remote().At(size - 8)
		client.post(readWR(1, target.Remote(), before.SGE()),
			atomicWR(2, verbs.OpFetchAdd, last, verbs.Atomic{Add: 5}, after.Slice(0, 8)), readWR(3, last, after.Slice(8, 16)))
		for id := range uint64(3) {
			client.succeeds(id + 1)
		}
		if first, second := wordAt(before, size/8-1), wordAt(after, 1); first != 0 || second != 5 {
			t.Errorf("the Reads saw %d and %d, want 0 and 5", first, second)
		}
	})
}

func TestAtomicRequestsAreSentAsInFigure4(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, tr transport) {
		n := newNode(t)
		s, result, at := tr.ready(n), n.blank(8), verbs.RemoteBuffer{STag: 0xa1a2a3a4, Offset: 0xb1b2b3b4b5b6b7b8}
		operands := verbs.Atomic{Add: 0x0102030405060708, AddMask: 0x11, Swap: 0x21, Keep: 0x0f, Compare: 0x31, Ignore: 0xf0}
		for i, c := range []struct {
			op           verbs.Opcode
			code, fields string
		}{
			{verbs.OpFetchAdd, "00000000", "0102030405060708 0000000000000011 0000000000000000 ffffffffffffffff"},
			{verbs.OpCmpSwap, "00000002", "0000000000000021 fffffffffffffff0 0000000000000031 ffffffffffffff0f"},
		} {
			n.post(atomicWR(1, c.op, at, operands, result.SGE()))
			request := s.message()
			id := request.Payload[4:8]
			wantBytes(t, request.Bytes(), figure("%s %08x 00000000  %s %x a1a2a3a4 b1b2b3b4b5b6b7b8 %s", requestHeader, i+1, c.code, id, c.fields))
			n.expectNothing()
			check(t, s.PostBytes(figure("%s %08x 00000000  %x c1c2c3c4c5c6c7c8", responseHeader, i+1, id)))
			if n.succeeds(1); wordAt(result, 0) != 0xc1c2c3c4c5c6c7c8 {
				t.Errorf("the result is %#x", wordAt(result, 0))
			}
		}
	})
}

// The reserved bits, the Invalidate STag and the fields that a FetchAdd does not use are not 0.
func TestAtomicResponsesAreSentAsInFigure6(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, tr transport) {
		n := newNode(t)
		s, target := tr.ready(n), n.words(0, 0x01020304050607ff)
		check(t, s.PostBytes(
			figure("41 4a deadbeef 00000001 00000001 00000000  fffffff0 cafe0001 %08x 0000000000000008 %s", uint32(target.STag()),
				"0000000000000001 0000000000000000 5555555555555555 0000000000000001"),
			figure("%s 00000002 00000000  00000002 cafe0002 %08x 0000000000000008 %s", requestHeader, uint32(target.STag()),
				"aaaaaaaaaaaaaaaa ff00000000000000 0000000000000800 000000000000ffff")))
		wantBytes(t, s.message().Bytes(), figure("%s 00000001 00000000  cafe0001 01020304050607ff", responseHeader))
		wantBytes(t, s.message().Bytes(), figure("%s 00000002 00000000  cafe0002 0102030405060800", responseHeader))
		if check(t, target.Close()); wordAt(target, 1) != 0xaa02030405060800 {
			t.Errorf("the word is %#x", wordAt(target, 1))
		}
	})
}

func (s script) atomic(request rdmap.AtomicRequest) peer.Segment {
	return s.Untagged(rdmap.OpAtomicRequest, request.Append(nil))
}

// RFC 7306 8.1: the Terminate has the DDP header, and no RDMA header.
func TestBadAtomicRequestsChangeNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		op     rdmap.AtomicOp
		offset uint64
		access verbs.Access
		size   int
		code   string
	}{
		"misaligned FetchAdd": {rdmap.FetchAdd, 4, atomicAccess, 52, "0/2/7"},
		"misaligned CmpSwap":  {rdmap.CmpSwap, 1, atomicAccess, 52, "0/2/7"},
		"past the end":        {rdmap.FetchAdd, 16, atomicAccess, 52, "0/1/1"},
		"no right":            {rdmap.FetchAdd, 0, remoteAccess, 52, "0/1/2"},
		"unknown operation":   {1, 0, atomicAccess, 52, "0/2/6"},
		"short":               {rdmap.FetchAdd, 0, atomicAccess, 51, "0/2/7"},
		"long":                {rdmap.FetchAdd, 0, atomicAccess, 53, "1/2/5"},
	} {
		eachTransportFor(t, name, func(t *testing.T, tr transport) {
			n := newNode(t)
			s, target := tr.ready(n), n.region(make([]byte, 20), c.access)
			request := s.atomic(rdmap.AtomicRequest{Op: c.op, STag: target.STag(), Offset: c.offset, Data: 1, Mask: 1})
			request.Payload = append(request.Payload, 0)[:c.size]
			s.post(request)
			wantBytes(t, s.terminated(c.code).Message.Payload[2:], figure("c000 %04x %s 00000001 00000000", 18+c.size, requestHeader))
			wantBytes(t, target.Bytes(), make([]byte, 20))
		})
	}
}

func TestBadAtomicResponsesNeverSucceed(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(body []byte) []byte{
		"other ID": func(body []byte) []byte { body[3]++; return body },
		"short":    func(body []byte) []byte { return body[:11] },
	} {
		eachTransportFor(t, name, func(t *testing.T, tr transport) {
			n := newNode(t)
			s, result := tr.ready(n), n.blank(8)
			n.post(atomicWR(1, verbs.OpFetchAdd, verbs.RemoteBuffer{STag: 1}, verbs.Atomic{}, result.SGE()))
			s.post(s.Untagged(rdmap.OpAtomicResponse, spoil(figure("%x ffffffffffffffff", s.message().Payload[4:8]))))
			s.terminated("0/2/7")
			n.expect(1, verbs.StatusBadResponse)
			wantBytes(t, result.Bytes(), make([]byte, 8))
		})
	}
	t.Run("for a Read", func(t *testing.T) {
		n := newNode(t)
		s := tcp.ready(n)
		n.post(readWR(1, verbs.RemoteBuffer{STag: 1}, n.blank(8).SGE()))
		s.message()
		s.post(s.Untagged(rdmap.OpAtomicResponse, make([]byte, 12)))
		s.terminated("0/2/7")
		n.expect(1, verbs.StatusBadResponse)
	})
}

// RFC 7306 5.2. A Send takes no depth, so one that is held back shows where the queue stands.
func TestAtomicsAndReadsShareORD(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, tr transport) {
		n := newNode(t)
		s, sink, at := tr.ready(n), n.blank(8), verbs.RemoteBuffer{STag: 1}
		add, read := atomicWR(1, verbs.OpFetchAdd, at, verbs.Atomic{}, sink.SGE()), readWR(2, at, sink.SGE())
		n.post(add, read, add, read, add)
		first := s.message()
		for msn := range uint32(3) {
			if m := s.message(); m.MSN != msn+2 || m.Queue != 1 {
				t.Fatalf("a %v has MSN %d on queue %d, want %d on queue 1", m.Op(), m.MSN, m.Queue, msn+2)
			}
		}
		s.post(s.Read(rdmap.ReadRequest{SinkSTag: 1}))
		if op := s.message().Op(); op != rdmap.OpReadResponse {
			t.Fatalf("a fifth request, a %v, went out with an ORD of 4", op)
		}
		s.post(s.Untagged(rdmap.OpAtomicResponse, slices.Concat(first.Payload[4:8], make([]byte, 8))))
		if op := s.message().Op(); op != rdmap.OpAtomicRequest {
			t.Errorf("got a %v, want the request that waited", op)
		}
	})
}

func TestAtomicsAndReadsShareIRD(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, tr transport) {
		n := newNode(t)
		s, target := tr.ready(n), n.zeros(unanswerable, atomicAccess)
		add := rdmap.AtomicRequest{STag: target.STag(), Data: 1}
		s.post(s.Read(rdmap.ReadRequest{SinkSTag: 1, SourceSTag: target.STag(), Size: unanswerable}),
			s.atomic(add), s.atomic(add), s.atomic(add), s.atomic(add))
		wantError(t, n.ended(), rule.ReadDepth, "5 Reads and atomics", "(IRD) is 4")
		wantBytes(t, target.Bytes()[:8], make([]byte, 8))
	})
}
