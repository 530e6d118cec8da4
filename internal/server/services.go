package server

import (
	"context"
	"log/slog"

	"github.com/iwarp/iwarp/internal/agent"
	"github.com/iwarp/iwarp/internal/bench"
	"github.com/iwarp/iwarp/internal/rping"
	"github.com/iwarp/iwarp/verbs"
)

// service is a protocol that the server speaks.
type service struct {
	name string
	// claims recognises the service's clients by their private data.
	claims func(privateData []byte) bool
	// serve answers the request in a PD that no other client has, and returns when the
	// connection or ctx has ended. A graceful end gives nil.
	serve func(context.Context, *verbs.Device, *client) error
}

// newServices lists the services. The first that claims a client gets it.
func newServices(memory int64) []service {
	benchmarks, conformance := &bench.Server{MaxMemory: memory}, new(agent.Agent)
	return []service{
		{"bench", bench.Claims, func(ctx context.Context, device *verbs.Device, c *client) error {
			return benchmarks.Serve(ctx, device, c.request, c.established)
		}},
		{"conform", agent.Claims, func(ctx context.Context, device *verbs.Device, c *client) error {
			return conformance.Serve(ctx, device, c.request, c.established)
		}},
		{"rping", func([]byte) bool { return true }, func(ctx context.Context, device *verbs.Device, c *client) error {
			pings, err := rping.Serve(ctx, device, c.request, c.established)
			c.note(slog.Int("pings", pings))
			return err
		}},
	}
}
