package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs/cm"
)

// client is one connection, and the line that the log gets about it.
type client struct {
	server   *server
	request  *cm.Request
	service  string
	accepted bool
	unwatch  func()
	start    time.Time
	facts    []slog.Attr
}

func (s *server) newClient(request *cm.Request, service string) *client {
	c := &client{server: s, request: request, service: service, start: time.Now(), unwatch: func() {}}
	s.observer.Requested(service)
	c.note(slog.String("peer", request.RemoteAddr.String()), slog.String("service", service))
	if size := len(request.PrivateData); size > 0 {
		c.note(slog.Int("private_data_bytes", size))
	}
	return c
}

func (c *client) note(facts ...slog.Attr) { c.facts = append(c.facts, facts...) }

func (c *client) established(conn *cm.Conn) {
	c.note(slog.String("negotiated", conn.String()))
	c.accepted, c.unwatch = true, c.server.seats.watch(conn.QP)
	c.server.observer.Established(conn)
	c.server.logger.LogAttrs(context.Background(), slog.LevelDebug, "connection accepted", c.facts...)
}

// ended logs the connection. ctx is the server's.
func (c *client) ended(ctx context.Context, err error) {
	end := End{Service: c.service, Outcome: Failed, Duration: time.Since(c.start).Round(time.Microsecond)}
	level, how := slog.LevelWarn, fmt.Sprint(err)
	switch broken, ok := errors.AsType[*rule.Error](err); {
	case err == nil:
		end.Outcome, level, how = Closed, slog.LevelInfo, "closed by the client"
	case ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))):
		end.Outcome, level, how = Stopped, slog.LevelInfo, "the server is stopping"
	case ok && (broken.Remote() || broken.Rule.Terminates):
		end.Outcome, end.Terminate = Terminated, broken
	case !c.accepted:
		end.Outcome = Refused
	}
	c.note(slog.Duration("duration", end.Duration), slog.String("outcome", string(end.Outcome)), slog.String("end", how))
	c.server.logger.LogAttrs(ctx, level, "connection", c.facts...)
	c.server.observer.Ended(end)
}
