package ddp_test

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

const (
	regionSize = 100
	regionBase = 1000
)

func counting(size int) []byte {
	b := make([]byte, size)
	for i := range b {
		b[i] = byte(i%251 + 1)
	}
	return b
}

// sink is a receiver with one queue and a ULP that takes everything. All its memory is one slice.
type sink struct {
	ddp.Receiver
	queue     ddp.Queue
	memory    []byte
	free      int
	seq       uint64
	delivered []uint32 // the sizes of the untagged messages
}

func newSink() *sink {
	s := &sink{memory: make([]byte, 8192)}
	s.Receiver = ddp.Receiver{ULP: s, Scope: ddp.Scope{Domain: &ddp.Domain{Table: new(ddp.Table)}}, Queues: []*ddp.Queue{&s.queue}}
	return s
}

func (s *sink) Screen(*ddp.Header, int, bool) (*ddp.Sink, error) { return nil, nil }

func (s *sink) Deliver(h *ddp.Header, size uint32) error {
	if !h.Tagged {
		s.queue.Take()
		s.delivered = append(s.delivered, size)
	}
	return nil
}

func (s *sink) allocate(size int) []byte {
	s.free += size + 8
	return s.memory[s.free-size : s.free]
}

func (s *sink) post(size int) { s.queue.Post().Add(ddp.Span{Bytes: s.allocate(size)}) }

func (s *sink) register(domain *ddp.Domain, access ddp.Access, base uint64, size int) *ddp.Region {
	r := &ddp.Region{Domain: domain, Access: access, Base: base, Bytes: s.allocate(size)}
	if err := domain.Table.Add(r); err != nil {
		panic(err)
	}
	return r
}

func (s *sink) writable() *ddp.Region {
	return s.register(s.Scope.Domain, ddp.RemoteWrite, regionBase, regionSize)
}

func (s *sink) take(segments ...peer.Segment) error {
	for _, segment := range segments {
		if err := s.Segment(s.seq, segment.Bytes()); err != nil {
			return err
		}
		s.seq++
	}
	return nil
}

// untagged is a part of a message on queue 0.
func untagged(msn uint32, offset uint64, size int, last bool) peer.Segment {
	s := peer.Untagged(rdmap.OpSend, msn, counting(size))
	s.Offset, s.Last = offset, last
	return s
}

func codeOf(err error) string {
	if broken, ok := errors.AsType[*rule.Error](err); ok {
		return broken.Code.String()
	}
	return "none"
}

// RFC 5041 7.1, with the codes of 7.2.
func TestBadSegmentsAreRefusedBeforePlacement(t *testing.T) {
	s := newSink()
	domain := s.Scope.Domain
	good, gone := s.writable().STag, s.writable()
	domain.Table.Remove(gone)
	readOnly := s.register(domain, ddp.LocalWrite|ddp.RemoteRead, 0, regionSize).STag
	foreign := s.register(&ddp.Domain{Table: domain.Table}, ddp.RemoteWrite, 0, regionSize).STag
	topmost := s.register(domain, ddp.RemoteWrite, math.MaxUint64-regionSize+1, regionSize).STag
	empty := s.register(domain, ddp.RemoteWrite, 0, 0).STag
	s.post(10)
	s.post(10)
	write := func(stag ddp.STag, offset uint64, size int) peer.Segment {
		return peer.Write(stag, offset, counting(size))
	}
	version := func(v uint8) func(*peer.Segment) { return func(s *peer.Segment) { s.Version = v } }
	for name, c := range map[string]struct {
		segment peer.Segment
		code    string
	}{
		"STag 0":                   {write(0, 0, 1), "1/1/0"},
		"wrong key":                {write(good^1, regionBase, 1), "1/1/0"},
		"deregistered":             {write(gone.STag, regionBase, 1), "1/1/0"},
		"no right to write":        {write(readOnly, 0, 1), "1/1/0"},
		"before the base":          {write(good, regionBase-1, 2), "1/1/1"},
		"at the end":               {write(good, regionBase+regionSize, 1), "1/1/1"},
		"across the end":           {write(good, regionBase, regionSize+1), "1/1/1"},
		"2^32 further on":          {write(good, regionBase+1<<32, 1), "1/1/1"},
		"empty region":             {write(empty, 0, 1), "1/1/1"},
		"another domain":           {write(foreign, 0, 1), "1/1/2"},
		"wrap":                     {write(topmost, math.MaxUint64, 2), "1/1/3"},
		"tagged version 0":         {write(good, regionBase, 1).With(version(0)), "1/1/4"},
		"empty, tagged, version 2": {write(good, regionBase, 0).With(version(2)), "1/1/4"},
		"queue":                    {untagged(1, 0, 1, true).With(func(s *peer.Segment) { s.Queue = 1 }), "1/2/1"},
		"queue 2^31":               {untagged(1, 0, 1, true).With(func(s *peer.Segment) { s.Queue = 1 << 31 }), "1/2/1"},
		"MSN 0":                    {untagged(0, 0, 1, true), "1/2/3"},
		"MSN beyond the buffers":   {untagged(3, 0, 1, false), "1/2/3"},
		"MSN skipped":              {untagged(2, 0, 1, true), "1/2/3"},
		"offset beyond the buffer": {untagged(1, 11, 1, false), "1/2/4"},
		"offset that wraps":        {untagged(1, math.MaxUint32, 2, true), "1/2/4"},
		"too long":                 {untagged(1, 0, 11, true), "1/2/5"},
		"too long, not last":       {untagged(1, 5, 6, false), "1/2/5"},
		"untagged version 3":       {untagged(1, 0, 1, true).With(version(3)), "1/2/6"},
	} {
		fresh := ddp.Receiver{ULP: s, Scope: s.Scope, Queues: s.Queues}
		wire := c.segment.Bytes()
		err := fresh.Segment(0, wire)
		if codeOf(err) != c.code {
			t.Fatalf("%s: got %v, want code %s", name, err, c.code)
		}
		if report, ok := errors.AsType[*ddp.SegmentError](err); !ok || report.Length != len(wire) || !bytes.Equal(report.Raw, wire[:c.segment.Size()]) {
			t.Fatalf("%s: the error lacks the segment's header or length: %+v", name, report)
		}
		if slices.Max(s.memory) != 0 || s.delivered != nil {
			t.Fatalf("%s: something was placed or delivered", name)
		}
	}
}

