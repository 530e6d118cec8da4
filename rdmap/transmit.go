package rdmap

import "github.com/iwarp/iwarp/ddp"

// source is where the message in DDP's hands came from.
type source uint8

const (
	fromNowhere source = iota
	fromWork
	fromTask // no message: the request only has a task
	fromResponses
	fromAtomic // a response whose operation has yet to be performed
	fromProbe
	fromTerminate
)

// response is a Read or Atomic Request that has been validated, and waits to be answered.
type response struct {
	op      Opcode
	free    bool // it takes none of the Read depth
	request ReadRequest
	atomic  AtomicRequest
	msn     uint32
	source  [1]ddp.Span
}

// Transmit gives the lower layer one batch of what is ready to go, and completes what has gone.
// It reports whether there was anything to give.
func (s *Stream) Transmit() (moved bool) {
	if s.err != nil {
		s.flush(noCulprit, false)
	}
	if s.confirming {
		s.settle()
	}
	if s.state == Idle || s.state == Ended || s.writeClosed || s.wantsWrite && !s.push() {
		return false
	}
	if s.state == Running && s.spent() {
		return false
	}
	moved, full, err := s.fill()
	if moved {
		s.batches++
		s.push()
	}
	switch {
	case err != nil:
		s.failSending(err)
	case full:
		// A lower layer that is empty and still has no room waits for the peer to send first.
		s.wantsWrite = moved && s.state != Ended
		if !moved && s.state == Draining {
			s.closeWrite()
		}
	case !s.wantsWrite && s.state != Running:
		s.finishSending()
	}
	return moved
}

// spent reports that there is no message to send, now or once a condition is met.
func (s *Stream) spent() bool {
	return s.sending == fromNowhere && s.next == s.sendQueue.Tail() && s.responses.Len() == 0 && s.awaited <= s.confirmed
}

// push flushes the lower layer, and reports whether that has drained.
func (s *Stream) push() bool {
	drained, err := s.sender.Flush()
	s.wantsWrite = !drained
	if err != nil {
		s.failTransport(err)
		return false
	}
	if drained && s.err == nil {
		s.sent = s.next
		s.retire()
	}
	return drained
}

// fill hands messages to DDP until none is ready or the lower layer is full.
func (s *Stream) fill() (moved, full bool, err error) {
	for !s.spent() {
		if s.sending == fromNowhere {
			if s.beginMessage(); s.sending == fromNowhere {
				return moved, false, nil
			}
		}
		// A task may wait for a region's pins, and an atomic must not show in a lent Read Response.
		if (s.sending == fromTask || s.sending == fromAtomic) && !s.sender.Release() {
			return moved, true, nil
		}
		if s.sending == fromAtomic {
			s.sending = fromResponses
			if err := s.beginAtomicResponse(s.responses.Front()); err != nil {
				return moved, false, err
			}
		}
		if s.sending == fromTask {
			if err := s.sendQueue.At(s.next).Task.Run(); err != nil {
				return moved, false, err
			}
		} else {
			left := s.sender.Left()
			if done, err := s.sender.Continue(); !done {
				return moved || s.sender.Left() != left, true, err
			}
		}
		s.endMessage()
		moved = true
	}
	return moved, false, nil
}

func (s *Stream) endMessage() {
	switch s.sending {
	case fromWork, fromTask:
		if w := s.sendQueue.At(s.next); w.Op.answered() {
			*s.reads.Push() = s.next
		} else if s.confirming && w.Signaled {
			s.awaited = s.next + 1
		}
		s.next++
	case fromResponses:
		s.responses.Front().source[0] = ddp.Span{}
		s.responses.Pop()
	case fromNowhere, fromAtomic, fromProbe, fromTerminate:
	}
	s.sending = fromNowhere
}

// beginMessage lets requests and responses take turns, whole messages at a time: siw does not
// take a Write and a Read Response interleaved.
func (s *Stream) beginMessage() {
	workReady, responseReady := s.workReady(), s.responses.Len() > 0
	switch {
	case workReady && (s.favourWork || !responseReady):
		s.sending, s.favourWork = fromWork, false
		s.beginWork(s.sendQueue.At(s.next))
	case responseReady:
		s.sending, s.favourWork = fromResponses, true
		r := s.responses.Front()
		if r.op == OpAtomicResponse {
			s.sending = fromAtomic
			return
		}
		// The owner may change this memory at any time, so it is volatile.
		s.sender.Begin(&ddp.Header{
			Tagged: true, ULP: OpReadResponse.Control(), STag: r.request.SinkSTag, Offset: r.request.SinkOffset,
		}, r.source[:], r.request.Size, true)
	default:
		s.beginProbe()
	}
}

func (s *Stream) workReady() bool {
	if s.next == s.sendQueue.Tail() {
		return false
	}
	w := s.sendQueue.At(s.next)
	if w.Fence && s.reads.Len() > 0 || s.AwaitsRTR() && w.Op != NoMessage {
		return false
	}
	// RFC 5040 6.1: never more Reads outstanding than ORD. None can be answered after the peer's close.
	return !w.Op.answered() || w.hidden || s.readsOutstanding() < s.params.ORD && !s.readClosed
}

func (s *Stream) beginWork(w *Work) {
	if w.Op == NoMessage {
		s.sending = fromTask
		return
	}
	w.started = true
	h := ddp.Header{ULP: w.Op.Control()}
	if w.Op == OpWrite {
		h.Tagged, h.STag, h.Offset = true, wireSTag(w.STag, w.Local.Size), w.Offset
	} else {
		h = s.untagged(w.Op)
		w.msn, s.sentExtended = h.MSN, s.sentExtended || w.Op.Extended()
	}
	if w.Op.Invalidates() {
		h.ULPWord = uint32(w.STag)
	}
	switch w.Op {
	case OpReadRequest:
		request := w.readRequest()
		s.beginOwn(h, request.Append(s.ownBytes[:0]))
	case OpAtomicRequest:
		s.beginOwn(h, w.inline)
	default:
		s.sender.Begin(&h, w.Local.Spans, w.Local.Size, false)
	}
}

// untagged gives the header of the next message on op's queue.
func (s *Stream) untagged(op Opcode) ddp.Header {
	s.lastMSN[op.Queue()]++
	return ddp.Header{ULP: op.Control(), Queue: op.Queue(), MSN: s.lastMSN[op.Queue()]}
}

// beginOwn starts a message whose body RDMAP itself has written.
func (s *Stream) beginOwn(h ddp.Header, body []byte) {
	s.ownSpan[0].Bytes = body
	s.sender.Begin(&h, s.ownSpan[:], uint32(len(body)), true)
}

// retire completes requests in the order of posting, each only when it is done (RFC 5040 5.5).
func (s *Stream) retire() {
	for s.sendQueue.Head() != s.sent {
		if w := s.sendQueue.Front(); w.Op.answered() && !w.answered || s.unconfirmed(w) {
			return
		}
		s.completeFront(Outcome{})
	}
}

func (s *Stream) completeFront(outcome Outcome) {
	w := s.sendQueue.Front()
	if !w.hidden {
		s.owner.SendDone(w, outcome)
	}
	w.Local.Reset()
	w.Task = nil
	s.sendQueue.Pop()
}
