package rdmap

import (
	"errors"
	"fmt"
	"math"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/rule"
)

// noCulprit is a position that the send queue never reaches.
const noCulprit = math.MaxUint64

// Terminate stops the stream for a cause that lies in no incoming message. The peer is sent the
// cause's code if it has one, and otherwise that of a local failure (RFC 5040 7.1).
func (s *Stream) Terminate(cause error) { s.failLocally(cause, noCulprit, false) }

func (s *Stream) failLocally(cause error, culprit uint64, receiveFailed bool) {
	broken, ok := errors.AsType[*rule.Error](cause)
	if !ok {
		broken = &rule.Error{Rule: rule.LocalFailure, Code: rule.LocalFailure.Code}
	}
	s.stop(cause, &Terminate{Code: broken.Code}, culprit, receiveFailed)
}

// stop ends full operation. Only the first cause counts (RFC 5040 7.1).
func (s *Stream) stop(cause error, terminate *Terminate, culprit uint64, receiveFailed bool) {
	if s.err != nil {
		return
	}
	connected := s.state != Idle
	s.err, s.state = cause, Ended
	s.flush(culprit, receiveFailed)
	if !connected {
		return
	}
	s.state = Draining
	if terminate != nil && !s.writeClosed {
		s.beginOwn(s.untagged(OpTerminate), terminate.Append(nil))
		s.sending, s.ownTerminate = fromTerminate, terminate
	}
}

// flush completes every request with the stream's error, and drops what was left to send.
func (s *Stream) flush(culprit uint64, receiveFailed bool) {
	if s.sending != fromTerminate {
		s.sending = fromNowhere
	}
	for ; s.responses.Len() > 0; s.responses.Pop() {
		*s.responses.Front() = response{}
	}
	for s.reads.Len() > 0 {
		s.reads.Pop()
	}
	for s.sendQueue.Len() > 0 {
		s.completeFront(Outcome{Err: s.err, Culprit: s.sendQueue.Head() == culprit})
	}
	s.sent, s.next = s.sendQueue.Tail(), s.sendQueue.Tail()
	for ; s.receives.Len() > 0; receiveFailed = false {
		s.received = Received{Outcome: Outcome{Err: s.err, Culprit: receiveFailed}}
		s.completeReceive()
	}
}

// failTransport ends a stream that can no longer send. A peer that terminates and resets makes
// sending fail first, so what it said is read before the transport is blamed.
func (s *Stream) failTransport(err error) {
	for s.err == nil && s.Receive() > 0 { //nolint:revive // the condition does the work
	}
	if s.losable() {
		s.Lose(err)
		s.settle()
		return
	}
	s.Abort(err)
}

// failSending handles a task that failed, or memory that was revoked under the message being sent.
func (s *Stream) failSending(err error) {
	switch {
	case s.err != nil:
	case s.sending == fromTask:
		s.failLocally(err, s.next, false)
	case s.sending == fromWork:
		s.failLocally(fmt.Errorf("a posted %v failed: %w", s.sendQueue.At(s.next).Op, err), s.next, false)
	default:
		s.failResponding(s.responses.Front(), err)
	}
	s.Transmit()
}

func (s *Stream) failResponding(r *response, err error) {
	fate := "revoked"
	if errors.Is(err, ddp.ErrUnmapped) {
		fate = "unmapped"
	}
	header := ddp.Header{Last: true, Version: ddp.Version, ULP: OpAtomicRequest.Control(), Queue: QueueRequest, MSN: r.msn}
	terminate := &Terminate{Code: rule.SourceValid.Code, HasLength: true, SegmentLength: ddp.UntaggedHeaderSize + AtomicRequestSize}
	cause := rule.SourceValid.Errorf("STag %v was %s before the peer's %v had its turn", r.atomic.STag, fate, r.atomic.Op)
	if r.op == OpReadResponse {
		// RFC 5040 4.8: the attached request describes what remains of the Read.
		rest := r.request.remainder(s.sender.Left())
		header.ULP, terminate.SegmentLength = OpReadRequest.Control(), ddp.UntaggedHeaderSize+ReadRequestSize
		terminate.RDMAPHeader = rest.Append(nil)
		cause = rule.SourceValid.Errorf("STag %v was %s while the peer's Read still had %d bytes to go", rest.SourceSTag, fate, rest.Size)
	}
	terminate.DDPHeader = header.Append(nil)
	s.stop(cause, terminate, noCulprit, false)
}

