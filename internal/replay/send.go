package replay

import (
	"cmp"
	"slices"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rdmap"
)

// send sends a message in the segments that it had, or smaller ones. A failure to write is left to
// the reader, since the live side may have said why first.
func (p *player) send(m *message) {
	p.unsent.pop(m)
	whole := p.rewrite(m)
	for _, part := range m.parts {
		// Each field changes by as much as the whole message's has, so that a captured flaw stays.
		h := part.header
		h.STag, h.ULPWord = h.STag^m.STag^whole.STag, h.ULPWord^m.ULPWord^whole.ULPWord
		h.Offset, h.MSN = h.Offset+whole.Offset-m.Offset, whole.MSN
		segments := peer.Segment{Header: h, Payload: whole.Payload[part.at:][:part.size]}.Split(p.wire.MaxSegment() - h.Size())
		if p.post(segments, part.badCRC) != nil {
			break
		}
	}
	p.outstanding += int(count(isRequest(m.Ref.Op)))
	p.requests += uint32(count(isRequest(m.Ref.Op)))
	p.lastAsked = isRequest(m.Ref.Op)
	p.result.Sent++
	p.step(m)
}

// settle lets our own stack finish with the memory that a message is about to use again. The
// response to an empty Read proves that all before it has been placed (RFC 5040 5.5).
func (p *player) settle(m *message) {
	u := p.understudy
	if u == nil || u.uses[m] == nil || !u.uses[m].waits || p.depth == 0 {
		return
	}
	for p.outstanding > 0 && !p.over {
		p.take(p.await())
	}
	if !p.lastAsked {
		p.probe()
	}
	if !p.over {
		u.admit(u.uses[m], p.result)
	}
}

func (p *player) probe() {
	probe := p.peer.RTR(llp.RTRRead)
	p.probes++
	probe.MSN = p.requests + p.probes + msnsTaken(p.rtr, p.Side, &probe.Header)
	_ = p.peer.Post(probe) // the reader reports a broken wire
	for p.probing = true; p.probing && !p.over; {
		p.take(p.await())
	}
}

func (p *player) post(segments []peer.Segment, badCRC bool) error {
	if !badCRC {
		return p.peer.Post(segments...)
	}
	if p.stream == nil || !p.stream.Encoder.CRC {
		p.result.note("the capture has a wrong CRC, but this connection has none to spoil")
		return p.peer.Post(segments...)
	}
	if err := cmp.Or(p.peer.Post(), p.outbox.flush()); err != nil { // Post sets the deadline
		return err
	}
	fpdu := p.stream.Frame(segments[0].Bytes())
	fpdu[len(fpdu)-1] ^= 1
	if err := p.stream.WriteCut(fpdu); err != nil {
		return err
	}
	return p.peer.Post(segments[1:]...)
}

func (p *player) step(m *message) {
	if p.Step != nil {
		p.Step(Step{m.Ref, m.From == p.Side, m.summary})
	}
}

// rewrite gives a played message as it must be on the live connection.
func (p *player) rewrite(m *message) peer.Segment {
	s := m.Segment
	s.MSN += msnsTaken(p.rtr, m.From, &s.Header)
	if !s.Tagged && s.Queue == rdmap.QueueRequest {
		s.MSN += p.probes
	}
	if at, ok := target(s); ok {
		retarget(&s, p.locate(m, at))
	}
	request, asked := p.asked[m.request]
	delete(p.asked, m.request)
	switch op := s.Op(); {
	case op == rdmap.OpReadResponse && asked:
		var then, now rdmap.ReadRequest
		if then.Parse(m.request.Payload) && now.Parse(request.Payload) {
			s.STag, s.Offset = s.STag^then.SinkSTag^now.SinkSTag, s.Offset+now.SinkOffset-then.SinkOffset
		}
	case op == rdmap.OpAtomicResponse && asked:
		var then, now rdmap.AtomicRequest
		var response rdmap.AtomicResponse
		if then.Parse(m.request.Payload) && now.Parse(request.Payload) && response.Parse(s.Payload) {
			response.ID += now.ID - then.ID
			s.Payload = append(response.Append(nil), s.Payload[rdmap.AtomicResponseSize:]...)
		}
	case op == rdmap.OpTerminate:
		s.Payload = p.rewriteTerminate(s.Payload)
	case !s.Tagged && op.Queue() == rdmap.QueueSend:
		s.Payload = p.memory.echo(s.Payload)
	}
	return s
}

func (p *player) locate(m *message, at place) place {
	if p.understudy != nil {
		return p.understudy.targets[m]
	}
	live, known := p.memory.resolve(at)
	if !known {
		p.unlearned = append(p.unlearned[:min(len(p.unlearned), MaxDifferences)], at.stag)
	}
	return live
}

// rewriteTerminate updates the live side's headers that a Terminate encloses, in its own layout.
func (p *player) rewriteTerminate(captured []byte) []byte {
	payload := slices.Clone(captured)
	t, _ := rdmap.ParseTerminate(payload, false) // its headers are parts of payload
	if h := new(ddp.Header); h.Parse(t.DDPHeader) && !h.Tagged {
		h.MSN += msnsTaken(p.rtr, p.live, h) - msnsTaken(p.script.rtr, p.live, h)
		copy(t.DDPHeader, h.Append(nil))
	}
	if r := new(rdmap.ReadRequest); r.Parse(t.RDMAPHeader) {
		if live, asked := p.asked[p.script.culprit]; asked {
			copy(t.RDMAPHeader, live.Payload)
		}
	}
	return payload
}
