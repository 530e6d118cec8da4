// Package follow turns packets, or the live bytes of a connection, into iWARP: connections,
// their start-up frames, DDP segments and whole RDMAP messages.
//
// It streams. A [Follower] calls its observers as soon as something is complete, and keeps
// nothing that it has passed on:
//
//	var messages []*follow.Message
//	f := follow.New(follow.Options{Keep: true}, follow.Observer{
//		Message: func(m *follow.Message) { messages = append(messages, m) },
//	})
//	err := f.Read(file)
//
// Within a TCP connection, events come in an order that could have happened, whatever the order
// in the file: nothing comes before what its sender had acknowledged. What a capture lacks is
// told in a [Notice]. Judging is left to package judge, which is one more observer.
package follow

import (
	"container/list"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"time"

	"github.com/iwarp/iwarp/internal/capture"
)

const (
	// MaxConnections limits the iWARP connections of one capture.
	MaxConnections = 100_000
	// MaxFlows limits the TCP connections and SCTP associations followed at once. Past it, the one
	// idle for longest is ended.
	MaxFlows = 1 << 16
	// MaxHeld limits the bytes that wait in all of them, with the same effect.
	MaxHeld = 256 << 20
	// MaxHeldByFlow limits what waits in one flow behind a missing packet. Past it, that is a gap.
	MaxHeldByFlow = 32 << 20
	// MaxKept limits what [Options.Keep] holds of one message.
	MaxKept = 256 << 20

	// A packet that the peer has acknowledged, but the capture lacks, is awaited this long in
	// case the capture is merely out of order.
	patiencePackets = 256
	patienceTime    = 2 * time.Second

	// packetCost stands for the bookkeeping of one packet that waits.
	packetCost = 256
)

// ErrNoIWARP is in the chain of the error for a capture without one iWARP connection.
var ErrNoIWARP = errors.New("the capture holds no iWARP")

// Observer takes what a [Follower] finds. Any function may be nil. A [Connection] and a
// [Startup] may be kept; the rest is borrowed for the call unless [Options.Keep] is set.
type Observer struct {
	// Open comes first for each connection, and Close last.
	Open, Close func(*Connection)
	Startup     func(*Startup)
	// Segment comes for each segment, and then Message if that was its last.
	Segment func(*Segment)
	// Message also comes, with Unfinished set, for a message whose end is never seen.
	Message func(*Message)
	Notice  func(Notice)
}

// Options tunes a [Follower].
type Options struct {
	// Keep fills in [Message.Segments], and lets observers keep segments and messages.
	Keep bool
	// ReadAhead lets [Follower.Read] take its input on another goroutine, and ahead of what the
	// observers hear. That is faster, but keeps no pace with a pipe.
	ReadAhead bool
}

// flow is a TCP connection or an SCTP association, whether or not it carries iWARP.
type flow interface {
	// finish passes on all that waits, and closes the flow's connections.
	finish()
}

// flowKey has the lower address first, so that both directions share it.
type flowKey struct {
	transport capture.Transport
	ends      [2]netip.AddrPort
}

type entry struct {
	key  flowKey
	flow flow
}

// Follower follows all connections of one capture. It is not safe for concurrent use.
type Follower struct {
	options   Options
	observers []Observer

	flows map[flowKey]*list.Element
	// recency has the entries, the most recently used in front.
	recency list.List
	tags    map[tagKey]taggedHalf
	resets  []reset
	held    int

	frame                 int
	time, start           time.Time
	connections, messages int
}

// New makes a follower that calls the observers in the order given.
func New(options Options, observers ...Observer) *Follower {
	return &Follower{options: options, observers: observers, flows: map[flowKey]*list.Element{}, tags: map[tagKey]taggedHalf{}}
}

// Read follows a whole capture file. After a [capture.CutError] the observers have had all that
// came before the cut. [ErrNoIWARP] takes precedence over that.
func (f *Follower) Read(input io.Reader) error {
	reader, err := capture.NewReader(input)
	if err != nil {
		return err
	}
	err = f.take(reader)
	f.Finish()
	switch {
	case errors.Is(err, capture.ErrLimit):
		return err
	case f.connections == 0:
		return noIWARP(reader.Census(), err)
	case errors.Is(err, io.EOF):
		return nil
	}
	return err
}

func (f *Follower) take(reader *capture.Reader) error {
	for p, err := range reader.All(f.options.ReadAhead) {
		if err != nil {
			return err
		}
		if f.Packet(p); f.connections > MaxConnections {
			return fmt.Errorf("%w of %d connections; split the file with editcap", capture.ErrLimit, MaxConnections)
		}
	}
	return nil
}

// Packet takes the next packet, and keeps nothing of it.
func (f *Follower) Packet(p *capture.Packet) {
	f.tick(p.Frame, p.Time)
	key, from := flowKey{p.Transport, [2]netip.AddrPort{p.Source, p.Destination}}, 0
	if p.Source.Compare(p.Destination) > 0 {
		key.ends, from = [2]netip.AddrPort{p.Destination, p.Source}, 1
	}
	if p.Transport == capture.TCP {
		f.tcpPacket(key, from, p)
	} else {
		f.sctpPacket(key, from, p)
	}
	f.settleResets()
	for len(f.flows) > MaxFlows || f.held > MaxHeld && len(f.flows) > 0 {
		f.forget(f.recency.Back())
	}
}

func (f *Follower) tick(frame int, at time.Time) {
	if f.frame == 0 {
		f.start = at
	}
	f.frame, f.time = frame, at
}

// Start is the time of the first packet.
func (f *Follower) Start() time.Time { return f.start }

// Finish ends the capture: it passes on all that waits, and closes every connection.
func (f *Follower) Finish() {
	for f.recency.Len() > 0 {
		f.forget(f.recency.Back())
	}
}

// lookup gives the flow of a key, or nil.
func (f *Follower) lookup(key flowKey) flow {
	element := f.recency.Front()
	if element == nil || entryOf(element).key != key {
		if element = f.flows[key]; element == nil {
			return nil
		}
		f.recency.MoveToFront(element)
	}
	return entryOf(element).flow
}

// install makes a flow the one of its key, and ends any that had it before.
func (f *Follower) install(key flowKey, next flow) {
	if element := f.flows[key]; element != nil {
		f.forget(element)
	}
	f.flows[key] = f.recency.PushFront(&entry{key, next})
}

func (f *Follower) forget(element *list.Element) {
	e := entryOf(element)
	f.recency.Remove(element)
	delete(f.flows, e.key)
	e.flow.finish()
}

func entryOf(element *list.Element) *entry {
	e, _ := element.Value.(*entry)
	return e
}

// tell calls one of each observer's functions.
func tell[T any](f *Follower, pick func(*Observer) func(T), event T) {
	for i := range f.observers {
		if observe := pick(&f.observers[i]); observe != nil {
			observe(event)
		}
	}
}
