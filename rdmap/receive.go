package rdmap

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rule"
)

// Receive takes one batch from the lower layer, and returns how many bytes that was. Transmit
// must follow.
func (s *Stream) Receive() int {
	if s.state == Idle || s.state == Ended || s.readClosed {
		return 0
	}
	if s.Stalled() {
		s.monitor()
		return 0
	}
	var sink llp.Sink = &s.receiver
	if s.state == Draining {
		sink = discard{}
	}
	n, err := s.lower.Receive(sink)
	s.receiver.Scope.Rest()
	switch {
	case err == nil:
	case s.losable() && (errors.Is(err, rule.ConnectionLost) || errors.Is(err, io.EOF)):
		if !s.Stalled() {
			s.Lose(ErrDisconnected)
		}
	case errors.Is(err, rule.ConnectionLost):
		s.Abort(err)
	case errors.Is(err, io.EOF):
		if !s.Stalled() { // or else it comes again, after the segments that wait
			s.peerClosed()
		}
	case errors.Is(err, rule.ClosedMidway):
		s.Terminate(err)
		s.peerClosed()
	default:
		s.failReceiving(err)
	}
	return n
}

// discard drops what follows an error (RFC 5041 7.1).
type discard struct{}

func (discard) Segment(uint64, []byte) error { return nil }

// inbound is the stream as DDP sees it.
type inbound Stream

// Screen makes the checks of RFC 5040 7.2 that precede placement.
func (in *inbound) Screen(h *ddp.Header, size int, early bool) (*ddp.Sink, error) {
	s := (*Stream)(in)
	op, version := ParseControl(h.ULP)
	switch {
	case version != Version:
		return nil, rule.Version.Errorf("peer sent a message of RDMAP version %d, not %d", version, Version)
	case !op.Defined():
		return nil, rule.Opcode.Errorf("peer sent %v, which this end does not know", op)
	case op.Extended() && s.unextended != "":
		return nil, rule.Opcode.Errorf("peer sent %v of RFC 7306, which %s lacks", op, s.unextended)
	case h.Tagged && !op.Tagged():
		return nil, rule.OpcodeQueue.Errorf("peer sent a %v as a tagged message", op)
	case !h.Tagged && op.Tagged():
		return nil, rule.OpcodeQueue.Errorf("peer sent a %v as an untagged message", op)
	case !h.Tagged && h.Queue != op.Queue():
		return nil, rule.OpcodeQueue.Errorf("peer sent a %v to queue %d, but it belongs on queue %d", op, h.Queue, op.Queue())
	case s.AwaitsRTR() && op != OpTerminate && (op != rtrOpcode(s.params.RTR) || size > 0 && op != OpReadRequest):
		return nil, s.notRTR(op, uint32(size))
	case op.Immediate():
		if end := h.Offset + uint64(size); end > ImmediateSize || h.Last && end < ImmediateSize {
			return nil, rule.ImmediateSize.Errorf("peer sent %d bytes of Immediate Data, not %d", end, ImmediateSize)
		}
		return ddp.SetAside, nil
	case op == OpReadResponse && early:
		return s.earlySink(h, size)
	case op == OpReadResponse:
		return s.responseSink(h, size)
	}
	return nil, nil
}

func (s *Stream) notRTR(op Opcode, size uint32) error {
	return rule.RTRFirst.Errorf("peer began with a %v of %d bytes, but a zero-length %v was agreed as ready-to-receive",
		op, size, s.params.RTR)
}

// Deliver acts on a whole message.
func (in *inbound) Deliver(h *ddp.Header, size uint32) (err error) {
	s := (*Stream)(in)
	switch op, _ := ParseControl(h.ULP); {
	case op == OpWrite: // RFC 5040 5.1: placed, never delivered
		s.written = size
	case op == OpReadResponse:
		err = s.deliverResponse()
	case op == OpAtomicResponse:
		err = s.deliverAtomicResponse(size)
	case op.answered():
		err = s.deliverRequest(op, h, size)
	case op == OpTerminate:
		err = s.deliverTerminate(size)
	case s.AwaitsRTR():
		s.receives.Delivered = h.MSN
		s.receiver.Queues[QueueSend] = &s.receives
	default:
		err = s.deliverSend(op, h, size)
	}
	s.heard = true
	return err
}

func (s *Stream) deliverRequest(op Opcode, h *ddp.Header, size uint32) error {
	s.reuseBuffer(QueueRequest, s.request[:])
	s.written = 0
	if op == OpAtomicRequest {
		return s.deliverAtomicRequest(h, size)
	}
	return s.deliverReadRequest(h, size)
}

func (s *Stream) deliverSend(op Opcode, h *ddp.Header, size uint32) error {
	var invalidated ddp.STag
	if op.Invalidates() {
		invalidated = ddp.STag(h.ULPWord)
		if err := s.invalidate(invalidated); err != nil {
			return err
		}
	}
	if op.Immediate() {
		size = s.written // RFC 7306 6: the two together are a Write with immediate data
	}
	s.received, s.written = Received{Op: op, Size: size, Invalidated: invalidated}, 0
	s.completeReceive()
	return nil
}

// completeReceive ends the oldest receive with the result in s.received.
func (s *Stream) completeReceive() {
	b := s.receives.Take()
	s.received.ID = b.ID
	if s.received.Op.Immediate() {
		s.received.Immediate = binary.BigEndian.Uint64(b.Aside[:])
	}
	b.Reset()
	s.owner.ReceiveDone(&s.received)
}

// invalidate revokes an STag at the peer's request (RFC 5040 5.3, 8.1.1).
func (s *Stream) invalidate(stag ddp.STag) error {
	scope := &s.receiver.Scope
	var why string
	switch r := scope.Lookup(stag); {
	case r == nil:
		why = "no valid region has it"
	case !scope.Owns(r):
		why = "it is not associated with this connection"
	case r.Access&ddp.RemoteInvalidate == 0:
		why = "its region was not registered for remote invalidation"
	case r.Stream == nil && scope.Domain.Streams.Load() > 1:
		why = "other QPs of the protection domain share it"
	default:
		r.Revoke()
		return nil
	}
	return rule.CannotInvalidate.Errorf("peer's Send asks to invalidate STag %v, but %s", stag, why)
}
