package rdmap_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/llptest"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rdmap"
)

const (
	// payloadRoom is what a tagged segment holds.
	payloadRoom = 128 - ddp.TaggedHeaderSize
	remoteSTag  = 0x5678
	anyAccess   = ddp.LocalWrite | ddp.RemoteWrite | ddp.RemoteRead | ddp.RemoteInvalidate
)

var plain = llp.Params{Initiator: true, IRD: 4, ORD: 4}

func counting(size int) []byte {
	b := make([]byte, size)
	for i := range b {
		b[i] = byte(i%251 + 1)
	}
	return b
}

// rig is a stream whose lower layer and peer are in the test's hands.
type rig struct {
	*rdmap.Stream
	t      *testing.T
	lower  *llptest.Stream
	domain *ddp.Domain
	peer   *peer.Peer // only builds messages
	seq    uint64

	done     []uint64
	outcomes []rdmap.Outcome
	received []rdmap.Received
}

func newRig(t *testing.T, params llp.Params) *rig {
	r := &rig{t: t, lower: &llptest.Stream{MULPDU: 128, Room: -1}, domain: &ddp.Domain{Table: new(ddp.Table)}, peer: peer.New(nil, 0)}
	r.domain.Streams.Add(1)
	r.Stream = rdmap.NewStream(r.domain, r)
	r.Start(r.lower, params)
	return r
}

func (r *rig) SendDone(w *rdmap.Work, outcome rdmap.Outcome) {
	r.done, r.outcomes = append(r.done, w.Local.ID), append(r.outcomes, outcome)
}

func (r *rig) ReceiveDone(received *rdmap.Received) { r.received = append(r.received, *received) }

func (r *rig) register(content []byte, access ddp.Access) *ddp.Region {
	return r.add(&ddp.Region{Domain: r.domain, Access: access, Bytes: content})
}

func (r *rig) add(region *ddp.Region) *ddp.Region {
	if err := r.domain.Table.Add(region); err != nil {
		r.t.Fatal(err)
	}
	return region
}

// post adds a request on a new region of size bytes, for the test to adjust.
func (r *rig) post(id uint64, op rdmap.Opcode, size int) (*rdmap.Work, *ddp.Region) {
	region := r.register(make([]byte, size), ddp.LocalWrite)
	w := r.PostSend()
	w.Op, w.Signaled, w.STag, w.Local.ID, w.Local.STag = op, true, remoteSTag, id, region.STag
	w.Local.Add(ddp.Span{Region: region, Bytes: region.Bytes})
	return w, region
}

func (r *rig) receive(id uint64, size int) []byte {
	b, memory := r.PostReceive(), make([]byte, size)
	b.ID = id
	b.Add(ddp.Span{Bytes: memory})
	return memory
}

// arrive makes the segments arrive in one batch.
func (r *rig) arrive(segments ...peer.Segment) {
	for _, s := range segments {
		r.lower.Arrive(r.seq, s.Bytes())
		r.seq++
	}
	r.Receive()
	r.transmit()
}

func (r *rig) transmit() {
	for more := true; more; {
		more = r.Transmit()
	}
}

// sent lets the stream send what it can, and takes that.
func (r *rig) sent() (segments []peer.Segment) {
	r.transmit()
	for _, b := range r.lower.Sent {
		s, _ := peer.ParseSegment(b)
		segments = append(segments, s)
	}
	r.lower.Sent = nil
	return segments
}

// wantSent takes what was sent, which must be one segment for each opcode.
func (r *rig) wantSent(want ...rdmap.Opcode) []peer.Segment {
	r.t.Helper()
	segments := r.sent()
	var got []rdmap.Opcode
	for _, s := range segments {
		got = append(got, s.Op())
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("sent %v, want %v (error: %v)", got, want, r.Err())
	}
	return segments
}

func (r *rig) wantDone(want ...uint64) {
	r.t.Helper()
	if !slices.Equal(r.done, want) {
		r.t.Fatalf("completed %v, want %v (error: %v)", r.done, want, r.Err())
	}
}

// wantTerminate checks that a Terminate with this body is all that was sent, before the close.
func (r *rig) wantTerminate(body ...[]byte) {
	r.t.Helper()
	got, want := r.wantSent(rdmap.OpTerminate)[0], peer.Untagged(rdmap.OpTerminate, 1, slices.Concat(body...))
	if got.Queue != 2 || !bytes.Equal(got.Bytes(), want.Bytes()) || !r.lower.WriteClosed {
		r.t.Fatalf("sent\n%x, want\n%x and a close (error: %v)", got.Bytes(), want.Bytes(), r.Err())
	}
}

// attached is how a Terminate quotes a segment: its length and its DDP header.
func attached(s peer.Segment) []byte {
	length := len(s.Bytes())
	return s.Append([]byte{byte(length >> 8), byte(length)})
}

// answer builds the right response to a Read Request.
func answer(s peer.Segment) peer.Segment {
	var request rdmap.ReadRequest
	request.Parse(s.Payload)
	return peer.Response(request, counting(int(request.Size)))
}
