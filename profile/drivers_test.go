package profile_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"slices"
	"testing"

	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// The peers here follow the rules of Linux 6.12's drivers, on the frames' bytes. They use
// neither the profiles nor the stack's start-up code.

const (
	markers, crc, reject, enhanced = 0x80, 0x40, 0x20, 0x10 // in the flags
	peerToPeer, bySend             = 0x8000, 0x4000         // beside IRD
	byWrite, byRead                = 0x8000, 0x4000         // beside ORD
	depthMask                      = 0x3fff
)

// frame is a start-up frame without private data.
type frame struct {
	flags, revision byte
	ird, ord        uint16
}

func (f frame) bytes(key string) []byte {
	b := append([]byte("MPA ID "+key+" Frame"), f.flags, f.revision, 0)
	if f.flags&enhanced == 0 {
		return append(b, 0)
	}
	return binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(append(b, 4), f.ird), f.ord)
}

// readFrame needs the frame in one piece, as irdma does, with nothing behind it, as siw and cxgb4 do.
func readFrame(conn net.Conn, key string) (f frame, err error) {
	b := make([]byte, 1024)
	n, err := conn.Read(b)
	if err != nil || n < 20 || string(b[:16]) != "MPA ID "+key+" Frame" || n != 20+int(binary.BigEndian.Uint16(b[18:])) {
		return f, errors.Join(err, fmt.Errorf("%q is not one frame", b[:n]))
	}
	return frame{b[16], b[17], binary.BigEndian.Uint16(b[20:]), binary.BigEndian.Uint16(b[22:])}, nil
}

type driver struct {
	profile string
	request frame
	// conclude gives the ready-to-receive message that follows a Reply, or false to give up.
	conclude func(reply frame) (llp.RTR, bool)
	// answer gives the Reply to a Request, or false to hang up.
	answer func(request frame) (frame, bool)
}

func depths(request frame, maxIRD, maxORD uint16) (ird, ord uint16) {
	return min(request.ord&depthMask, maxIRD), min(request.ird&depthMask, maxORD)
}

func irdma(name string, maxIRD, maxORD uint16) driver {
	choose := func(f frame) (llp.RTR, uint16, bool) { // irdma_negotiate_mpa_v2_ird_ord
		if f.ord&byRead != 0 {
			return llp.RTRRead, byRead, f.ird&peerToPeer != 0
		}
		return llp.RTRWrite, byWrite, f.ird&peerToPeer != 0 && f.ord&byWrite != 0
	}
	return driver{
		name, frame{crc | enhanced, 2, peerToPeer | 32, byWrite | byRead | 32},
		func(reply frame) (llp.RTR, bool) {
			rtr, _, ok := choose(reply)
			return rtr, ok && reply.ord&depthMask <= 32 && (rtr != llp.RTRRead || reply.ird&depthMask > 0)
		},
		func(request frame) (frame, bool) {
			_, bit, ok := choose(request)
			ird, ord := depths(request, maxIRD, maxORD)
			return frame{crc | enhanced, 2, peerToPeer | ird, bit | ord}, ok
		},
	}
}

var drivers = []driver{
	{
		"siw", frame{enhanced, 2, 32, 32},
		func(reply frame) (llp.RTR, bool) { // siw_proc_mpareply
			return 0, reply.revision == 2 && reply.flags&(markers|enhanced) == enhanced && reply.ord&depthMask <= 128
		},
		func(request frame) (frame, bool) { // siw_proc_mpareq
			reply := request
			reply.ird, reply.ord = depths(request, 128, 128)
			switch {
			case request.ird&peerToPeer == 0:
			case request.ord&(byWrite|byRead) == byRead:
				reply.ird, reply.ord = reply.ird|peerToPeer, reply.ord|byRead
			default:
				reply.ird, reply.ord = reply.ird|peerToPeer, reply.ord|byWrite
			}
			return reply, request.flags&markers == 0
		},
	},
	{
		"chelsio", frame{crc | enhanced, 2, peerToPeer | 32, byRead | 32},
		func(reply frame) (llp.RTR, bool) { // process_mpa_reply
			return llp.RTRRead, reply.ird&peerToPeer != 0 && reply.ord&(byWrite|byRead) == byRead && reply.ord&depthMask <= 32
		},
		func(request frame) (frame, bool) { // process_mpa_request, send_mpa_reply
			reply := frame{flags: crc | enhanced, revision: 2}
			if reply.ird, reply.ord = depths(request, 32, 32); request.ird&peerToPeer != 0 && request.ord&(byWrite|byRead) != 0 {
				reply.ird, reply.ord = reply.ird|peerToPeer, reply.ord|byRead
			}
			return reply, true
		},
	},
	irdma("intel-x722", 63, 127),
	irdma("intel-e810", 127, 255),
	{
		"marvell", frame{crc | enhanced, 2, peerToPeer | bySend | 32, byWrite | byRead | 32},
		func(reply frame) (llp.RTR, bool) { // its firmware picks from what the Reply allows
			rtr := allowedBy(reply)
			return rtr & -rtr, rtr != 0
		},
		func(request frame) (frame, bool) { // qed_iwarp_mpa_received keeps every type that both have
			ird, ord := depths(request, 32, 32)
			return frame{crc | enhanced, 2, request.ird&^depthMask | ird, request.ord&^depthMask | ord}, true
		},
	},
}

