package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/iwarp/iwarp/internal/bench"
)

func init() { register(newBenchCommand) }

// The defaults that depend on other flags. A sweep has 23 runs, so each is shorter.
const (
	benchBandwidthSize = 64 << 10
	benchLatencySize   = 64
	benchSweepDuration = 500 * time.Millisecond
)

type benchCommand struct {
	*cobra.Command
	config   bench.Config
	allSizes bool
	plot     bool
	svg      string
	json     *bool
}

func newBenchCommand() *cobra.Command {
	c := &benchCommand{Command: &cobra.Command{
		Use:   "bench [ADDR]",
		Short: "Measure bandwidth or latency, as perftest does",
		Long: `Bench measures against 'iwarpd serve', which takes the settings from it. Without ADDR,
it starts a server of its own on loopback.

Bandwidth counts payload that the peer has confirmed. Latency is half a round trip for
Sends and Writes, as in perftest, and a whole one for Read and fetch-add.`,
		Example: `  iwarpd bench --op write --size 1M
  iwarpd bench --op send --mode lat --size 64
  iwarpd bench --all-sizes --plot --svg write.svg
  iwarpd bench 192.0.2.7 --op read --all-sizes --json`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}}
	c.config = bench.Config{Op: bench.Write, Mode: bench.Bandwidth, Wait: bench.Poll, Duration: 2 * time.Second}
	addChoiceFlag(c.Command, &c.config.Op, "op", bench.Ops, "the operation")
	addChoiceFlag(c.Command, &c.config.Mode, "mode", bench.Modes, "measure bandwidth or latency")
	addChoiceFlag(c.Command, &c.config.Wait, "wait", bench.Waits, "spin on the completion queue, or sleep")
	flags := c.Flags()
	flags.VarP((*sizeValue)(&c.config.Size), "size", "s", "bytes in each message (default 64KiB for bw, 64 for lat)")
	flags.VarP((*durationValue)(&c.config.Duration), "duration", "D", "time to measure; 500ms a size with --all-sizes")
	flags.IntVarP(&c.config.QPs, "qps", "q", 1, "number of connections")
	flags.IntVar(&c.config.Depth, "depth", 0, "requests that each connection keeps posted (default 128, fewer if they are large)")
	flags.BoolVarP(&c.allSizes, "all-sizes", "a", false, "measure each power of two from 2 bytes to 8MiB")
	flags.BoolVar(&c.plot, "plot", false, "draw the results of --all-sizes in the terminal")
	flags.StringVar(&c.svg, "svg", "", "draw the results of --all-sizes in `FILE`")
	flags.BoolVar(&c.config.Verify, "verify", false, "check every byte, which slows the run")
	c.json = addJSONFlag(c.Command)
	connect := addConnectFlags(c.Command)
	c.RunE = func(cmd *cobra.Command, args []string) error {
		return connect.with(cmd, func(ctx context.Context, r *rnic) error { return c.run(ctx, r, args) })
	}
	return c.Command
}

// plan lists the runs, and checks them all before the first starts.
func (c *benchCommand) plan() ([]bench.Config, error) {
	config, given := c.config, c.Flags().Changed
	sizes := []int{config.Size}
	switch {
	case config.QPs == 0:
		return nil, errors.New("--qps must be at least 1")
	case !c.allSizes && (c.plot || c.svg != ""):
		return nil, errors.New("--plot and --svg draw one point for each size, so they need --all-sizes")
	case c.allSizes && given("size"):
		return nil, errors.New("--size and --all-sizes contradict each other; give one")
	case c.allSizes && config.Op == bench.FetchAdd:
		return nil, errors.New("--all-sizes does not go with fetch-add, which always moves 8 bytes")
	case c.allSizes:
		sizes = bench.AllSizes()
		if !given("duration") {
			config.Duration = benchSweepDuration
		}
	case given("size"):
	case config.Op == bench.FetchAdd:
		sizes[0] = bench.AtomicSize
	case config.Mode == bench.Latency:
		sizes[0] = benchLatencySize
	default:
		sizes[0] = benchBandwidthSize
	}
	var runs []bench.Config
	for _, config.Size = range sizes {
		run, err := config.Resolved()
		if err != nil {
			return nil, err
		}
		runs = append(runs, run)
	}
	return runs, nil
}

func (c *benchCommand) run(ctx context.Context, r *rnic, args []string) error {
	runs, err := c.plan()
	if err != nil {
		return err
	}
	if err := checkOutput("--svg", c.svg); err != nil {
		return err
	}
	address, stop, err := r.target(ctx, args)
	if err != nil {
		return err
	}
	defer stop()
	table := benchTable{out: c.OutOrStdout(), target: describeTarget(address, args)}
	if *c.json {
		table.out = c.ErrOrStderr() // as progress
	}
	var results []benchJSON
	for i, run := range runs {
		var result bench.Result
		hide := showProgress(c.ErrOrStderr(), runs, i)
		result, err = bench.Run(ctx, r.device, address, r.options, run)
		if hide(); err != nil {
			break
		}
		if results = append(results, newBenchJSON(address, &result)); !*c.json || c.allSizes {
			table.add(&result)
		}
	}
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted")
	} else {
		err = blame(err)
	}
	err = errors.Join(err, table.draw(c.plot, c.svg))
	switch {
	case !*c.json || len(results) == 0:
		return err
	case c.allSizes:
		return printJSON(c.Command, benchSweepJSON{results[len(results)-1], results}, err)
	}
	return printJSON(c.Command, results[0], err)
}
