package conform

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/agent"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rdmap"
)

const (
	// ourSTag and ourOffset name memory that we pretend to have.
	ourSTag   ddp.STag = 0x0a0b0c0d
	ourOffset uint64   = 0x0102_0304_0506_0700
	// strangeSTag is one that the peer has not given out.
	strangeSTag ddp.STag = 0x5a5a5a5a
	// nearWrap is an offset to which 16 cannot be added.
	nearWrap uint64 = 1<<64 - 8

	// A note is a Send that both applications answer: rping's advertisement of textSize bytes.
	noteSize = 16
	textSize = 32
	// cutPause lets the peer see the two sides of a cut apart.
	cutPause = 500 * time.Microsecond
)

// data gives bytes that differ from the arena's, and are neither a command nor NUL.
func data(size int) []byte {
	b := make([]byte, size)
	for i := range b {
		b[i] = byte(0xff - (i+i/253)%253)
	}
	return b
}

// wrote keeps the first failure of a write. What the peer has sent decides the case all the same.
func (s *session) wrote(err error) { s.writeErr = cmp.Or(s.writeErr, err) }

// send sends whole messages or segments, cut further if the link needs that.
func (s *session) send(segments ...peer.Segment) { s.wrote(s.PostMessages(segments...)) }

// write sends bytes over TCP, with a pause at each cut.
func (s *session) write(b []byte, cuts ...int) {
	start := 0
	for _, end := range append(cuts, len(b)) {
		if start > 0 {
			time.Sleep(cutPause)
		}
		s.wrote(s.tcp.SetWriteDeadline(time.Now().Add(s.Config.Timeout)))
		s.wrote(s.tcp.WriteCut(b[start:end]))
		start = end
	}
}

// everyByte gives all the cuts of b.
func everyByte(b []byte) (cuts []int) {
	for at := 1; at < len(b); at++ {
		cuts = append(cuts, at)
	}
	return cuts
}

func encode(segments ...peer.Segment) (encoded [][]byte) {
	for _, segment := range segments {
		encoded = append(encoded, segment.Bytes())
	}
	return encoded
}

func (s *session) fpdus(segments ...peer.Segment) []byte { return s.tcp.Frame(encode(segments...)...) }

// offend sends segments that must be refused. A tagged message gets no answer, so a note follows:
// a peer that lets it pass then shows that at once.
func (s *session) offend(segments ...peer.Segment) {
	if segments[len(segments)-1].Tagged {
		segments = append(segments, s.note())
	}
	s.send(segments...)
}

// note builds the next Send, with a payload of its own.
func (s *session) note() peer.Segment {
	s.notes++
	b := binary.BigEndian.AppendUint64(nil, ourOffset+uint64(s.notes))
	b = binary.BigEndian.AppendUint32(b, uint32(ourSTag)+uint32(s.notes))
	return s.Send(binary.BigEndian.AppendUint32(b, textSize))
}

// echo shows that the connection works.
func (s *session) echo() { s.echoAs(func(note peer.Segment) { s.send(note) }) }

// echoAs has a note sent in a way of the script's, and requires that it arrives whole.
func (s *session) echoAs(send func(note peer.Segment)) {
	note := s.note()
	send(note)
	s.heard(note)
}

// heard requires the application's answer to a Send, which for rping must be a note.
func (s *session) heard(send peer.Segment) {
	if s.hasAgent {
		s.received(send)
		return
	}
	if !s.target.Initiator { // rping's client looks at nothing
		offset, stag := binary.BigEndian.Uint64(send.Payload), ddp.STag(binary.BigEndian.Uint32(send.Payload[8:]))
		if s.pinging = !s.pinging; s.pinging {
			request := s.readRequest()
			s.require(request.SourceSTag == stag && request.SourceOffset == offset && request.Size == textSize,
				"rping asked for other bytes than our Send named")
			s.send(peer.Response(request, pingText()))
		} else {
			write := s.next(rdmap.OpWrite)
			s.require(write.STag == stag && write.Offset == offset, "rping wrote to another place than our Send named")
			s.require(bytes.Equal(write.Payload, pingText()), "rping wrote back other bytes than it had read")
		}
	}
	s.next(rdmap.OpSend)
}

func pingText() []byte { return append(data(textSize-1), 0) }