func allowedBy(f frame) (rtr llp.RTR) {
	for kind, bit := range map[llp.RTR]uint16{llp.RTRWrite: f.ord & byWrite, llp.RTRRead: f.ord & byRead, llp.RTRSend: f.ird & bySend} {
		if bit != 0 && f.ird&peerToPeer != 0 {
			rtr |= kind
		}
	}
	return rtr
}

func scripted(conn net.Conn, request, reply frame) *peer.Peer {
	link := &peer.MPA{Conn: conn}
	link.Agree(mpa.Frame{CRC: request.flags&crc != 0}, mpa.Frame{CRC: reply.flags&crc != 0})
	return peer.New(link, patience)
}

// expect gives the next message, which must be one of ops. No STag that the stack chooses may be
// 0, which Chelsio's firmware is reported to refuse.
func expect(t *testing.T, p *peer.Peer, ops ...rdmap.Opcode) peer.Message {
	t.Helper()
	event := p.Next()
	m := event.Message
	request, isRead := m.ReadRequest()
	if event.Outcome != peer.Delivered || !slices.Contains(ops, m.Op()) {
		t.Fatalf("got %v, want one of %q", event, ops)
	}
	if m.Tagged && m.STag == 0 || isRead && (request.SinkSTag == 0 || request.SourceSTag == 0) {
		t.Errorf("%v has STag 0", event)
	}
	return m
}

// exchange has the script send, and the stack answer.
func exchange(t *testing.T, n *node, p *peer.Peer) {
	t.Helper()
	wantError(t, p.Post(p.Send([]byte("ping"))), nil, "")
	if wc := n.next(); wc.Err != nil || string(n.memory.Bytes()[:4]) != "ping" {
		t.Fatalf("received %+v", wc)
	}
	must(n.qp.PostSend(verbs.SendWR{SGL: []verbs.SGE{n.memory.Slice(0, 4)}}))
	if m := expect(t, p, rdmap.OpSend); string(m.Payload) != "ping" {
		t.Errorf("the answer is %q", m.Payload)
	}
}

// pipe delivers each write as one read, so a frame that is written in pieces shows.
func pipe(t *testing.T) (ours, theirs net.Conn) {
	ours, theirs = net.Pipe()
	return closing(t, ours), closing(t, theirs)
}

// initiate has a driver's peer connect to n, and gives the Reply.
func (d *driver) initiate(t *testing.T, n *node) (net.Conn, frame) {
	ours, theirs := pipe(t)
	accepted := make(chan error)
	go func() {
		accepted <- errorOf(must(cm.Server(t.Context(), ours, patient)).Accept(t.Context(), n.qp, cm.Answer{}))
	}()
	must(theirs.Write(d.request.bytes("Req")))
	reply := must(readFrame(theirs, "Rep"))
	wantError(t, <-accepted, nil, "")
	return theirs, reply
}

// respond has n connect to a peer that answers as told, and gives both frames and n's error.
func respond(t *testing.T, n *node, answer func(frame) (frame, bool)) (theirs net.Conn, request, reply frame, err error) {
	ours, theirs := pipe(t)
	dialled := make(chan error)
	go func() { dialled <- errorOf(cm.Client(t.Context(), ours, n.qp, patient)) }()
	request = must(readFrame(theirs, "Req"))
	reply, ok := answer(request)
	if ok {
		must(theirs.Write(reply.bytes("Rep")))
	} else {
		_ = theirs.Close()
	}
	return theirs, request, reply, <-dialled
}

func TestDefaultsAcceptEachDriver(t *testing.T) {
	for _, d := range drivers {
		t.Run(d.profile, func(t *testing.T) {
			n := newNode(t, nil)
			conn, reply := d.initiate(t, n)
			rtr, ok := d.conclude(reply)
			if !ok || reply.flags&reject != 0 {
				t.Fatalf("it gives up on the Reply %x", reply)
			}
			p := scripted(conn, d.request, reply)
			if rtr != 0 {
				wantError(t, p.Post(p.RTR(rtr)), nil, "")
			}
			if rtr == llp.RTRRead {
				expect(t, p, rdmap.OpReadResponse)
			}
			exchange(t, n, p)
		})
	}
}

func TestDefaultsDialEachDriver(t *testing.T) {
	for _, d := range drivers {
		t.Run(d.profile, func(t *testing.T) {
			n := newNode(t, nil)
			conn, request, reply, err := respond(t, n, d.answer)
			if err != nil {
				t.Fatalf("the Request %x gave %v", request, err)
			}
			var allowed []rdmap.Opcode
			for rtr, op := range map[llp.RTR]rdmap.Opcode{llp.RTRWrite: rdmap.OpWrite, llp.RTRRead: rdmap.OpReadRequest} {
				if allowedBy(reply)&rtr != 0 {
					allowed = append(allowed, op)
				}
			}
			p := scripted(conn, request, reply)
			first := expect(t, p, allowed...)
			if read, ok := first.ReadRequest(); ok {
				wantError(t, p.Post(peer.Response(read, nil)), nil, "")
			}
			exchange(t, n, p)
		})
	}
}

// cxgb4 and irdma send a Read as ready-to-receive even after they have fallen back to revision 1.
func TestDefaultsAcceptAnUnagreedRead(t *testing.T) {
	n, d := newNode(t, nil), driver{request: frame{flags: crc, revision: 1}}
	conn, reply := d.initiate(t, n)
	p := scripted(conn, d.request, reply)
	wantError(t, p.Post(p.RTR(llp.RTRRead)), nil, "")
	expect(t, p, rdmap.OpReadResponse)
	exchange(t, n, p)
}
