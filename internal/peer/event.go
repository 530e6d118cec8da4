package peer

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

// Outcome is what came of waiting for the other end.
type Outcome uint8

const (
	// Delivered is a whole message other than a Terminate.
	Delivered Outcome = iota
	// Terminated is a Terminate message.
	Terminated
	// Closed is a graceful close.
	Closed
	// Reset is an abrupt close, or the loss of the transport.
	Reset
	// Silent is the end of the time limit. The peer can go on waiting.
	Silent
	// Garbled is bytes that make no FPDU, segment or message.
	Garbled
)

// String gives the outcome in a word or two.
func (o Outcome) String() string {
	return [...]string{"a message", "a Terminate", "a close", "a reset", "silence", "garbled input"}[o]
}

// OutcomeOf tells what an error from a [Link], or from reading a start-up frame, stands for.
func OutcomeOf(err error) Outcome {
	var broken *rule.Error
	switch {
	case err == nil:
		return Delivered
	case errors.As(err, &broken):
		return Garbled
	case errors.Is(err, io.EOF):
		return Closed
	case errors.Is(err, os.ErrDeadlineExceeded):
		return Silent
	default:
		return Reset
	}
}

// Message is a whole message: the header of its lowest segment, marked last, and all its payload.
type Message struct {
	Segment
	// Segments are its parts in the order that they were sent.
	Segments []Segment
}

// ReadRequest decodes the payload, and returns false if the message is no whole Read Request.
func (m *Message) ReadRequest() (request rdmap.ReadRequest, ok bool) {
	ok = m.Op() == rdmap.OpReadRequest && request.Parse(m.Payload)
	return request, ok
}

// Event is the next thing that the other end did.
type Event struct {
	Outcome Outcome
	// Message is set if the outcome is Delivered or Terminated, and Terminate if it is the latter.
	Message   Message
	Terminate rdmap.Terminate
	// Err is the cause of the other outcomes, or what is wrong with the headers of a Terminate.
	Err error
}

// WireCode is a Terminate's code as RFC 5040 4.8 reads it. Terminate.Code allows for siw's
// layout instead, and so takes a bare 2/0/6 for siw's 0/2/6.
func (e Event) WireCode() rule.Code {
	code := e.Terminate.Code
	if e.Terminate.SiwLayout {
		code.Layer, code.Type = code.Type, code.Layer
	}
	return code
}

// String describes the event, such as "Terminate 1/2/5" or "a reset".
func (e Event) String() string {
	switch e.Outcome {
	case Delivered:
		return fmt.Sprintf("a %d-byte %v", len(e.Message.Payload), e.Message.Op())
	case Terminated:
		return fmt.Sprintf("Terminate %v", e.Terminate.Code)
	case Garbled:
		return fmt.Sprintf("%v: %v", e.Outcome, e.Err)
	default:
		return e.Outcome.String()
	}
}

// Next waits for a whole message or the end of the connection, for at most the Timeout.
func (p *Peer) Next() Event { return p.NextBefore(time.Now().Add(p.Timeout)) }

// End skips messages until a Terminate comes, the connection ends or the Timeout has passed.
func (p *Peer) End() Event {
	deadline := time.Now().Add(p.Timeout)
	for {
		if event := p.NextBefore(deadline); event.Outcome != Delivered {
			return event
		}
	}
}

// NextBefore is Next with a time limit of its own.
func (p *Peer) NextBefore(deadline time.Time) Event {
	_ = p.Link.SetReadDeadline(deadline) // the read reports a broken link
	for {
		var message *Message
		segment, err := p.Link.ReadSegment()
		if err == nil {
			message, err = p.assemble(segment)
		}
		switch {
		case err != nil:
			return Event{Outcome: OutcomeOf(err), Err: err}
		case message == nil:
		case message.Op() == rdmap.OpTerminate:
			terminate, err := rdmap.ParseTerminate(message.Payload, false)
			return Event{Outcome: Terminated, Message: *message, Terminate: terminate, Err: err}
		default:
			return Event{Message: *message}
		}
	}
}

// assembly names a message in progress: messages of different kinds may be interleaved.
type assembly struct {
	op         rdmap.Opcode
	queue, msn uint32
}

// assemble returns the message that a segment finishes, if any.
func (p *Peer) assemble(encoded []byte) (*Message, error) {
	s, ok := ParseSegment(encoded)
	if !ok {
		return nil, rule.SegmentHeader.Errorf("a %d-byte DDP segment is too short for its header", len(encoded))
	}
	key := assembly{s.Op(), s.Queue, s.MSN}
	m := cmp.Or(p.partial[key], new(Message))
	m.Segments = append(m.Segments, s)
	if p.partial[key] = m; !s.Last {
		return nil, nil
	}
	delete(p.partial, key)
	return m, m.join()
}

// join puts the payloads together. The offsets of empty segments mean nothing (RFC 5041 5.2).
func (m *Message) join() error {
	parts := slices.DeleteFunc(slices.Clone(m.Segments), func(s Segment) bool { return len(s.Payload) == 0 })
	slices.SortStableFunc(parts, func(a, b Segment) int { return cmp.Compare(a.Offset, b.Offset) })
	m.Header = append(parts, m.Segments[0])[0].Header
	m.Last = true
	offsets, start := rule.UntaggedOffsets, uint64(0)
	if m.Tagged {
		offsets, start = rule.TaggedOffsets, m.Offset
	}
	for _, s := range parts {
		if want := start + uint64(len(m.Payload)); s.Offset != want {
			return offsets.Errorf("a %v has a segment at offset %d in place of %d", m.Op(), s.Offset, want)
		}
		if s.STag != m.STag {
			return rule.STagConstant.Errorf("a %v changes its STag from %v to %v", m.Op(), m.STag, s.STag)
		}
		m.Payload = append(m.Payload, s.Payload...)
	}
	return nil
}
