package verbs

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/iwarp/iwarp/rdmap"
)

// EventType is the kind of an [Event].
type EventType uint8

// Each connection ends with one of the first four.
const (
	// EventDisconnected is a graceful close, by either end.
	EventDisconnected EventType = iota
	// EventTerminateSent is a failure that this end detected, and told the peer of.
	EventTerminateSent
	// EventTerminateReceived is a failure that the peer detected.
	EventTerminateReceived
	// EventConnectionLost is an end without a Terminate: a reset by either end, or a timeout.
	EventConnectionLost
	// EventLastReceive tells that a QP has stopped, and takes no more receives from its SRQ.
	EventLastReceive
	// EventSRQLimit tells that an SRQ has fallen below the limit of [SRQ.SetLimit].
	EventSRQLimit
	// EventCQOverflow tells that a CQ holds more completions than it was made for.
	EventCQOverflow

	eventTypes
)

// String gives the type in words.
func (t EventType) String() string {
	return nameOf([]string{
		"disconnected", "Terminate sent", "Terminate received", "connection lost",
		"last receive taken", "SRQ limit reached", "CQ overflow",
	}, t, "event")
}

// Event is something that happened to an object apart from any work request.
type Event struct {
	Type EventType
	// One of these is the object.
	QP  *QP
	SRQ *SRQ
	CQ  *CQ
	// Err is what ended the QP's connection.
	Err error
	// Terminate is the message that was sent or received, with the headers that it echoes.
	Terminate *rdmap.Terminate
}

// NextEvent waits for the oldest event of the device's objects. Events need not be read: an
// object has only its latest of each type waiting, and those go when it is closed.
func (d *Device) NextEvent(ctx context.Context) (Event, error) {
	for {
		event, changed, err := d.events.take()
		if changed == nil {
			return event, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return Event{}, ctx.Err()
		}
	}
}

// announceStop raises the events of a QP whose requests have just been flushed.
func (qp *QP) announceStop() {
	if qp.closed {
		return
	}
	events := &qp.pd.device.events
	event := Event{Type: EventConnectionLost, QP: qp, Err: qp.stream.Err()}
	switch {
	case qp.stream.PeerTerminate() != nil:
		event.Type, event.Terminate = EventTerminateReceived, qp.stream.PeerTerminate()
	case qp.stream.OwnTerminate() != nil:
		event.Type, event.Terminate = EventTerminateSent, qp.stream.OwnTerminate()
	case errors.Is(event.Err, ErrDisconnected):
		event.Type = EventDisconnected
	}
	if qp.lower != nil {
		events.add(event)
	}
	if qp.config.SRQ != nil {
		events.add(Event{Type: EventLastReceive, QP: qp, Err: event.Err})
	}
}

// eventQueue holds the events that have not been read.
type eventQueue struct {
	mu      sync.Mutex
	order   list.List
	places  map[Event]*list.Element // by type and object
	changed chan struct{}           // nil unless someone waits
	closed  bool
}

func (e Event) key() Event { return Event{Type: e.Type, QP: e.QP, SRQ: e.SRQ, CQ: e.CQ} }

func (q *eventQueue) add(event Event) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.places == nil {
		q.places = map[Event]*list.Element{}
	}
	q.remove(event)
	q.places[event.key()] = q.order.PushBack(event)
	q.wake()
}

// take gives an event or an error, or else a channel to wait on.
func (q *eventQueue) take() (Event, <-chan struct{}, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.order.Len() > 0:
		event := q.order.Front().Value.(Event)
		q.remove(event)
		return event, nil, nil
	case q.closed:
		return Event{}, nil, fmt.Errorf("the device is %w", ErrClosed)
	case q.changed == nil:
		q.changed = make(chan struct{})
	}
	return Event{}, q.changed, nil
}

// drop removes all events of the object that subject names.
func (q *eventQueue) drop(subject Event) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for subject.Type = range eventTypes {
		q.remove(subject)
	}
}

func (q *eventQueue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.wake()
}

func (q *eventQueue) remove(event Event) {
	if place := q.places[event.key()]; place != nil {
		q.order.Remove(place)
		delete(q.places, event.key())
	}
}

func (q *eventQueue) wake() {
	if q.changed != nil {
		close(q.changed)
		q.changed = nil
	}
}
