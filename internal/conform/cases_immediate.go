package conform

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/agent"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

// Immediate data: RFC 7306 6.

// immediate repeats the value, as RNICs differ in which half they show through libibverbs.
func (s *session) immediate(op rdmap.Opcode, value uint32) peer.Segment {
	return s.Untagged(op, bytes.Repeat(binary.BigEndian.AppendUint32(nil, value), 2))
}

func (s *session) gotImmediate(value uint32) {
	m := s.report(agent.Received)
	s.require(m.Flags&agent.Immediate != 0, "a completion without immediate data")
	s.require(m.Value == uint64(value), "a completion with %#x for %#x", m.Value, value)
}

// posted is next for a request that the peer's verbs may lack.
func (s *session) posted(op rdmap.Opcode) peer.Message {
	m := s.anyOf(op, rdmap.OpSend)
	if m.Op() == op {
		return m
	}
	if report, _ := agent.ParseMessage(m.Payload); report.Op == agent.Unsupported {
		s.skip("the agent cannot post this on its RNIC")
	}
	s.fail("a Send in place of the %v", op)
	return m
}

func immediateCases() []*Case {
	const value = 0xc0ffee42
	arrives := func(name, what string, op rdmap.Opcode, stag ddp.STag) *Case {
		return does(rule.ImmediateDelivery, name, anyPeer, what+" completes one receive, with its value", func(s *session) {
			s.send(s.immediate(op, value).With(func(g *peer.Segment) { g.ULPWord = uint32(stag) }))
			s.gotImmediate(value)
			s.echo()
		})
	}
	sized := func(size int) *Case {
		return refuses(rule.ImmediateSize, fmt.Sprint("immediate-of-", size), anyPeer, fmt.Sprintf("Immediate Data of %d bytes", size),
			func(s *session) peer.Segment { return s.Untagged(rdmap.OpImmediate, data(size)) }, unspecified)
	}
	return given(immediates|withAgent,
		arrives("immediate", "Immediate Data", rdmap.OpImmediate, 0),
		arrives("immediate-solicited", "solicited Immediate Data", rdmap.OpImmediateSolicited, 0),
		arrives("immediate-stag-ignored", "Immediate Data with a stray STag field", rdmap.OpImmediate, strangeSTag),
		placed(rule.ImmediateDelivery, "write-with-immediate", "a Write and the Immediate Data behind it are placed and delivered", 0, 5000, func(s *session, write peer.Segment) {
			s.send(write, s.immediate(rdmap.OpImmediate, value))
			s.gotImmediate(value)
		}),
		does(rule.ImmediateDelivery, "immediate-among-sends", anyPeer, "Immediate Data and Sends are delivered in one order", func(s *session) {
			first, immediate, last := s.note(), s.immediate(rdmap.OpImmediate, value), s.note()
			s.send(first, immediate, last)
			s.received(first)
			s.gotImmediate(value)
			s.received(last)
		}),
		sized(0), sized(7), sized(9),
		does(rule.ExtensionHeader, "immediate-sent", anyPeer, "its Write with immediate data is a Write, and then 8 bytes on queue 0", func(s *session) {
			s.command(agent.Message{Op: agent.Write, Flags: agent.Immediate, Length: 40, Value: value})
			s.carries(s.posted(rdmap.OpWrite), 0, 40)
			m := s.next(rdmap.OpImmediate)
			s.require(m.Queue == rdmap.QueueSend && m.ULPWord == 0 && len(m.Payload) == rdmap.ImmediateSize &&
				bytes.Contains(m.Payload, binary.BigEndian.AppendUint32(nil, value)), "the header % x, and the data % x", m.Append(nil), m.Payload)
		}),
	)
}
