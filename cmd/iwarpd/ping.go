package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/iwarp/iwarp/internal/rping"
	"github.com/iwarp/iwarp/internal/text"
	"github.com/iwarp/iwarp/verbs/cm"
)

func init() { register(newPingCommand) }

type pingCommand struct {
	*cobra.Command
	count, size       int
	interval, timeout time.Duration
	quiet, verbose    bool
	json              *bool

	verified           int
	least, most, total time.Duration
}

type pingJSON struct {
	Address    string          `json:"address"`
	Connection *connectionJSON `json:"connection,omitempty"`
	Size       int             `json:"size"`
	Verified   int             `json:"verified"`
	Min        float64         `json:"time_min_us"`
	Mean       float64         `json:"time_mean_us"`
	Max        float64         `json:"time_max_us"`
}

func newPingCommand() *cobra.Command {
	c := &pingCommand{size: rping.DefaultSize, timeout: cm.DefaultTimeout, Command: &cobra.Command{
		Use:   "ping [ADDR]",
		Short: "Check a connection with rping's protocol, verifying the data",
		Long: `Ping is a client for 'iwarpd serve' and for rdma-core's 'rping -s'. In each ping the
server fetches a text with an RDMA Read and puts it back with an RDMA Write; every byte
is then compared. Without ADDR, ping starts a server of its own on loopback.`,
		Example: `  iwarpd ping
  iwarpd ping 192.0.2.7 --count 100 --size 4k       # there: rping -s -S 4096
  iwarpd ping [::1]:9000 --count 0 --interval 1s    # until interrupted`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}}
	flags := c.Flags()
	flags.IntVarP(&c.count, "count", "c", 5, "number of pings; 0 goes on until interrupted")
	flags.VarP((*sizeValue)(&c.size), "size", "s", "bytes in each text, up to 64KiB")
	flags.VarP((*durationValue)(&c.interval), "interval", "i", "pause between pings")
	flags.Var((*durationValue)(&c.timeout), "timeout", "how long to wait for each answer")
	flags.BoolVarP(&c.quiet, "quiet", "q", false, "print no line for each ping")
	flags.BoolVarP(&c.verbose, "verbose", "v", false, "print each text")
	c.json = addJSONFlag(c.Command)
	connect := addConnectFlags(c.Command)
	c.RunE = func(cmd *cobra.Command, args []string) error {
		return connect.with(cmd, func(ctx context.Context, r *rnic) error { return c.run(ctx, r, args) })
	}
	return c.Command
}

func (c *pingCommand) check() error {
	switch {
	case c.count < 0:
		return fmt.Errorf("--count is %d, but cannot be negative; 0 goes on until interrupted", c.count)
	case c.size < 1 || c.size > rping.MaxSize:
		return fmt.Errorf("--size is %d, but must be from 1 to %d; 'iwarpd bench --verify' checks larger messages", c.size, rping.MaxSize)
	case c.timeout == 0:
		return errors.New("--timeout must be more than 0")
	}
	return nil
}

func (c *pingCommand) run(ctx context.Context, r *rnic, args []string) error {
	if err := c.check(); err != nil {
		return err
	}
	address, stop, err := r.target(ctx, args)
	if err != nil {
		return err
	}
	defer stop()
	r.options.ConnectTimeout, r.options.ReplyTimeout = c.timeout, c.timeout
	client, err := rping.Dial(ctx, r.device, address, r.options, c.size)
	if isA[*cm.TimeoutError](err) {
		return withHint(blame(err), "check the address and any firewall, or wait longer with --timeout")
	} else if err != nil {
		return blame(err)
	}
	defer client.Close()

	out := c.OutOrStdout()
	if *c.json {
		out = io.Discard
	}
	fmt.Fprintf(out, "Connected to %s: %v\n", describeTarget(address, args), client.Conn)
	err = c.exchange(ctx, client, out)
	summary := pingJSON{
		Address: address, Connection: newConnectionJSON(client.Conn), Size: c.size, Verified: c.verified,
		Min: microseconds(c.least), Mean: microseconds(c.total / time.Duration(max(c.verified, 1))), Max: microseconds(c.most),
	}
	if *c.json {
		return printJSON(c.Command, summary, err)
	}
	if c.verified > 0 {
		fmt.Fprintf(out, "%s of %s verified; min/mean/max %.1f/%.1f/%.1f us\n",
			text.Count(c.verified, "ping"), text.Count(c.size, "byte"), summary.Min, summary.Mean, summary.Max)
	}
	return err
}

// exchange pings until the count is reached or a signal comes, and disconnects.
func (c *pingCommand) exchange(ctx context.Context, client *rping.Client, out io.Writer) error {
	// A ping under way gets a moment to finish, so that the server sees a clean end.
	patient, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, giveUp) })()
	for ctx.Err() == nil && (c.count == 0 || c.verified < c.count) {
		if c.verified > 0 && c.interval > 0 {
			select {
			case <-time.After(c.interval):
			case <-ctx.Done():
				continue
			}
		}
		if err := c.ping(patient, client, out); err != nil && patient.Err() == nil {
			return c.explain(err)
		}
	}
	switch {
	case ctx.Err() == nil:
		ctx, cancel := context.WithTimeout(ctx, c.timeout)
		defer cancel()
		return blame(client.Disconnect(ctx))
	case c.verified < c.count:
		return fmt.Errorf("interrupted after %d of %s", c.verified, text.Count(c.count, "ping"))
	}
	return nil
}

func (c *pingCommand) ping(ctx context.Context, client *rping.Client, out io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	took, err := client.Ping(ctx)
	if err != nil {
		return err
	}
	c.least, c.most, c.total = min(cmp.Or(c.least, took), took), max(c.most, took), c.total+took
	if !c.quiet {
		fmt.Fprintf(out, "ping %d: %s read and written back in %.1f us\n", c.verified, text.Count(c.size, "byte"), microseconds(took))
	}
	if c.verbose {
		fmt.Fprintf(out, "  %s\n", text.Safe(client.Echo()))
	}
	c.verified++
	return nil
}

func (c *pingCommand) explain(err error) error {
	mismatch := errors.Is(err, rping.ErrMismatch)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("no answer within the --timeout of %v", c.timeout)
	}
	err = atFault(fmt.Errorf("ping %d: %w", c.verified, err))
	switch {
	case c.verified > 0 || mismatch:
		return err
	case c.size > rping.DefaultSize:
		return withHint(err, "the server must be 'iwarpd serve' or 'rping -s'; rping needs -S %d for this size", c.size)
	}
	return withHint(err, "the server must be 'iwarpd serve' or 'rping -s'")
}

func microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
