package verbs_test

import (
	"fmt"
	"testing"

	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
)

func TestImmediateDataTakesAReceiveAndLeavesItsMemory(t *testing.T) {
	t.Parallel()
	eachPair(t, func(t *testing.T, client, server *node) {
		inbox := server.region(pattern(1, 16), remoteAccess)
		for i, flags := range []verbs.SendFlags{0, verbs.Solicited} {
			server.receive(1, inbox.Slice(0, 16*i))
			client.post(verbs.SendWR{ID: 2, Op: verbs.OpImmediate, Flags: flags | verbs.Signaled, Immediate: 1<<63 + 5})
			if wc := server.succeeds(1); wc.Op != verbs.OpRecvImmediate || wc.Immediate != 1<<63+5 || wc.Len != 0 || wc.Solicited != (flags != 0) {
				t.Errorf("the receive completed as %+v", wc)
			}
			if wc := client.succeeds(2); wc.Op != verbs.OpImmediate || wc.Len != 0 {
				t.Errorf("the request completed as %+v", wc)
			}
		}
		wantBytes(t, inbox.Bytes(), pattern(1, 16))
		client.post(verbs.SendWR{Op: verbs.OpImmediate})
		wantRefusal(client, server, rule.NoBuffer)
	})
}

// There are more requests than slots, so each has to take and free exactly one.
func TestWriteWithImmediateCompletesOnceAtEachEnd(t *testing.T) {
	t.Parallel()
	eachPair(t, func(t *testing.T, client, server *node) {
		for i, size := range append(make([]int, queueDepth), 1, 200_000, 0) {
			source, sink := client.region(pattern(byte(i), size), 0), server.blank(size)
			server.receive(1)
			client.post(verbs.SendWR{ID: 2, Op: verbs.OpWriteWithImmediate, Flags: verbs.Signaled, SGL: []verbs.SGE{source.SGE()}, Remote: sink.Remote(), Immediate: uint64(i)})
			received := server.succeeds(1)
			wantBytes(t, sink.Bytes(), source.Bytes())
			if sent := client.succeeds(2); received.Immediate != uint64(i) || received.Len != size || sent.Len != size || sent.Op != verbs.OpWriteWithImmediate {
				t.Fatalf("%d bytes completed as %+v and %+v", size, sent, received)
			}
		}
		client.expectNothing()
	})
}

func TestImmediateDataIsAsInFigure7(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, tr transport) {
		n := newNode(t)
		s := tr.ready(n)
		n.post(verbs.SendWR{Op: verbs.OpImmediate, Immediate: 0x0102030405060708, Invalidate: 9},
			verbs.SendWR{
				Op: verbs.OpWriteWithImmediate, Flags: verbs.Solicited | verbs.Inline, Immediate: 0xa1b2c3d4,
				SGL: []verbs.SGE{{Buf: []byte{0xee}}}, Remote: verbs.RemoteBuffer{STag: 5, Offset: 6},
			})
		wantBytes(t, s.message().Bytes(), figure("%s 00000001 00000000  0102030405060708", immediateHeader))
		wantBytes(t, s.message().Bytes(), figure("c1 40 00000005 0000000000000006  ee"))
		wantBytes(t, s.message().Bytes(), figure("%s 00000002 00000000  00000000a1b2c3d4", solicitedHeader))

		n.receive(1)
		n.receive(2)
		check(t, s.PostBytes(figure("%s 00000001 00000000  1112131415161718", solicitedHeader)))
		s.post(peer.Untagged(rdmap.OpImmediate, 2, figure("2122232425262728")).Split(3)...)
		if whole, cut := n.succeeds(1), n.succeeds(2); whole.Immediate != 0x1112131415161718 || !whole.Solicited || cut.Immediate != 0x2122232425262728 {
			t.Errorf("the receives completed as %+v and %+v", whole, cut)
		}
	})
}

// RFC 7306 6.3.
func TestImmediateDataOfAnotherSizeIsTerminated(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, tr transport) {
		for _, size := range []int{0, 4, 9} {
			n := newNode(t)
			s := tr.ready(n)
			n.receive(1, n.blank(16).SGE())
			s.post(s.Untagged(rdmap.OpImmediate, make([]byte, size)))
			s.terminated("0/2/7")
			wantError(t, n.expect(1, verbs.StatusBadResponse).Err, rule.ImmediateSize, fmt.Sprintf("%d bytes of Immediate Data", size))
		}
	})
}

func TestPeerWithoutRFC7306IsNamedAsSuch(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		op verbs.Opcode
		// terminate is followed by the request's length and DDP header, if it has flags.
		terminate string
	}{
		"immediate data":         {verbs.OpImmediate, "02 06 c0 00"},
		"atomic":                 {verbs.OpFetchAdd, "02 06 c0 00"},
		"atomic too long for it": {verbs.OpCmpSwap, "12 05 c0 00"},
		"without headers":        {verbs.OpImmediate, "02 06 00 00"},
		"in siw's layout":        {verbs.OpImmediate, "20 06 03 00"},
	} {
		eachTransportFor(t, name, func(t *testing.T, tr transport) {
			n := newNode(t)
			s, wr := tr.ready(n), verbs.SendWR{Op: c.op}
			if c.op != verbs.OpImmediate {
				wr = atomicWR(1, c.op, verbs.RemoteBuffer{STag: 1}, verbs.Atomic{}, n.blank(8).SGE())
			}
			n.post(wr)
			refused, body := s.message().Bytes(), figure("%s", c.terminate)
			if body[2] != 0 {
				body = append(body, figure("%04x %x", len(refused), refused[:18])...)
			}
			s.post(s.Untagged(rdmap.OpTerminate, body))
			wantError(t, n.ended(), n.qp.Err(), "it lacks", "RFC 7306", "nothing negotiates")
			if c.op != verbs.OpImmediate {
				n.expect(1, verbs.StatusRemoteInvalidRequest)
			}
		})
	}
}
