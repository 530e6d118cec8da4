package conform

import (
	"slices"
	"time"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/agent"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/sctpadapt"
)

// DDP over SCTP: RFC 5043, and RFC 6581 7.

func sctpCases() []*Case {
	return given(overSCTP, slices.Concat(associationCases(), sequenceCases(), chunkErrorCases(), given(responder, streamCases()...))...)
}

func (s *session) chunks(chunks ...sctpadapt.Chunk) { s.wrote(s.sctp.WriteChunks(chunks...)) }

func (s *session) control(function sctpadapt.Function, privateData []byte) sctpadapt.Chunk {
	return s.sctp.ControlChunk(sctpadapt.Control{Function: function, PrivateData: privateData})
}

// backwards sends segments so that the last arrives first.
func (s *session) backwards(segments ...peer.Segment) {
	chunks := s.sctp.SegmentChunks(encode(segments...)...)
	slices.Reverse(chunks)
	s.chunks(chunks...)
}

// The link checks the protocol, the U flag and the DDP-SSN of each chunk that it reads.
func associationCases() []*Case {
	foreign := func(name, what string, indication uint32) *Case {
		return starts(rule.OtherIndication, name, responder, "no session is accepted on an association with "+what, func(s *session) {
			s.start() // so that a refusal does not just mean that nobody is there
			transport, err := s.connect(&indication)
			if err == nil {
				s = s.adopt(transport)
				s.sendGreeting()
				s.hangsUp()
			}
		})
	}
	return []*Case{
		starts(rule.AdaptationIndication, "indication-sent", anyPeer, "its handshake has DDP's adaptation layer indication", func(s *session) {
			info := s.sctp.Association.Info()
			s.require(info.Check() == nil, "%v", info.Check())
		}),
		starts(rule.StreamCounts, "equal-streams", anyPeer, "the association has as many streams one way as the other", func(s *session) {
			info := s.sctp.Association.Info()
			s.require(info.InStreams == info.OutStreams, "%d streams from it, and %d to it", info.InStreams, info.OutStreams)
		}),
		foreign("indication-other", "another indication", 2), foreign("indication-zero", "no indication, or 0", 0),
		does(rule.ChunkProtocol, "ppid-sent", anyPeer, "its control messages have protocol 17, and its segments 16", (*session).echo),
		does(rule.ChunkUnordered, "unordered-sent", anyPeer, "its chunks are unordered", (*session).echo),
		does(rule.SessionSequence, "ssn-sent", anyPeer, "its DDP-SSNs count up from 0", (*session).echo),
		does(rule.ChunkFragmentation, "segment-516", withAgent, "segments of 516 bytes, which every path allows, are taken", func(s *session) {
			s.send(s.arena().write(data(5020)).Split(sctpadapt.MinSegment - ddp.TaggedHeaderSize)...)
			s.holds(0, data(5020))
		}),
	}
}

func sequenceCases() []*Case {
	return []*Case{
		does(rule.SSNRange, "send-backwards", anyPeer, "a Send whose chunks arrive backwards is delivered whole", func(s *session) {
			s.echoAs(func(note peer.Segment) { s.backwards(note.Split(4)...) })
		}),
		does(rule.SSNRange, "sends-backwards", withAgent, "Sends that arrive backwards are delivered in the order of their DDP-SSNs", func(s *session) {
			sends := []peer.Segment{s.Send(data(1)), s.Send(data(2)), s.Send(data(3))}
			s.backwards(sends...)
			for _, send := range sends {
				s.received(send)
			}
		}),
		does(rule.SSNRange, "read-overtakes-write", withAgent, "a Read that overtakes a Write finds its bytes all the same", func(s *session) {
			s.backwards(s.arena().write(data(64)), s.read(s.arena(), 64))
			s.response(data(64))
		}),
		does(rule.SSNRange, "ssn-wraps", anyPeer, "the session goes on when the DDP-SSN wraps to 0", func(s *session) {
			for range 16 {
				s.send(slices.Repeat([]peer.Segment{peer.Write(1, 0, nil)}, 1<<16/16)...)
				s.echo()
			}
		}),
		does(rule.SessionEnd, "terminate-overtakes", withAgent, "a Send that the Session Terminate overtakes is delivered", func(s *session) {
			note := s.note()
			late := s.sctp.SegmentChunks(note.Bytes())
			s.wrote(s.sctp.CloseWrite())
			s.chunks(late...)
			s.End()
			received, _ := s.recall()
			s.require(received == int(note.MSN), "the Send was not delivered")
		}),
		does(rule.SessionEnd, "terminate-sent", withAgent, "its application's close is a Session Terminate without private data", func(s *session) {
			s.command(agent.Message{Op: agent.Close, Length: 1})
			s.next(rdmap.OpSend)
			control, err := s.sctp.ReadControl()
			if err != nil {
				s.failOn(failure(err), "in place of the Session Terminate")
			}
			s.require(control.Function == sctpadapt.Terminate, "a %v", control.Function)
		}),
	}
}

