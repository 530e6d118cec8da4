package replay

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/iwarp/iwarp/internal/dissect"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/mpa"
)

// assumedDepth stands for the Read depths of a capture that negotiated none.
const assumedDepth = 128

// start carries out the start-up, and reports whether messages follow.
func (p *player) start() bool {
	deadline := time.Now().Add(p.Timeout)
	_, _ = p.wire.SetReadDeadline(deadline), p.wire.SetWriteDeadline(deadline) // the exchange reports a broken wire
	var frames [2]mpa.Frame
	var err error
	if p.Side == follow.Initiator {
		frames[follow.Initiator] = p.request()
		if frames[follow.Responder], err = p.wire.Initiate(frames[follow.Initiator]); err == nil {
			p.compareStartup(frames[follow.Responder])
		}
	} else {
		frames[follow.Initiator], err = p.wire.Respond(func(request mpa.Frame) mpa.Frame {
			p.compareStartup(request)
			frames[follow.Responder] = p.reply(request)
			return frames[follow.Responder]
		})
	}
	if err != nil {
		captured := p.script.Conn.Sides[p.live].Startup
		p.result.differ(captured.Frame, nil, "the capture has an %s, but the start-up ended in %v: %v", captured.Name(), peer.OutcomeOf(err), err)
		if errors.Is(err, mpa.ErrNoFrame) && peer.OutcomeOf(err) != peer.Silent && p.Side == follow.Initiator && frames[follow.Initiator].Revision > 1 {
			p.result.note("a stack that has only MPA revision 1 hangs up on revision 2; --mpa-rev 1 asks for that")
		}
		return false
	}
	if frames[follow.Responder].Reject || p.script.Conn.Rejected() {
		return false
	}
	p.adapt(frames[follow.Initiator], frames[follow.Responder])
	return true
}

// ownFrame is the played side's start-up frame, with the changes that were asked for.
func (p *player) ownFrame() mpa.Frame {
	frame := p.script.frame(p.Side)
	if p.CRC != nil {
		frame.CRC = *p.CRC
	}
	if p.Markers != nil {
		frame.Markers = *p.Markers
	}
	return frame
}

func (p *player) request() mpa.Frame {
	request := p.ownFrame()
	switch request.Revision = cmp.Or(p.Revision, request.Revision); {
	case p.Revision == 1:
		request.Terms = nil
	case p.Revision == 2 && request.Terms == nil && len(request.PrivateData) <= llp.MaxPrivateData-llp.TermsSize:
		request.Terms = &llp.Terms{IRD: assumedDepth, ORD: assumedDepth}
	}
	return request
}

// reply is the captured one, as far as it is a lawful answer to the live request.
func (p *player) reply(request mpa.Frame) mpa.Frame {
	reply, asked := p.ownFrame(), p.script.frame(follow.Initiator)
	reply.CRC, reply.PrivateData = reply.CRC || request.CRC, p.memory.echo(reply.PrivateData)
	if request.Revision != asked.Revision {
		reply.Revision = min(request.Revision, 2)
	}
	if p.Revision == 1 {
		reply.Revision, request.Terms = 1, nil
	}
	if request.Terms != nil && asked.Terms != nil && *request.Terms == *asked.Terms {
		return reply
	}
	policy := llp.Policy{IRD: assumedDepth, ORD: assumedDepth, RTR: llp.RTRAny}
	if t := reply.Terms; t != nil && request.Terms != nil {
		policy.IRD, policy.ORD, policy.RTR = t.IRD, t.ORD, cmp.Or(t.RTR&request.Terms.RTR, llp.RTRAny)
	}
	reply.Terms, _ = policy.Answer(request.Terms)
	return reply
}

// compareStartup judges what the application chose. The rest is negotiated, and may change.
func (p *player) compareStartup(live mpa.Frame) {
	expected := p.script.frame(p.live)
	expected.PrivateData = p.memory.learn(expected.PrivateData, live.PrivateData)
	what := "rejects the connection"
	switch {
	case expected.Reject && !live.Reject:
		what = "accepts the connection"
	case expected.Reject != live.Reject:
	case !p.samePayload(expected.PrivateData, live.PrivateData):
		what = "has other private data"
	default:
		return
	}
	fields := append(sideBySide(p.startupFields(expected), p.startupFields(live)), firstChange(expected.PrivateData, live.PrivateData)...)
	p.result.differ(p.script.Conn.Sides[p.live].Startup.Frame, fields, "the live %v %s", p.live, what)
}

func (p *player) startupFields(frame mpa.Frame) []dissect.Field {
	if p.stream == nil {
		control := peer.Greeting(frame)
		return dissect.Control(control.Append(nil))
	}
	raw, _ := frame.Append(nil) // it has been parsed from as much
	return dissect.Frame(raw)
}

func (p *player) samePayload(expected, live []byte) bool {
	return len(expected) == len(live) && (p.IgnorePayload || bytes.Equal(expected, live))
}

// adapt takes from the live start-up what the messages must follow.
func (p *player) adapt(request, reply mpa.Frame) {
	captured := [2]mpa.Frame{p.script.frame(follow.Initiator), p.script.frame(follow.Responder)}
	// A captured initiator that owed a ready-to-receive message, and sent something else, does so again.
	if peerToPeer(request, reply) && (p.script.rtr != 0 || !peerToPeer(captured[0], captured[1])) {
		common := request.Terms.RTR & reply.Terms.RTR
		p.rtr = cmp.Or(common&p.script.rtr, common&-common)
	}
	if p.rtr != p.script.rtr {
		p.result.note("the ready-to-receive message is %v, and was %v in the capture", p.rtr, p.script.rtr)
	}
	p.depth = math.MaxInt
	if now, then := [2]mpa.Frame{request, reply}[p.live].Terms, captured[p.live].Terms; now != nil && (then == nil || now.IRD < then.IRD) {
		p.depth = max(now.IRD, 1)
	}
	if p.stream != nil && p.stream.Encoder.Format != p.script.Conn.Sides[p.Side].Format {
		p.result.note("the messages are framed as was negotiated now: CRC %t, markers %t", p.stream.Encoder.CRC, p.stream.Encoder.Markers)
	}
}
