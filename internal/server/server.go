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

	"github.com/iwarp/iwarp/internal/bench"
	"github.com/iwarp/iwarp/internal/text"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// DefaultMaxConnections is enough for the largest benchmark, and as much again.
const DefaultMaxConnections = 2 * bench.MaxQPs

// Config configures a server. The zero value logs nothing.
type Config struct {
	// Logger gets one line for each connection, when it ends.
	Logger *slog.Logger
	// MaxConnections is how many are served at once, [DefaultMaxConnections] if 0. Further
	// ones are rejected.
	MaxConnections int
	// Observer may be nil.
	Observer Observer
}

type server struct {
	device   *verbs.Device
	logger   *slog.Logger
	observer Observer
	services []service
	seats    chan struct{}
	running  sync.WaitGroup
}

// Serve answers the clients of the listeners until ctx ends. It then closes the listeners and
// the connections, and returns with nothing left on the device.
func Serve(ctx context.Context, device *verbs.Device, config Config, listeners ...*cm.Listener) {
	s := &server{
		device: device, logger: cmp.Or(config.Logger, slog.New(slog.DiscardHandler)), services: newServices(),
		seats: make(chan struct{}, cmp.Or(config.MaxConnections, DefaultMaxConnections)), observer: cmp.Or[Observer](config.Observer, nobody{}),
	}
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
	select {
	case s.seats <- struct{}{}:
		err = service.serve(ctx, s.device, c)
		<-s.seats
	default:
		err = fmt.Errorf("the server is at its limit of %s; try later, or raise its --max-connections", text.Count(cap(s.seats), "connection"))
		err = errors.Join(err, request.Reject(ctx, cm.Answer{PrivateData: []byte(err.Error())}))
	}
	c.ended(ctx, err)
}
