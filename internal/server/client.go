package server

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/iwarp/iwarp/verbs/cm"
)

// client is one connection, and the line that the log gets about it.
type client struct {
	request *cm.Request
	logger  *slog.Logger
	start   time.Time
	facts   []slog.Attr
}

func newClient(request *cm.Request, service string, logger *slog.Logger) *client {
	c := &client{request: request, logger: logger, start: time.Now()}
	c.note(slog.String("peer", request.RemoteAddr.String()), slog.String("service", service))
	if size := len(request.PrivateData); size > 0 {
		c.note(slog.Int("private_data_bytes", size))
	}
	return c
}

func (c *client) note(facts ...slog.Attr) { c.facts = append(c.facts, facts...) }

func (c *client) established(conn *cm.Conn) {
	c.note(slog.String("negotiated", conn.String()))
	c.logger.LogAttrs(context.Background(), slog.LevelDebug, "connection accepted", c.facts...)
}

// ended logs the connection. ctx is the server's.
func (c *client) ended(ctx context.Context, err error) {
	level, how := slog.LevelInfo, "closed by the client"
	switch {
	case err == nil:
	case ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))):
		how = "the server is stopping"
	default:
		level, how = slog.LevelWarn, err.Error()
	}
	c.note(slog.Duration("duration", time.Since(c.start).Round(time.Microsecond)), slog.String("end", how))
	c.logger.LogAttrs(ctx, level, "connection", c.facts...)
}
