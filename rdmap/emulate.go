package rdmap

import (
	"errors"
	"fmt"

	"github.com/iwarp/iwarp/ddp"
)

// ErrPeerGone is why an emulating stream failed a request that had nobody to go to.
var ErrPeerGone = errors.New("the peer's QP is not there")

// emulation gives a stream the manners of InfiniBand, by means of standard messages alone.
type emulation struct {
	emulating, confirming bool
	// The peer has acted on the requests before confirmed, and the owner waits to hear of those
	// before awaited. A probe, which is a zero-length Read, is out for those before probed.
	confirmed, awaited, probed uint64
	probing                    bool
	probeSink                  ddp.Sink
	// gone is why the connection has ended, while no request has run into that.
	gone error
}

// Confirm makes the requests of an idle stream complete only when the peer has acted on them.
// That takes a Read, and so does not happen if ORD is 0.
func (s *Stream) Confirm() { s.confirming = true }

// Emulate makes an idle stream with an empty send queue behave as programs for InfiniBand expect.
// Requests can be posted before Start, and are confirmed. The peer's departure is noticed only by
// a request.
func (s *Stream) Emulate() {
	if !s.emulating {
		s.emulating, s.confirming = true, true
		// This keeps the first place for the ready-to-receive message.
		w := s.PostSend()
		w.Op, w.hidden = OpWrite, true
	}
}

// Waiting reports whether an idle stream has requests to send.
func (s *Stream) Waiting() bool { return s.state == Idle && s.sendQueue.Len() > 1 }

// Lose tells an emulating stream that it has no peer. Transmit must follow.
func (s *Stream) Lose(cause error) {
	if s.state != Idle && !s.writeClosed {
		_ = s.lower.CloseWrite() // the peer may be waiting for it
	}
	s.gone, s.readClosed, s.writeClosed, s.wantsWrite = cause, true, true, false
}

// losable reports whether the end of the connection is to go unnoticed for now.
func (s *Stream) losable() bool { return s.emulating && s.state == Running }

// settle completes what can no longer be confirmed.
func (s *Stream) settle() {
	// A peer may leave as soon as it has our last message. And while a Send of its own waits for a
	// receive, the answer to a probe waits behind that.
	if s.gone != nil || s.Stalled() || !s.confirms() {
		s.confirmed = s.sent
		s.retire()
	}
	if s.gone == nil {
		return
	}
	for s.sendQueue.Len() > 0 && s.sendQueue.Front().hidden {
		s.completeFront(Outcome{})
		s.sent = max(s.sent, s.sendQueue.Head())
	}
	if s.sendQueue.Len() > 0 {
		s.stop(fmt.Errorf("%w: %s", ErrPeerGone, s.gone.Error()), nil, s.sendQueue.Head(), false)
	}
	if s.err != nil {
		s.Abort(s.err)
	}
}

func (s *Stream) confirms() bool { return s.confirming && s.state == Running && s.params.ORD > 0 }

// readsOutstanding counts the probe too.
func (s *Stream) readsOutstanding() int {
	if s.probing {
		return s.reads.Len() + 1
	}
	return s.reads.Len()
}

// unconfirmed reports whether the oldest request has to wait for a probe.
func (s *Stream) unconfirmed(w *Work) bool {
	return s.confirms() && s.sendQueue.Head() >= s.confirmed && w.Op != NoMessage && !w.hidden
}

// beginProbe asks for confirmation, unless a response that will give it is on its way.
func (s *Stream) beginProbe() {
	if s.awaited > s.confirmed && s.confirms() && s.readsOutstanding() == 0 && !s.AwaitsRTR() {
		s.sending, s.probing, s.probed = fromProbe, true, s.next
		s.probeSink.Reset()
		request := ReadRequest{SinkSTag: anySTag, SourceSTag: anySTag}
		s.beginOwn(s.untagged(OpReadRequest), request.Append(s.ownBytes[:0]))
	}
}

// confirm follows a response, which proves that the peer has acted on all before position.
func (s *Stream) confirm(position uint64) {
	s.sent, s.confirmed = max(s.sent, position), max(s.confirmed, position)
	s.retire()
}

// confirmUpTo completes the requests before the one that the peer refused. If the peer did not
// say which that was, the oldest takes the blame, since one must.
func (s *Stream) confirmUpTo(culprit uint64) uint64 {
	if culprit == noCulprit {
		return s.sendQueue.Head()
	}
	s.confirm(culprit)
	return culprit
}
