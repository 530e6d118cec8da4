package demo

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/iwarp/iwarp/internal/annotate"
	"github.com/iwarp/iwarp/internal/dissect"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/text"
)

// wire has, for each side, the packets of each start-up frame and message that it sent.
type wire map[Side][][]*Packet

// illustrate puts the captured packets where the scene has left room for them, and drops the
// steps that are not shown. It fails unless the scene accounts for exactly what was sent.
func (s *Story) illustrate() error {
	sent := wire{}
	follower := follow.New(follow.Options{Keep: true}, follow.Observer{Startup: sent.startup, Message: sent.message})
	err := follower.Read(bytes.NewReader(s.Capture))
	for i := range s.Steps {
		var events []Event
		for _, event := range s.Steps[i].Events {
			switch next := sent[event.Side]; {
			case event.Note != "":
				events = append(events, event)
			case event.perhaps != "" && (len(next) == 0 || next[0][0].Name != event.perhaps):
			case len(next) == 0:
				err = errors.Join(err, fmt.Errorf("the capture lacks a message of the %s", event.Side))
			default:
				for _, packet := range next[0] {
					events = append(events, Event{Side: event.Side, Packet: packet})
				}
				sent[event.Side] = next[1:]
			}
		}
		s.Steps[i].Events = events
	}
	s.Steps = slices.DeleteFunc(s.Steps, func(step Step) bool { return step.Title == "" })
	for side, rest := range sent {
		if len(rest) > 0 {
			err = errors.Join(err, fmt.Errorf("the %s sent a %s that no step expected", side, rest[0][0].Name))
		}
	}
	return err
}

func (w wire) add(from follow.Side, packets ...*Packet) {
	side := [...]Side{follow.Initiator: Client, follow.Responder: Server}[from]
	w[side] = append(w[side], packets)
}

func (w wire) startup(s *follow.Startup) {
	// A session's closing messages are no part of any lesson.
	if s.Conn.Sides[s.From].Startup == s {
		w.add(s.From, &Packet{Name: s.Name(), Unit: annotate.Unit{Bytes: s.Raw, Fields: dissect.Startup(s)}})
	}
}

// message lists the segments in the order of their arrival.
func (w wire) message(m *follow.Message) {
	var packets []*Packet
	for _, s := range slices.SortedStableFunc(slices.Values(m.Segments), func(a, b *follow.Segment) int { return cmp.Compare(a.Frame, b.Frame) }) {
		p := &Packet{Name: m.Op.String(), Unit: annotate.Unit{Bytes: s.Raw, Fields: dissect.Segment(s)}}
		if m.Count > 1 {
			p.Summary = fmt.Sprintf("segment %d of %d: %s for offset %d",
				1+slices.Index(m.Segments, s), m.Count, text.Count(s.Size(), "byte"), s.Header.Offset)
		}
		packets = append(packets, p)
	}
	w.add(m.From, packets...)
}
