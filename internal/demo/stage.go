package demo

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/iwarp/iwarp/internal/endpoint"
	"github.com/iwarp/iwarp/internal/record"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

const (
	regionSize   = 4096
	serverAccess = verbs.AccessLocalWrite | verbs.AccessRemoteWrite | verbs.AccessRemoteRead
	// glance is the pause between two looks at memory.
	glance = 100 * time.Microsecond
)

// stage is what the steps act on, and the record of the current one.
type stage struct {
	client, server actor
	options        cm.Options
	recorder       *record.Recorder
	// remote is the server's region, as the client learns it from the private data.
	remote verbs.RemoteBuffer
	// detour is the network of a scene on SCTP, or nil.
	detour *detour
	events []Event
}

// actor is one end's application.
type actor struct {
	*endpoint.Endpoint
	side   Side
	region *verbs.MR
}

func (s *stage) open(client, server *verbs.Device) error {
	return errors.Join(
		s.client.open(client, client.ReadSinkAccess()),
		s.server.open(server, serverAccess))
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
	}
	if s.detour != nil {
		s.detour.close()
	}
	return errors.Join(err, s.recorder.Close())
}

// note records what an application does or sees.
func (s *stage) note(a *actor, format string, args ...any) {
	s.events = append(s.events, Event{Side: a.side, Note: fmt.Sprintf(format, args...)})
}

// show leaves room for the next start-up frame or message of each of the actors.
func (s *stage) show(senders ...*actor) {
	for _, a := range senders {
		s.events = append(s.events, Event{Side: a.side})
	}
}

// await watches memory, which is all that the target of a Write can do.
func (a *actor) await(ctx context.Context, arrived func() bool) error {
	for !arrived() {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-a.QP.Done():
			return a.QP.Err()
		case <-time.After(glance):
		}
	}
	return nil
}

// awaitWrite relies on the last byte landing last.
func (a *actor) awaitWrite(ctx context.Context, offset int, data []byte) error {
	last := len(data) - 1
	if err := a.await(ctx, func() bool { return a.region.LoadByte(offset+last) == data[last] }); err != nil {
		return err
	}
	return same(a.region.Bytes()[offset:offset+len(data)], data)
}

func same(got, want []byte) error {
	if string(got) != string(want) {
		return fmt.Errorf("%q arrived in place of %q", got, want)
	}
	return nil
}
