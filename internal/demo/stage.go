package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/iwarp/iwarp/internal/endpoint"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

const regionSize = 4096

// stage is what the scenes act on, and the record of the current one.
type stage struct {
	client, server actor
	options        cm.Options
	// remote is the server's region, as the client learns it from the private data.
	remote verbs.RemoteBuffer
	events []Event
}

// actor is one end: its application, and what an onlooker knows of the bytes that it sends.
type actor struct {
	*endpoint.Endpoint
	side   Side
	region *verbs.MR
	socket *tap

	sent    *tap // the peer's socket
	decoder mpa.Decoder
}

func newStage(ctx context.Context, client, server *verbs.Device, options cm.Options) (*stage, error) {
	clientConn, serverConn, err := socketPair(ctx)
	if err != nil {
		return nil, err
	}
	clientTap, serverTap := newTap(clientConn), newTap(serverConn)
	s := &stage{
		client:  actor{side: Client, socket: clientTap, sent: serverTap},
		server:  actor{side: Server, socket: serverTap, sent: clientTap},
		options: options,
	}
	err = errors.Join(
		s.client.open(client, client.ReadSinkAccess()),
		s.server.open(server, verbs.AccessLocalWrite|verbs.AccessRemoteWrite|verbs.AccessRemoteRead))
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func (a *actor) open(device *verbs.Device, access verbs.Access) (err error) {
	if a.Endpoint, err = endpoint.New(device, 1); err == nil {
		a.region, err = a.Register(regionSize, access)
	}
	return err
}

func (s *stage) close() (err error) {
	for _, a := range []*actor{&s.client, &s.server} {
		if a.Endpoint != nil {
			err = errors.Join(err, a.Close())
		}
		_ = a.socket.Close() // the QP has done so, if it got the socket
	}
	return err
}

// note records what an application does or sees.
func (s *stage) note(a *actor, format string, args ...any) {
	s.events = append(s.events, Event{Side: a.side, Note: fmt.Sprintf(format, args...)})
}

// watchFrame records the start-up frame that an end has sent.
func (s *stage) watchFrame(ctx context.Context, from *actor, kind mpa.Kind) (frame mpa.Frame, err error) {
	wire, err := from.sent.take(ctx, func(b []byte) (size int, err error) {
		if frame, size, err = mpa.ParseFrame(b, kind); size > len(b) {
			size = 0
		}
		return size, err
	})
	if err == nil {
		s.events = append(s.events, Event{Side: from.side, Packet: describeFrame(wire, &frame)})
	}
	return frame, err
}

// watch records the next message that an end sends. If that has several segments, each gets
// a summary.
func (s *stage) watch(ctx context.Context, from *actor) error {
	for count := 1; ; count++ {
		f := fpdu{Format: from.decoder.Format, offset: from.decoder.Offset}
		var err error
		f.wire, err = from.sent.take(ctx, func(b []byte) (size int, err error) {
			f.segment, size, err = from.decoder.Next(b)
			return size, err
		})
		if err != nil {
			return err
		}
		packet, err := f.describe()
		if err != nil {
			return err
		}
		if count > 1 || !f.header.Last {
			packet.Summary = f.summary(count)
		}
		if s.events = append(s.events, Event{Side: from.side, Packet: packet}); f.header.Last {
			return nil
		}
	}
}

// watchEnd waits for the end of what an actor sends, and makes sure that no byte went unshown.
func (s *stage) watchEnd(ctx context.Context, from *actor) error {
	_, err := from.sent.take(ctx, func(b []byte) (int, error) {
		if len(b) > 0 {
			return 0, fmt.Errorf("the %s sent bytes that no scene expected: % x", from.side, b)
		}
		return 0, nil
	})
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// awaitWrite does what the target of a Write has to: it watches the last byte.
func (a *actor) awaitWrite(ctx context.Context, offset int, data []byte) error {
	for a.region.LoadByte(offset+len(data)-1) != data[len(data)-1] {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-a.QP.Done():
			return a.QP.Err()
		case <-time.After(100 * time.Microsecond):
		}
	}
	return same(a.region.Bytes()[offset:offset+len(data)], data)
}

func same(got, want []byte) error {
	if string(got) != string(want) {
		return fmt.Errorf("%q arrived in place of %q", got, want)
	}
	return nil
}
