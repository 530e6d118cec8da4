package sctpadapt

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/iwarp/iwarp/rule"
)

// wire is an association whose arrivals and acknowledgements a test dictates.
type wire struct {
	handle func(Chunk)
	acks   chan struct{} // each ends one Confirm
	ended  chan struct{}
	end    sync.Once

	delay   time.Duration // of each Send
	refusal error

	mu   sync.Mutex
	sent []Chunk
}

func (*wire) Info() Info {
	return Info{RemoteAddr: Addr{}, InStreams: 3, OutStreams: 3, Indication: Indication, HasIndication: true}
}
func (*wire) MaxChunk() int              { return 100 }
func (w *wire) Shutdown(context.Context) { w.Abort("") }
func (w *wire) Abort(string)             { w.end.Do(func() { close(w.ended) }) }

func (w *wire) Send(chunk Chunk) error {
	if w.delay > 0 {
		<-time.After(w.delay)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	chunk.Payload = slices.Clone(chunk.Payload)
	w.sent = append(w.sent, chunk)
	return w.refusal
}

func (w *wire) Confirm(ctx context.Context) error {
	select {
	case <-w.acks:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *wire) Receive(handle func(Chunk)) error {
	w.handle = handle
	<-w.ended
	return errors.New("the test has ended")
}

// acknowledge acknowledges what has been sent.
func (w *wire) acknowledge() {
	synctest.Wait()
	select {
	case w.acks <- struct{}{}:
	default:
	}
	synctest.Wait()
}

func (w *wire) arrive(stream, ssn uint16, function Function) {
	w.handle(Chunk{Stream: stream, PPID: PPIDControl, Payload: (&Control{SSN: ssn, Function: function}).Append(nil)})
}

func (w *wire) expect(t *testing.T, want ...Function) {
	t.Helper()
	synctest.Wait()
	var got []Function
	for _, chunk := range w.sent {
		control, _ := ParseControl(chunk.Payload)
		got = append(got, control.Function)
	}
	if w.sent = nil; !slices.Equal(got, want) {
		t.Fatalf("sent %v, want %v", got, want)
	}
}

func onWire(t *testing.T, test func(t *testing.T, w *wire, m *Mux, offers <-chan *Session)) {
	synctest.Test(t, func(t *testing.T) {
		w, offers := &wire{acks: make(chan struct{}), ended: make(chan struct{})}, make(chan *Session, 1)
		m, err := NewMux(w, Config{MaxPending: 2, Offer: func(s *Session) bool {
			if len(offers) > 0 {
				return false
			}
			offers <- s
			return true
		}})
		if err != nil {
			t.Fatal(err)
		}
		defer w.Abort("")
		synctest.Wait()
		test(t, w, m, offers)
	})
}

func initiate(t *testing.T, m *Mux, wantStream uint16) *Session {
	t.Helper()
	s, err := m.Initiate(Greeting{})
	if err != nil || s.Stream() != wantStream {
		t.Fatalf("got session %+v (%v), want one on stream %d", s, err, wantStream)
	}
	return s
}

func TestControlMessagesNeverOvertakeEachOther(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire, m *Mux, offers <-chan *Session) {
		initiate(t, m, 0).Close(false)
		w.expect(t, Initiate)
		w.acknowledge()
		w.expect(t, Terminate)
		w.acknowledge()

		w.arrive(1, 0, Initiate)
		s := <-offers
		if err := s.Accept(Greeting{}); err != nil {
			t.Fatal(err)
		}
		s.Close(false)
		w.expect(t, Accept)
		w.acknowledge()
		w.expect(t, Terminate)
	})
}

