package rdmap

import (
	"errors"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/rule"
)

var readSource = ddp.Use{
	Name: "Read", Right: ddp.RemoteRead,
	Valid: rule.SourceValid, Stream: rule.SourceStream, Rights: rule.SourceRights,
	Wrap: rule.SourceWrap, Bounds: rule.SourceBounds,
}

// deliverReadRequest validates a Read Request and queues its response (RFC 5040 5.2.1).
func (s *Stream) deliverReadRequest(h *ddp.Header, size uint32) (err error) {
	r := response{op: OpReadResponse, msn: h.MSN}
	if size > ReadRequestSize || !r.request.Parse(s.request[:size]) {
		return rule.ReadRequestHeader.Errorf("peer sent a Read Request of %d bytes, not %d", size, ReadRequestSize)
	}
	// An opening zero-length Read is a ready-to-receive message, which hardware sends even
	// when none was agreed. It needs no Read depth.
	rtr := !s.heard && r.request.Size == 0
	switch {
	case s.AwaitsRTR() && !rtr:
		return s.notRTR(OpReadRequest, r.request.Size)
	case rtr:
		r.free = true
	default:
		err = s.checkDepth()
	}
	if err == nil && r.request.Size > 0 {
		r.source[0], err = s.receiver.Scope.Resolve(&readSource, r.request.SourceSTag, r.request.SourceOffset, r.request.Size)
	}
	if err == nil {
		s.queueResponse(&r)
	}
	return err
}

// checkDepth enforces IRD, which Reads and atomics share (RFC 7306 5.2).
func (s *Stream) checkDepth() error {
	outstanding := s.responses.Len()
	if outstanding > 0 && s.responses.Front().free {
		outstanding--
	}
	if outstanding < s.inboundCapacity() {
		return nil
	}
	return rule.ReadDepth.Errorf("peer has %d Reads and atomics outstanding, but this end's inbound Read depth (IRD) is %d",
		outstanding+1, s.params.IRD)
}

func (s *Stream) queueResponse(r *response) {
	if !s.writeClosed {
		*s.responses.Push() = *r
	}
}

// oldestRequest is the request that is next to be answered, if that is an op.
func (s *Stream) oldestRequest(op Opcode) *Work {
	if s.reads.Len() > 0 {
		if w := s.sendQueue.At(*s.reads.Front()); w.Op == op {
			return w
		}
	}
	return nil
}

// ReadsBehind estimates the bytes of the outstanding Reads that follow the oldest one.
func (s *Stream) ReadsBehind() int64 {
	if s.reads.Len() < 2 {
		return 0
	}
	return int64(s.reads.Len()-1) * int64(s.sendQueue.At(*s.reads.At(s.reads.Head() + 1)).Local.Size)
}

// responseSink is where the next Read Response belongs: responses come in the order of their
// requests (RFC 5040 5.2.2). An STag alone admits none, or a Read's buffer would be open to
// the peer at any time.
func (s *Stream) responseSink(h *ddp.Header, size int) (*ddp.Sink, error) {
	var sink *ddp.Sink
	if s.probing {
		sink = &s.probeSink
	} else if w := s.oldestRequest(OpReadRequest); w != nil {
		sink = &w.Local
	}
	switch {
	case size > 0 && (sink == nil || sink.STag != h.STag) && s.receiver.Scope.Lookup(h.STag) == nil:
		return nil, rule.STagValid.Errorf("peer's Read Response names STag %v, which no region has", h.STag)
	case sink == nil:
		return nil, rule.ReadResponseRange.Errorf("peer sent a Read Response, but no Read is outstanding")
	}
	return sink, nil
}

var errAmbiguous = errors.New("the segment does not single out one Read")

// earlySink finds the Read for a segment that arrived out of order, if only one can own it.
func (s *Stream) earlySink(h *ddp.Header, size int) (*ddp.Sink, error) {
	var found *ddp.Sink
	for i := s.reads.Head(); i != s.reads.Tail(); i++ {
		w := s.sendQueue.At(*s.reads.At(i))
		sink := &w.Local
		if w.Op != OpReadRequest || sink.STag != h.STag || sink.Offset >= h.Offset+uint64(size) || h.Offset >= sink.Offset+uint64(sink.Size) {
			continue
		}
		if found != nil {
			return nil, errAmbiguous
		}
		found = sink
	}
	if found == nil {
		return nil, errAmbiguous
	}
	return found, nil
}

func (s *Stream) deliverResponse() error {
	if s.probing {
		s.probing = false
		s.confirm(s.probed)
		return nil
	}
	position := *s.reads.Front()
	w := s.sendQueue.At(position)
	if w.Task != nil {
		if err := w.Task.Run(); err != nil {
			return err
		}
	}
	s.reads.Pop()
	w.answered = true
	s.confirm(position + 1)
	return nil
}
