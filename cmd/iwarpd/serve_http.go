package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"
)

const (
	defaultHTTPPort = "9174"
	httpTimeout     = 30 * time.Second
)

// monitor is the HTTP server of --http.
type monitor struct {
	*http.Server
	listener net.Listener
	url      string
}

// listenHTTP takes the address as it was typed.
func listenHTTP(ctx context.Context, typed string, handler http.Handler, logger *slog.Logger) (*monitor, error) {
	scheme, rest := cutScheme(strings.TrimSpace(typed))
	rest = strings.TrimSuffix(strings.TrimSuffix(rest, "/"), "/metrics")
	if scheme != "" && scheme != "http://" || rest == "" || strings.HasPrefix(rest, "-") {
		return nil, fmt.Errorf("--http is %q, but takes an address for plain HTTP, as in --http :%s", typed, defaultHTTPPort)
	}
	address, err := completeHostPort(rest, defaultHTTPPort)
	if err != nil {
		return nil, fmt.Errorf("--http %q: %w", typed, err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, explainListen(err, "--http")
	}
	address, _ = dialable(address, listener.Addr())
	return &monitor{listener: listener, url: "http://" + address, Server: &http.Server{
		Handler: handler, ReadTimeout: httpTimeout, WriteTimeout: httpTimeout,
		ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}}, nil
}

// serve answers until ctx ends, so that a server that is stopping is not healthy.
func (m *monitor) serve(ctx context.Context) {
	context.AfterFunc(ctx, func() { _ = m.Close() })
	if err := m.Serve(m.listener); !errors.Is(err, http.ErrServerClosed) {
		m.ErrorLog.Print(err)
	}
}
