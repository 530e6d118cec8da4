package fault

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// bufferSize holds any FPDU, markers included, with room to read more.
const bufferSize = 128 << 10

// Streams relays MPA between two byte streams until both directions have ended, and closes them.
// It passes on a half-close if they have CloseWrite, and a reset if they have SetLinger, as a
// net.TCPConn does. The end of ctx resets both.
func (r Relay) Streams(ctx context.Context, client, server net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &streams{Relay: &r, plan: newPlanner(&r), cancel: cancel}
	up := &direction{streams: s, from: Client, source: client, sink: server, progress: newProgress(), writing: make(turn, 1)}
	down := &direction{streams: s, from: Server, source: server, sink: client, progress: newProgress(), writing: make(turn, 1), opposite: up}
	up.opposite = down
	defer context.AfterFunc(ctx, up.reset)()
	s.running.Go(func() { up.run(ctx) })
	s.running.Go(func() { down.run(ctx) })
	s.running.Wait()
	if timer := s.drain.Load(); timer != nil {
		timer.Stop()
	}
	for _, d := range []*direction{up, down} {
		if d.refused.Load() {
			d.opposite.reset()
		}
	}
	s.closing.Do(func() { _, _ = client.Close(), server.Close() })
}

// streams is what the two directions share.
type streams struct {
	*Relay
	plan    *planner
	cancel  context.CancelFunc
	running sync.WaitGroup
	closing sync.Once
	drain   atomic.Pointer[time.Timer]
}

// windDown resets what is left of the connection after the drainTime.
func (s *streams) windDown() {
	if timer := time.AfterFunc(drainTime, s.cancel); !s.drain.CompareAndSwap(nil, timer) {
		timer.Stop()
	}
}

// turn is a lock that may be held across a pause: unlike a mutex, it lets synctest's time go on.
type turn chan struct{}

func (t turn) take()  { t <- struct{}{} }
func (t turn) yield() { <-t }

// direction carries what one side sends.
type direction struct {
	*streams
	from         Side
	source, sink net.Conn
	opposite     *direction
	progress
	finishing sync.Once
	// refused tells that the sink has failed.
	refused atomic.Bool
	// owed is a Terminate that waits for its turn. The close that its twin draws must not pass it.
	owed atomic.Pointer[[]byte]
	framing

	// writing is held from the start of an FPDU to its end, and guards the rest.
	writing turn
	// written counts the bytes behind the start-up frame. With shut, nothing more is passed on.
	written uint64
	shut    bool
}

func (d *direction) run(ctx context.Context) {
	defer d.finish()
	d.blind = len(d.Faults) == 0
	input := make([]byte, 0, bufferSize)
	for !d.refused.Load() {
		n, err := d.source.Read(input[len(input):cap(input)])
		input = input[:len(input)+n]
		input = slices.Delete(input, 0, d.pass(ctx, input))
		if err != nil {
			d.end(input, !errors.Is(err, io.EOF))
			return
		}
	}
	// The opposite direction may yet read the sink's last words, such as a Terminate.
	d.windDown()
}

func (d *direction) finish() { d.finishing.Do(func() { close(d.done) }) }

// starve passes nothing more on, and closes the direction once its receiver has hung up.
func (d *direction) starve(ctx context.Context) {
	select {
	case <-d.opposite.stuck:
		if _, err := io.Copy(io.Discard, d.source); err != nil {
			d.reset()
		}
		d.finish()
		d.opposite.ending(ctx)
	default:
	}
	d.closeWrite()
}

// end passes on the start of an FPDU that never ended, and then the close or the reset.
func (d *direction) end(rest []byte, reset bool) {
	d.writing.take()
	defer d.writing.yield()
	d.sendOwed()
	// A system reports a reset once, and the opposite direction's write may have had it.
	if d.write(rest); reset || d.opposite.refused.Load() {
		d.reset()
	} else {
		d.closeWrite()
	}
}

func (d *direction) write(b []byte) {
	if d.shut || len(b) == 0 {
		return
	}
	if d.Bytes != nil {
		d.Bytes(d.from, b)
	}
	d.written += uint64(len(b))
	if _, err := d.sink.Write(b); err != nil {
		d.shut = true
		d.refused.Store(true)
	}
}

func (d *direction) closeWrite() {
	if d.shut {
		return
	}
	d.shut = true
	d.ended(d.from, false)
	if sink, ok := d.sink.(interface{ CloseWrite() error }); ok {
		_ = sink.CloseWrite() // the opposite direction's read reports a broken sink
	} else {
		_ = d.sink.Close()
	}
}

// reset resets both connections, as if this direction's sender had.
func (d *direction) reset() {
	d.closing.Do(func() {
		d.ended(d.from, true)
		for _, conn := range []net.Conn{d.sink, d.source} {
			if tcp, ok := conn.(interface{ SetLinger(int) error }); ok {
				_ = tcp.SetLinger(0) // fails only if it is gone already
			}
			_ = conn.Close()
		}
		d.cancel()
	})
}