func TestStreamIsNotReusedWhileAChunkMayBeOutstanding(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire, m *Mux, _ <-chan *Session) {
		first := initiate(t, m, 0)
		w.arrive(0, 0, Accept)
		w.arrive(0, 1, Terminate)
		first.Close(false)
		w.expect(t, Initiate, Terminate)
		second := initiate(t, m, 1) // our Terminate is not acknowledged
		w.acknowledge()
		initiate(t, m, 0)

		w.arrive(1, 0, Accept)
		w.arrive(1, 2, Terminate)
		second.Close(false)
		w.acknowledge()
		initiate(t, m, 2) // one of the peer's segments is missing
		if _, err := m.Initiate(Greeting{}); !errors.Is(err, ErrUnavailable) {
			t.Fatalf("got %v, though no stream is free", err)
		}
		w.handle(Chunk{Stream: 1, PPID: PPIDSegment, Payload: AppendSegment(nil, 1, nil)})
		initiate(t, m, 1)
	})
}

func TestSessionsTakeTurns(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire, m *Mux, _ <-chan *Session) {
		bulk, small := initiate(t, m, 0), initiate(t, m, 1)
		w.expect(t, Initiate, Initiate)
		w.arrive(0, 0, Accept)
		w.arrive(1, 0, Accept)
		if bulk.MaxSegment() != MinSegment {
			t.Errorf("MaxSegment is %d on a narrow path, want %d", bulk.MaxSegment(), MinSegment)
		}
		w.mu.Lock() // the window is full
		for drained := true; drained; drained, _ = bulk.Flush() {
			bulk.Send(make([]byte, MinSegment), nil, false)
		}
		small.Send([]byte("small"), nil, false)
		drained, err := small.Flush()
		w.mu.Unlock()
		synctest.Wait()
		if turn := slices.IndexFunc(w.sent, func(c Chunk) bool { return c.Stream == 1 }); !drained || err != nil || turn < 0 || turn > 2 {
			t.Fatalf("the other session's segment drained: %v (%v), and left as number %d of %d", drained, err, turn, len(w.sent))
		}
	})
}

// accepted gives a session of ours on stream 0.
func accepted(t *testing.T, w *wire, m *Mux) *Session {
	s := initiate(t, m, 0)
	w.expect(t, Initiate)
	w.arrive(0, 0, Accept)
	return s
}

func TestSilenceMayAnswerOurTerminate(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire, m *Mux, _ <-chan *Session) {
		s := accepted(t, w, m)
		after := func(wait time.Duration, want error, why string) {
			t.Helper()
			time.Sleep(wait)
			if _, err := s.Receive(discard{}); !errors.Is(err, want) {
				t.Fatalf("got %v, though %s", err, why)
			}
		}
		if err := s.CloseWrite(); err != nil {
			t.Fatal(err)
		}
		after(time.Hour, nil, "our Terminate is not acknowledged")
		w.acknowledge()
		for ssn := range uint16(5) {
			w.handle(Chunk{PPID: PPIDSegment, Payload: AppendSegment(nil, ssn+1, nil)})
			after(DefaultPeerTimeout-time.Second, nil, "the peer goes on sending")
		}
		w.handle(Chunk{PPID: PPIDSegment, Payload: AppendSegment(nil, 7, nil)})
		after(time.Hour, nil, "a segment is missing")
		w.handle(Chunk{PPID: PPIDSegment, Payload: AppendSegment(nil, 6, nil)})
		after(2*DefaultPeerTimeout+time.Second, io.EOF, "the peer is silent")
	})
}

func TestSlowLinkGetsTheLastChunksOfAClosedSession(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire, m *Mux, _ <-chan *Session) {
		const count = 10
		s := accepted(t, w, m)
		w.delay = lingerTime / 2
		for range count {
			s.Send([]byte("completed"), nil, false)
		}
		if drained, err := s.Flush(); !drained {
			t.Fatalf("the segments did not drain (%v)", err)
		}
		m.Release()
		s.Close(false)
		s.Linger() // ends though no acknowledgement comes
		if len(w.sent) != count+1 {
			t.Errorf("%d chunks left, want %d and the Terminate", len(w.sent), count)
		}
	})
}

func TestInitiateThatMeetsAnAbortIsNotRefused(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire, m *Mux, _ <-chan *Session) {
		accepted(t, w, m).Close(true)
		w.arrive(1, 0, Initiate)
		if w.expect(t); m.slots[1] != nil {
			t.Error("a session began on an association that is being aborted")
		}
	})
}

