package rdmap

import (
	"encoding/binary"
	"sync/atomic"
	"unsafe"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/rule"
)

var atomicTarget = ddp.Use{
	Name: "atomic operation", Right: ddp.RemoteAtomic,
	Valid: rule.SourceValid, Stream: rule.SourceStream, Rights: rule.SourceRights,
	Wrap: rule.SourceWrap, Bounds: rule.SourceBounds,
}

// PostAtomic is PostSend for an atomic operation. It chooses the request's ID. The caller gives
// the work a local buffer of [AtomicSize] bytes, which gets the original value in host order.
func (s *Stream) PostAtomic(request AtomicRequest) *Work {
	request.ID = uint32(s.sendQueue.Tail())
	w := s.PostSend()
	w.Op, w.inline = OpAtomicRequest, request.Append(w.inline)
	return w
}

// deliverAtomicRequest validates a request and queues it behind the Reads (RFC 7306 5.2.1, 8.2).
func (s *Stream) deliverAtomicRequest(h *ddp.Header, size uint32) (err error) {
	r := response{op: OpAtomicResponse, msn: h.MSN}
	switch {
	case !r.atomic.Parse(s.request[:size]):
		return rule.AtomicRequestHeader.Errorf("peer sent an Atomic Request of %d bytes, not %d", size, AtomicRequestSize)
	case !r.atomic.Op.Defined():
		return rule.AtomicOpcode.Errorf("peer asks for %v, which this end does not know", r.atomic.Op)
	}
	if err := s.checkDepth(); err != nil {
		return err
	}
	if r.source[0], err = s.receiver.Scope.Resolve(&atomicTarget, r.atomic.STag, r.atomic.Offset, AtomicSize); err != nil {
		return err
	}
	if (r.atomic.Offset|uint64(uintptr(unsafe.Pointer(wordOf(r.source[0])))))%AtomicSize != 0 {
		return rule.AtomicAlignment.Errorf("peer's %v names offset %d of STag %v, which is not aligned to %d bytes",
			r.atomic.Op, r.atomic.Offset, r.atomic.STag, AtomicSize)
	}
	s.queueResponse(&r)
	return nil
}

func wordOf(span ddp.Span) *uint64 { return (*uint64)(unsafe.Pointer(unsafe.SliceData(span.Bytes))) }

// beginAtomicResponse performs an operation in its turn, so that the Reads before it do not see
// its effect (RFC 7306 7). The processor's own instruction makes it atomic among all streams.
func (s *Stream) beginAtomicResponse(r *response) error {
	target := r.source[0]
	target.Region.Announce(target.Bytes, true)
	if !target.Region.Pin() {
		return ddp.ErrRevoked
	}
	answer := AtomicResponse{ID: r.atomic.ID}
	err := target.Region.Touch(func() {
		for word, done := wordOf(target), false; !done; {
			answer.Original = atomic.LoadUint64(word)
			done = atomic.CompareAndSwapUint64(word, answer.Original, r.atomic.Apply(answer.Original))
		}
	})
	if target.Region.Unpin(); err != nil {
		return err
	}
	s.beginOwn(s.untagged(OpAtomicResponse), answer.Append(s.ownBytes[:0]))
	return nil
}

// deliverAtomicResponse completes the oldest request: responses keep their order (RFC 7306 5.4).
func (s *Stream) deliverAtomicResponse(size uint32) error {
	s.reuseBuffer(QueueAtomicResponse, s.atomicResponse[:])
	var answer AtomicResponse
	w := s.oldestRequest(OpAtomicRequest)
	switch {
	case !answer.Parse(s.atomicResponse[:size]):
		return rule.AtomicResponse.Errorf("peer sent an Atomic Response of %d bytes, not %d", size, AtomicResponseSize)
	case w == nil || s.probing:
		return rule.AtomicResponse.Errorf("peer sent an Atomic Response, but no atomic operation is next to be answered")
	case answer.ID != uint32(*s.reads.Front()):
		return rule.AtomicResponse.Errorf("peer's Atomic Response is for request %d, but request %d is next to be answered",
			answer.ID, uint32(*s.reads.Front()))
	}
	var original [AtomicSize]byte
	binary.NativeEndian.PutUint64(original[:], answer.Original)
	if err := w.Local.Write(0, original[:]); err != nil {
		return err
	}
	return s.deliverResponse()
}
