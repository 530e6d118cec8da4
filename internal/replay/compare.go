package replay

import (
	"bytes"
	"fmt"

	"github.com/iwarp/iwarp/internal/dissect"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/rdmap"
)

// take judges what the live side did next.
func (p *player) take(event peer.Event) {
	if event.Outcome > peer.Terminated {
		p.fallShort(event)
		return
	}
	live := event.Message.Segment
	op, lane := live.Op(), laneOf(live.Op())
	solicited := (lane == laneRead || lane == laneAtomic) && p.outstanding > 0
	p.outstanding -= int(count(solicited))
	switch {
	case p.probing && lane == laneRead:
		p.probing = false
	case p.takeRTR(&event.Message), silent(live):
	case len(p.expected[lane]) > 0:
		p.compare(p.expected[lane][0], event)
	case op != rdmap.OpTerminate && (solicited || p.script.terminate != nil):
		// The capture, or its connection, ended before this message came.
	default:
		p.fallShort(event)
	}
}

// takeRTR takes the live ready-to-receive message, or the response to the played one.
func (p *player) takeRTR(live *peer.Message) bool {
	switch {
	case !p.rtrDue:
		return false
	case p.Side == follow.Initiator:
		p.rtrDue = live.Op() != rdmap.OpReadResponse
		return !p.rtrDue
	}
	p.rtrDue, p.rtr = false, asRTR(live.Segment)
	if request, ok := live.ReadRequest(); ok && p.rtr != 0 {
		_ = p.peer.Post(peer.Response(request, nil)) // the reader reports a broken wire
	}
	return p.rtr != 0
}

// fallShort ends the replay at an event that has no counterpart in the capture.
func (p *player) fallShort(event peer.Event) {
	p.over = true
	happened := "the live one's connection ended in " + event.String()
	var live []dissect.Field
	switch event.Outcome {
	case peer.Delivered, peer.Terminated:
		happened, live = "the live one sent "+describe(event), dissect.ULPDU(event.Message.Bytes())
	case peer.Silent:
		happened = fmt.Sprintf("the live one sent nothing for %v", p.Timeout)
	case peer.Reset:
		happened += fmt.Sprintf(" (%v)", event.Err)
	}
	if m := p.awaited(); m != nil {
		p.differ(m.Frame, sideBySide(dissect.ULPDU(m.Bytes()), live), "the captured %v sent its %v, but %s", p.live, m.Ref.Op, happened)
	} else {
		p.differ(0, sideBySide(nil, live), "the captured %v sent no further message, but %s", p.live, happened)
	}
}

func describe(event peer.Event) string {
	if event.Outcome == peer.Terminated {
		return fmt.Sprintf("%v (%s)", event, dissect.Cause(event.Terminate.Code))
	}
	return event.String()
}

func (p *player) differ(frame int, fields []Field, format string, args ...any) {
	p.result.differ(frame, fields, format, args...)
	for _, stag := range p.unlearned {
		p.result.note("STag %v was sent as captured, since no message or private data of the live side gave a new value for it", stag)
	}
}

func (p *player) compare(m *message, event peer.Event) {
	p.expected.pop(m)
	live := event.Message.Segment
	expected := p.expect(m, live)
	if isRequest(m.Ref.Op) {
		p.asked[m] = live
	}
	var what string
	switch op := m.Ref.Op; {
	case op != live.Op():
		p.over, what = true, fmt.Sprintf("sent %s in place of its %v", describe(event), op)
	case op == rdmap.OpTerminate:
		p.rtrDue = false // it may have overtaken the response
		if m.code != event.Terminate.Code {
			what = fmt.Sprintf("sent %s in place of %v (%s)", describe(event), m.code, dissect.Cause(m.code))
		}
	case len(expected.Payload) != len(live.Payload):
		what = fmt.Sprintf("sent a %v of %d bytes in place of %d", op, len(live.Payload), len(expected.Payload))
	case expected.Header != live.Header || isRequest(op) && !bytes.Equal(expected.Payload, live.Payload):
		what = fmt.Sprintf("sent its %v with other fields", op)
	case !p.samePayload(expected.Payload, live.Payload):
		what = fmt.Sprintf("sent its %v with another payload", op)
	}
	if what == "" {
		p.result.Matched++
		p.step(m)
		return
	}
	fields := sideBySide(dissect.ULPDU(expected.Bytes()), dissect.ULPDU(live.Bytes()))
	if m.Ref.Op == live.Op() && carriesData(m.Ref.Op) {
		fields = append(fields, firstChange(expected.Payload, live.Payload)...)
	}
	p.differ(m.Frame, fields, "the live %v %s", p.live, what)
}

func carriesData(op rdmap.Opcode) bool { return op.Tagged() || op.Queue() == rdmap.QueueSend }

// expect gives a captured message of the live side as it should look now. It takes from the live
// message the values that are its sender's to choose, and learns them.
func (p *player) expect(m *message, live peer.Segment) peer.Segment {
	s := m.Segment
	s.MSN += msnsTaken(p.rtr, m.From, &s.Header)
	op := s.Op()
	if op != live.Op() {
		return s
	}
	// Reserved bits, and fields that have no meaning, are ignored on receipt.
	_, version := rdmap.ParseControl(s.ULP)
	if _, liveVersion := rdmap.ParseControl(live.ULP); version == liveVersion {
		s.ULP = live.ULP
	}
	if !op.Invalidates() {
		s.ULPWord = live.ULPWord
	}
	if s.Tagged && len(s.Payload) == 0 { // RFC 5041 5.2
		s.STag, s.Offset = live.STag, live.Offset
	}
	var read rdmap.ReadRequest
	var atomic rdmap.AtomicRequest
	switch {
	case op == rdmap.OpReadRequest && read.Parse(live.Payload):
		editRead(&s, func(r *rdmap.ReadRequest) {
			if r.Size == 0 { // RFC 5040 5.2.1
				r.SourceSTag, r.SourceOffset = read.SourceSTag, read.SourceOffset
			} else {
				remember(p.memory.sinks, buffer{captured: place{r.SinkSTag, r.SinkOffset}, live: place{read.SinkSTag, read.SinkOffset}})
			}
			r.SinkSTag, r.SinkOffset = read.SinkSTag, read.SinkOffset
		})
	case op == rdmap.OpAtomicRequest && atomic.Parse(live.Payload):
		editAtomic(&s, func(r *rdmap.AtomicRequest) {
			if r.ID = atomic.ID; r.Op == rdmap.FetchAdd { // RFC 7306 5.2.1
				r.Compare, r.CompareMask = atomic.Compare, atomic.CompareMask
			}
		})
	case carriesData(op):
		s.Payload = p.memory.learn(s.Payload, live.Payload)
	}
	return s
}
