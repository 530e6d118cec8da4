package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/iwarp/iwarp/internal/metrics"
	"github.com/iwarp/iwarp/internal/server"
	"github.com/iwarp/iwarp/verbs/cm"
)

func init() { register(newServeCommand) }

type serveCommand struct {
	*cobra.Command
	addresses      []string
	http           string
	maxConnections int
	maxMemory      int
	idleTimeout    time.Duration
	verbose        bool
	json           *bool
	mapper         *mapperValue
}

func newServeCommand() *cobra.Command {
	c := &serveCommand{Command: &cobra.Command{
		Use:   "serve [--listen ADDR]...",
		Short: "Answer rping, ping, bench and conform clients",
		Long: `Serve answers rdma-core's rping and iwarpd's own clients, many at once, each in a
protection domain of its own. It prints its addresses once it listens, logs one line
for each connection, and stops at SIGINT or SIGTERM.

It does not authenticate clients, so it listens on loopback unless told otherwise.`,
		Example: `  iwarpd serve
  iwarpd serve --listen 0.0.0.0                     # every interface, port 7174
  iwarpd serve --listen [::1]:9000 --listen :0      # two listeners; port 0 takes a free one
  iwarpd serve --http :9174                         # Prometheus metrics and a health check`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}}
	flags := c.Flags()
	flags.StringArrayVarP(&c.addresses, "listen", "l", []string{defaultAddress}, "listen on `ADDR`; can be repeated")
	flags.StringVar(&c.http, "http", "", "serve /metrics for Prometheus, and /healthz, on `ADDR`")
	flags.IntVar(&c.maxConnections, "max-connections", server.DefaultMaxConnections, "reject clients beyond this many at once")
	c.idleTimeout = server.DefaultIdleTimeout
	flags.Var((*durationValue)(&c.idleTimeout), "idle-timeout", "end a connection that has been idle for this long")
	flags.Var((*sizeValue)(&c.maxMemory), "max-memory", "reject benchmarks beyond this much memory in all (default 3GiB)")
	flags.BoolVarP(&c.verbose, "verbose", "v", false, "also log each connection when it starts")
	c.json = addJSONFlag(c.Command)
	connect := addConnectFlags(c.Command)
	c.mapper = &connect.mapper
	flags.Lookup(portMapperFlag).Usage = "answer iwpmd's queries, on UDP port 3935 or the one given"
	c.RunE = func(cmd *cobra.Command, _ []string) error { return connect.with(cmd, c.run) }
	return c.Command
}

func (c *serveCommand) run(ctx context.Context, r *rnic) error {
	if c.maxConnections < 1 {
		return fmt.Errorf("--max-connections is %d, but must be at least 1", c.maxConnections)
	}
	if c.idleTimeout < time.Second {
		return fmt.Errorf("--idle-timeout is %v, but must be at least 1s", c.idleTimeout)
	}
	if c.maxMemory == 0 && c.Flags().Changed("max-memory") {
		return errors.New("--max-memory is 0, but must be at least 1")
	}
	level := slog.LevelInfo
	if c.verbose {
		level = slog.LevelDebug
	}
	logger := newLogger(c.Command, level)
	r.options.Logger = logger
	config := server.Config{Logger: logger, MaxConnections: c.maxConnections, MaxMemory: int64(c.maxMemory), IdleTimeout: c.idleTimeout}
	var web *monitor
	if c.Flags().Changed("http") {
		counts := metrics.New(c.maxConnections)
		config.Observer, r.options.Dropped = counts, counts.Dropped
		var err error
		if web, err = listenHTTP(ctx, c.http, counts.Handler(), logger); err != nil {
			return err
		}
		defer web.listener.Close()
	}

	var listeners []*cm.Listener
	var open []*listening
	for _, address := range c.addresses {
		l, err := r.listen(ctx, address)
		if err != nil {
			return err
		}
		defer l.Close()
		listeners, open = append(listeners, l.Listener), append(open, l)
	}
	mappers, err := startMappers(*c.mapper, open, logger)
	if err != nil {
		return err
	}
	defer mappers.stop()
	if err := c.announce(open, mappers.addresses(), web); err != nil {
		return err
	}
	if web != nil {
		go web.serve(ctx)
	}
	server.Serve(ctx, r.device, config, listeners...)
	logger.Info("stopped", "cause", context.Cause(ctx))
	return nil
}

func (c *serveCommand) announce(listeners []*listening, mappers []string, web *monitor) error {
	document := map[string]any{}
	if web != nil {
		if document["http"] = web.url; !*c.json {
			fmt.Fprintf(c.OutOrStdout(), "metrics on %s/metrics, health on %[1]s/healthz\n", web.url)
		}
	}
	for _, address := range mappers {
		if document["port_mapper"] = mappers; !*c.json {
			fmt.Fprintln(c.OutOrStdout(), "port mapper on UDP", address)
		}
	}
	var addresses []string
	for _, l := range listeners {
		addresses = append(addresses, l.address)
		switch {
		case *c.json:
		case l.everywhere:
			fmt.Fprintln(c.OutOrStdout(), "listening on", l.address, "and on every other interface")
		default:
			fmt.Fprintln(c.OutOrStdout(), "listening on", l.address)
		}
	}
	if document["listening"] = addresses; *c.json {
		return printJSON(c.Command, document, nil)
	}
	return nil
}