func chunkErrorCases() []*Case {
	// A note follows, which a peer that has not ended the session answers.
	illegal := func(r *rule.Rule, name, what string, chunk func(*session) sctpadapt.Chunk) *Case {
		return does(r, name, anyPeer, what+" ends the session", func(s *session) {
			s.chunks(chunk(s))
			s.send(s.note())
			s.ends()
		})
	}
	control := func(function sctpadapt.Function) func(*session) sctpadapt.Chunk {
		return func(s *session) sctpadapt.Chunk { return s.control(function, nil) }
	}
	opening := func(r *rule.Rule, name string, needs need, what string, chunk func(*session) sctpadapt.Chunk) *Case {
		return starts(r, name, needs, what+" is not accepted", func(s *session) {
			s.chunks(chunk(s))
			s.hangsUp()
		})
	}
	resized := func(size int) func(*session) sctpadapt.Chunk {
		return func(s *session) sctpadapt.Chunk {
			chunk := s.sctp.ControlChunk(peer.Greeting(s.ours))
			chunk.Payload = append(chunk.Payload, data(size)...)[:4+size]
			return chunk
		}
	}
	empty := func(s *session) sctpadapt.Chunk { return s.sctp.SegmentChunks(peer.Write(1, 0, nil).Bytes())[0] }
	return []*Case{
		illegal(rule.ChunkProtocol, "ppid-unknown", "a chunk of protocol 18", func(s *session) sctpadapt.Chunk {
			chunk := empty(s)
			chunk.PPID = 18
			return chunk
		}),
		illegal(rule.ChunkHeader, "chunk-too-short", "a chunk of one byte", func(s *session) sctpadapt.Chunk {
			return sctpadapt.Chunk{Stream: s.sctp.Stream, PPID: sctpadapt.PPIDSegment, Payload: []byte{0}}
		}),
		illegal(rule.ControlFunction, "function-unknown", "an unknown function code", control(0x99)),
		illegal(rule.SessionSequence, "initiate-again", "an Initiate in the middle of a session", control(sctpadapt.Initiate)),
		illegal(rule.SessionSequence, "accept-again", "an Accept in the middle of a session", control(sctpadapt.Accept)),
		illegal(rule.SessionSequence, "reject-late", "a Reject in the middle of a session", control(sctpadapt.Reject)),
		opening(rule.SessionSequence, "segment-first", anyPeer, "a session that begins with a segment", empty),
		opening(rule.SessionSequence, "accept-first", responder, "a session that begins with an Accept", control(sctpadapt.Accept)),
		opening(rule.ControlPrivateData, "private-data-513", anyPeer, "a control message with 513 bytes of private data", resized(513)),
		opening(rule.EnhancedControl, "terms-cut-short", enhanced, "an enhanced control message with 2 bytes of private data", resized(2)),
	}
}

func streamCases() []*Case {
	two := func(s *session, stream int) *session {
		if stream == 0 {
			s.skip("the association has one stream")
		}
		other := s.beside(uint16(stream))
		other.start()
		return other
	}
	last := func(s *session) int { return s.sctp.Association.Info().OutStreams - 1 }
	return given(withAgent,
		does(rule.SessionsApart, "last-stream", anyPeer, "a second session works on the last stream, beside the first", func(s *session) {
			other := two(s, last(s))
			s.echo()
			other.echo()
		}),
		does(rule.SessionsApart, "gap-holds-one-stream", anyPeer, "a missing chunk holds up only its own session", func(s *session) {
			other, note := two(s, min(1, last(s))), s.note()
			chunks := s.sctp.SegmentChunks(encode(note.Split(8)...)...)
			s.chunks(chunks[1])
			other.echo()
			s.chunks(chunks[0])
			s.heard(note)
		}),
		does(rule.SessionsApart, "error-ends-one-stream", anyPeer, "a session's error leaves the others alone", func(s *session) {
			other := two(s, min(1, last(s)))
			other.offend(peer.Write(strangeSTag, 0, data(8)))
			other.stops()
			s.echo()
		}),
		does(rule.StreamReuse, "stream-reused", anyPeer, "a stream whose session has ended takes a new one, from DDP-SSN 0", func(s *session) {
			two(s, min(1, last(s))) // keeps the association in use
			s.wrote(s.sctp.CloseWrite())
			if e := s.NextBefore(time.Now().Add(s.Config.Timeout)); e.Outcome != peer.Closed {
				s.skip("%s: without its Session Terminate, chunks may be outstanding", s.describe(e))
			}
			s.beside(s.sctp.Stream).start()
		}),
	)
}