func TestFailedSendEndsTheAssociation(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire, m *Mux, _ <-chan *Session) {
		w.refusal = errors.New("out of memory")
		if _, err := initiate(t, m, 0).Await(t.Context()); !errors.Is(err, rule.ConnectionLost) {
			t.Errorf("got %v", err)
		}
	})
}

type discard struct{}

func (discard) Segment(uint64, []byte) error { return nil }

// FuzzMux mixes any chunks with the application's calls. What we send must then be legal, and the
// counts must return to zero. A step is an action and a stream, and a chunk's DDP-SSN and function.
func FuzzMux(f *testing.F) {
	f.Add([]byte{0, 0, 0, 1, 3, 0, 0, 0, 1, 0, 1, 0, 0, 0, 2, 4, 5, 0, 0, 0, 7, 0, 0, 0, 0, 0, 0, 1})
	f.Add([]byte{2, 0, 0, 0, 1, 0, 1, 0, 0, 0, 0, 2, 8, 0, 0, 0, 6, 0, 0, 0, 7, 0, 0, 0, 0, 0, 2, 4, 2, 0, 0, 0})
	f.Add([]byte{2, 0, 0, 0, 5, 0, 0, 0, 0, 0, 0, 3, 0, 1, 0, 1, 4, 0, 0, 0, 0, 1, 1, 4, 1, 2, 9, 9, 0, 3, 0, 1})
	f.Fuzz(func(t *testing.T, steps []byte) {
		onWire(t, func(t *testing.T, w *wire, m *Mux, offers <-chan *Session) {
			var sessions []*Session
			for ; len(steps) >= 4; steps = steps[4:] {
				synctest.Wait()
				action, stream, ssn := steps[0]%9, uint16(steps[1]%4), uint16(steps[2])
				var s *Session
				if len(sessions) > 0 {
					s = sessions[int(steps[1])%len(sessions)]
				}
				switch {
				case action <= 1 && m.ended.happened(): // an association that has ended passes nothing up
				case action == 0:
					w.arrive(stream, ssn, Function(steps[3]%9))
				case action == 1:
					w.handle(Chunk{Stream: stream, PPID: PPIDSegment, Payload: AppendSegment(nil, ssn, steps[3:4])})
				case action == 2:
					if s, err := m.Initiate(Greeting{}); err == nil {
						sessions = append(sessions, s)
					}
				case action == 3 && len(offers) > 0:
					sessions = append(sessions, <-offers)
					_ = sessions[len(sessions)-1].Accept(Greeting{})
				case action == 4 && len(offers) > 0:
					_ = (<-offers).Reject(Greeting{})
				case action == 7:
					w.acknowledge()
				case s == nil:
				case action == 5, action == 6:
					s.Close(action == 6)
				default:
					_, _ = s.Receive(discard{})
					s.Send(steps[:4], nil, false)
					_, _ = s.Flush()
				}
			}
			w.Abort("")
			<-m.Done()
			for _, s := range sessions {
				s.Close(false)
			}
			if m.pending != 0 || m.open != 0 || m.busy != 0 {
				t.Fatalf("%d sessions stay pending, %d open and %d busy", m.pending, m.open, m.busy)
			}
			checkSent(t, w.sent)
		})
	})
}

// checkSent wants each session to open with a control message and go on without gaps to its end.
func checkSent(t *testing.T, sent []Chunk) {
	next := map[uint16]uint16{}
	for _, chunk := range sent {
		control, _ := ParseControl(chunk.Payload)
		isControl := chunk.PPID == PPIDControl
		opens := isControl && control.SSN == 0
		if !opens && (control.SSN == 0 || control.SSN != next[chunk.Stream] || isControl && control.Function != Terminate) {
			t.Fatalf("%+v is out of place in %+v", chunk, sent)
		}
		if next[chunk.Stream] = control.SSN + 1; isControl && (control.Function == Terminate || control.Function == Reject) {
			next[chunk.Stream] = 0
		}
	}
}