func TestMessageWithoutABufferIsRefused(t *testing.T) {
	for _, size := range []int{0, 1} {
		if err := newSink().take(untagged(1, 0, size, true)); codeOf(err) != "1/2/2" {
			t.Errorf("%d bytes gave %v", size, err)
		}
	}
}

func TestTruncatedHeadersAreRefused(t *testing.T) {
	for _, wire := range [][]byte{peer.Write(1, 0, nil).Bytes(), untagged(1, 0, 0, true).Bytes()} {
		for size := range wire {
			if err := newSink().Segment(0, wire[:size]); !errors.Is(err, rule.SegmentHeader) {
				t.Errorf("%x gave %v", wire[:size], err)
			}
		}
	}
}

func TestRegionIsWritableFromEndToEnd(t *testing.T) {
	for _, base := range []uint64{0, regionBase, math.MaxUint64 - regionSize} {
		s := newSink()
		r := s.register(s.Scope.Domain, ddp.RemoteWrite, base, regionSize)
		if err := s.take(peer.Write(r.STag, base, counting(regionSize)).Split(33)...); err != nil || !bytes.Equal(r.Bytes, counting(regionSize)) {
			t.Errorf("base %d: got %v and %x", base, err, r.Bytes)
		}
	}
}

func TestRevokedSTagIsRefusedInTheMiddleOfAWrite(t *testing.T) {
	s := newSink()
	r := s.writable()
	parts := peer.Write(r.STag, regionBase, counting(2)).Split(1)
	first := s.take(parts[0])
	r.Revoke()
	if err := s.take(parts[1]); first != nil || codeOf(err) != "1/1/0" || r.Bytes[1] != 0 {
		t.Fatalf("got %v, then %v, and bytes %x", first, err, r.Bytes[:2])
	}
}

// RFC 5041 5.2.
func TestZeroLengthMessages(t *testing.T) {
	s := newSink()
	s.post(0)
	s.post(5)
	err := s.take(peer.Write(0, math.MaxUint64, nil), peer.Write(12345, 0, nil), untagged(1, 0, 0, true), untagged(2, 0, 0, true))
	if err != nil || !slices.Equal(s.delivered, []uint32{0, 0}) || s.queue.Len() != 0 {
		t.Fatalf("got %v and deliveries %v", err, s.delivered)
	}
}

// RFC 5041 4.3.
func TestMSNWrapsToZero(t *testing.T) {
	s := newSink()
	s.queue.Delivered = math.MaxUint32 - 1
	for range 4 {
		s.post(5)
	}
	err := s.take(untagged(0, 0, 1, false), untagged(math.MaxUint32, 0, 1, true), untagged(0, 1, 1, true), untagged(1, 0, 3, true))
	if err != nil || !slices.Equal(s.delivered, []uint32{1, 2, 3}) {
		t.Fatalf("got %v and deliveries %v", err, s.delivered)
	}
	if err := s.take(untagged(1, 0, 1, true)); codeOf(err) != "1/2/3" {
		t.Fatalf("a repeated MSN gave %v", err)
	}
}

func TestWriteKeepsItsSTag(t *testing.T) {
	s := newSink()
	first, second := s.writable(), s.writable()
	parts := peer.Write(first.STag, regionBase, counting(2)).Split(1)
	parts[1].STag = second.STag
	if err := s.take(parts...); !errors.Is(err, rule.STagConstant) || slices.Max(second.Bytes) != 0 {
		t.Fatalf("got %v", err)
	}
}

func TestScatteringIsBounded(t *testing.T) {
	s := newSink()
	s.post(8000)
	var err error
	for offset := uint64(0); offset < 8000 && err == nil; offset += 2 {
		err = s.take(untagged(1, offset, 1, false))
	}
	if !errors.Is(err, rule.UntaggedOffsets) {
		t.Fatalf("got %v", err)
	}
}