// report requires the agent's next report.
func (s *session) report(op agent.Op) agent.Message {
	m, ok := agent.ParseMessage(s.next(rdmap.OpSend).Payload)
	if ok && m.Op == agent.Unsupported {
		s.skip("the agent cannot do this on its RNIC")
	}
	s.require(ok && m.Op == op, "a Send that is not the agent's next report")
	return m
}

// received requires that the agent's next receive has completed with the Send's bytes.
func (s *session) received(send peer.Segment) {
	m := s.report(agent.Received)
	s.require(int(m.Length) == len(send.Payload), "a receive of %d bytes completed for a Send of %d", m.Length, len(send.Payload))
	s.require(m.Value == agent.Digest(send.Payload), "the receive holds other bytes than the Send")
}

// command has the agent do something. Requests go to our memory, and there is one unless it says more.
func (s *session) command(m agent.Message) {
	m.Count, m.STag = max(m.Count, 1), ourSTag
	if m.Op != agent.FetchAdd && m.Op != agent.CmpSwap {
		m.Offset = ourOffset
	}
	s.send(s.Send(m.Bytes()))
}

// do is command for one that sends nothing but its report.
func (s *session) do(m agent.Message) agent.Message {
	s.command(m)
	return s.report(agent.Done)
}

// place is a tagged offset in the peer's memory.
type place struct {
	stag   ddp.STag
	offset uint64
}

func (p place) plus(n int) place { return place{p.stag, p.offset + uint64(n)} }

func (p place) write(payload []byte) peer.Segment { return peer.Write(p.stag, p.offset, payload) }

func (s *session) arena() place { return place{s.advert.STag, s.advert.Base} }

// offer gives the start of a region with the rights in flags, which lies inside the arena.
func (s *session) offer(flags agent.Flags) place {
	return place{s.do(agent.Message{Op: agent.Offer, Flags: flags}).STag, s.advert.Base + agent.OfferStart}
}

const readWrite = agent.Readable | agent.Writable

// revoked gives a region that has been deregistered.
func (s *session) revoked() place {
	p := s.offer(readWrite)
	s.do(agent.Message{Op: agent.Revoke})
	return p
}

// read builds a Read Request.
func (s *session) read(from place, size int) peer.Segment {
	return s.Read(rdmap.ReadRequest{SinkSTag: ourSTag, SinkOffset: ourOffset, Size: uint32(size), SourceSTag: from.stag, SourceOffset: from.offset})
}

// response requires the next Read Response to have these bytes.
func (s *session) response(want []byte) peer.Message {
	m := s.next(rdmap.OpReadResponse)
	s.require(len(m.Payload) == len(want), "a Read Response of %d bytes, not %d", len(m.Payload), len(want))
	s.require(bytes.Equal(m.Payload, want), "a Read found other bytes than the memory must hold")
	return m
}

// holds requires that the arena has these bytes at an offset, and its own on either side.
func (s *session) holds(offset int, want []byte) {
	before, after := min(offset, 8), min(agent.ArenaSize-offset-len(want), 8)
	want = slices.Concat(agent.Pattern(offset-before, before), want, agent.Pattern(offset+len(want), after))
	s.send(s.read(s.arena().plus(offset-before), len(want)))
	s.response(want)
}

func (s *session) readRequest() rdmap.ReadRequest {
	m := s.next(rdmap.OpReadRequest)
	request, ok := m.ReadRequest()
	s.require(ok && len(m.Payload) == rdmap.ReadRequestSize, "a Read Request of %d bytes", len(m.Payload))
	return request
}

// recall ends the connection, and learns over another how many receives had completed, and how
// many bytes of the arena had changed.
func (s *session) recall() (received, changed int) {
	s.hangUp()
	witness := s.open()
	witness.start()
	m := witness.do(agent.Message{Op: agent.Recall, Value: s.advert.Connection})
	return int(m.Count), int(m.Length)
}

// untouched requires that the peer refuses what we have sent, and has placed none of it.
func (s *session) untouched() {
	s.stops()
	_, changed := s.recall()
	s.require(changed == 0, "%d bytes of its memory changed", changed)
}

// undelivered requires that the peer refuses what we have sent, and has not completed the receive
// of the Send.
func (s *session) undelivered(send peer.Segment) {
	s.stops()
	received, _ := s.recall()
	if s.agreedRTR() == llp.RTRSend && !s.target.Initiator {
		received++ // that took an MSN, but no receive
	}
	s.require(received < int(send.MSN), "the Send was delivered")
}