// failReceiving answers an error of the lower layer or in a segment.
func (s *Stream) failReceiving(err error) {
	culprit, receiveFailed := uint64(noCulprit), false
	segment, inSegment := errors.AsType[*ddp.SegmentError](err)
	var op Opcode
	if inSegment {
		err = segment.Err
		op, _ = ParseControl(segment.Header.ULP)
		culprit, receiveFailed = s.blameLocal(segment, op)
	}
	broken, isRule := errors.AsType[*rule.Error](err)
	switch {
	case errors.Is(err, ddp.ErrRevoked):
		s.failLocally(fmt.Errorf("the buffer posted for the peer's %v is unusable: %w", op, err), culprit, receiveFailed)
	case s.peerTerminate != nil:
		if culprit = s.blameRemote(s.peerTerminate); s.confirming {
			culprit = s.confirmUpTo(culprit)
		}
		s.stop(err, nil, culprit, false)
	case !isRule && inSegment: // a Read's task
		s.failLocally(err, culprit, false)
	case !isRule || !broken.Rule.Terminates:
		s.Abandon(err)
	default:
		terminate := &Terminate{Code: broken.Code}
		// RFC 5040 figure 10 says which headers go with which errors.
		if inSegment && broken.Code.Layer != rule.LayerLLP {
			terminate.HasLength, terminate.SegmentLength, terminate.DDPHeader = true, uint16(segment.Length), segment.Raw
			if op == OpReadRequest && isProtectionError(broken.Code) {
				terminate.RDMAPHeader = s.request[:ReadRequestSize]
			}
		}
		s.stop(err, terminate, culprit, receiveFailed)
	}
}

func isProtectionError(code rule.Code) bool { return code.Layer == rule.LayerRDMAP && code.Type == 1 }

// blameLocal finds the posted request that a bad segment was meant for.
func (s *Stream) blameLocal(segment *ddp.SegmentError, op Opcode) (culprit uint64, receiveFailed bool) {
	h := &segment.Header
	if (h.Tagged && op == OpReadResponse || op == OpAtomicResponse) && s.reads.Len() > 0 {
		return *s.reads.Front(), false
	}
	ours := !h.Tagged && h.Queue == QueueSend && s.receiver.Queues[QueueSend] == &s.receives
	// A failed invalidation comes after DDP has counted the message as delivered.
	return noCulprit, ours && (s.receives.Ahead(h.MSN) == 0 || errors.Is(segment.Err, rule.CannotInvalidate))
}

func (s *Stream) deliverTerminate(size uint32) error {
	terminate, err := ParseTerminate(s.terminate[:size], !s.heard && !s.params.Initiator)
	if size < terminateControlSize {
		return err
	}
	// The cause is worth more than a complaint about the headers behind it.
	s.peerTerminate = &terminate
	detail := terminate.Code.Meaning()
	var h ddp.Header
	attached := h.Parse(terminate.DDPHeader)
	op, _ := ParseControl(h.ULP)
	switch {
	case attached && op.Extended() && showsIgnorance(terminate.Code, op):
		detail = fmt.Sprintf("it does not know our %v: it lacks that part of RFC 7306, which nothing negotiates", op)
	case !attached && s.sentExtended && terminate.Code == rule.Opcode.Code:
		detail += "; most likely it lacks the atomics or immediate data of RFC 7306, which nothing negotiates"
	case terminate.Code != rule.NoBuffer.Code:
	case attached && h.Queue == QueueRequest:
		detail = "we had more Reads and atomics outstanding than its inbound Read depth (IRD) allows"
	case terminate.SiwLayout:
		detail += " (siw gives this code also when the receive is too short)"
	}
	return &rule.Error{Code: terminate.Code, Detail: detail}
}

// showsIgnorance reports whether code is what an RNIC of RFC 5040 alone answers to op. Its DDP
// layer may find an Atomic Request too long for queue 1 before its RDMAP sees the opcode.
func showsIgnorance(code rule.Code, op Opcode) bool {
	return code == rule.Opcode.Code || op == OpAtomicRequest && code == rule.MessageTooLong.Code
}

// blameRemote finds the request that the peer's Terminate is about, if that has not completed.
func (s *Stream) blameRemote(t *Terminate) uint64 {
	var h ddp.Header
	var refused ReadRequest
	if !h.Parse(t.DDPHeader) {
		return noCulprit
	}
	op, _ := ParseControl(h.ULP)
	hasRequest := refused.Parse(t.RDMAPHeader)
	for position := s.sendQueue.Head(); position != s.sendQueue.Tail(); position++ {
		w := s.sendQueue.At(position)
		switch {
		case !w.started || w.Op != op || w.answered:
		case op == OpWrite:
			if w.STag == h.STag && h.Offset-w.Offset < uint64(w.Local.Size) {
				return position
			}
		case hasRequest && t.SiwLayout: // siw attaches a wrong MSN
			if w.STag == refused.SourceSTag && w.Offset == refused.SourceOffset {
				return position
			}
		case w.msn == h.MSN:
			return position
		}
	}
	return noCulprit
}
