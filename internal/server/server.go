// Package server is the daemon behind `iwarpd serve`. It hands each client to the service that
// its private data asks for.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/iwarp/iwarp/internal/bench"
	"github.com/iwarp/iwarp/internal/text"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// DefaultMaxConnections is enough for the largest benchmark, and as much again.
const DefaultMaxConnections = 2 * bench.MaxQPs

// DefaultIdleTimeout is the default of [Config].IdleTimeout.
const DefaultIdleTimeout = time.Minute

// Config configures a server. The zero value logs nothing.
type Config struct {
	// Logger gets one line for each connection, when it ends.
	Logger *slog.Logger
	// MaxConnections is how many are served at once, [DefaultMaxConnections] if 0. Further
	// ones are rejected.
	MaxConnections int
	// IdleTimeout ends a connection on which no whole segment has passed for that long,
	// [DefaultIdleTimeout] if 0. After a sixth of it, a new client that finds no seat ends it too.
	IdleTimeout time.Duration
	// MaxMemory is the bytes that all benchmarks share, [bench.DefaultServerMemory] if 0.
	MaxMemory int64
	// Observer may be nil.
	Observer Observer
}

type server struct {
	device   *verbs.Device
	logger   *slog.Logger
	observer Observer
	services []service
	seats    *seats
	running  sync.WaitGroup
}

// Serve answers the clients of the listeners until ctx ends. It then closes the listeners and
// the connections, and returns with nothing left on the device.
func Serve(ctx context.Context, device *verbs.Device, config Config, listeners ...*cm.Listener) {
	s := &server{
		device: device, logger: cmp.Or(config.Logger, slog.New(slog.DiscardHandler)), observer: cmp.Or[Observer](config.Observer, nobody{}),
		services: newServices(config.MaxMemory),
		seats:    newSeats(cmp.Or(config.MaxConnections, DefaultMaxConnections), cmp.Or(config.IdleTimeout, DefaultIdleTimeout)),
	}
	s.running.Go(func() { s.seats.patrol(ctx) })
	for _, listener := range listeners {
		s.running.Go(func() { s.acceptLoop(ctx, listener) })
	}
	s.running.Wait()
}

func (s *server) acceptLoop(ctx context.Context, listener *cm.Listener) {
	defer listener.Close()
	for {
		request, err := listener.Next(ctx)
		if err != nil {
			return // ctx has ended
		}
		s.running.Go(func() { s.answer(ctx, request) })
	}
}

func (s *server) answer(ctx context.Context, request *cm.Request) {
	defer request.Close()
	service := s.services[slices.IndexFunc(s.services, func(s service) bool { return s.claims(request.PrivateData) })]
	c := s.newClient(request, service.name)
	var err error
	if s.seats.take(ctx) {
		err = service.serve(ctx, s.device, c)
		c.unwatch()
		s.seats.leave()
	} else {
		err = fmt.Errorf("the server is at its limit of %s; try later, or raise its --max-connections", text.Count(cap(s.seats.taken), "connection"))
		err = errors.Join(err, request.Reject(ctx, cm.Reason(err)))
	}
	c.ended(ctx, err)
}
