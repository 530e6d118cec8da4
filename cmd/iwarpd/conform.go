package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/iwarp/iwarp/internal/agent"
	"github.com/iwarp/iwarp/internal/conform"
	"github.com/iwarp/iwarp/internal/record"
	"github.com/iwarp/iwarp/verbs/cm"
)

func init() { register(newConformCommand) }

type conformCommand struct {
	*cobra.Command
	connect                    *connectFlags
	config                     conform.Config
	names, excluded            []string
	listen, transport          string
	knownFile, junit, captures string
	initiator, list, source    bool
	quiet                      bool
	json                       *bool

	known   map[*conform.Case]string
	results []caseResult
}

func newConformCommand() *cobra.Command {
	c := &conformCommand{transport: cm.TCP, Command: &cobra.Command{
		Use:   "conform [ADDR | --listen ADDR]",
		Short: "Test a live iWARP stack against the RFCs",
		Long: `Conform sends a stack legal but unusual traffic that must work, and errors that it must
refuse, each on a connection of its own. With ADDR it tests a responder, and with --listen
an initiator. With neither, it tests iwarpd's own stack on loopback.

The stack's application is the agent, which --agent-source prints, or 'iwarpd serve'. Many
cases also run with rdma-core's rping in a loop; the rest are then skipped.

The traffic is hostile and may crash a stack: test only one that is yours to test.`,
		Example: `  iwarpd conform
  iwarpd conform 192.0.2.7                     # there: iwarp-agent -s 192.0.2.7 7174
  iwarpd conform --listen 192.0.2.1            # there: iwarp-agent -c 192.0.2.1 7174
  iwarpd conform 192.0.2.7 --case rfc5041/7.1 --known deviations.txt --junit report.xml`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}}
	c.config.Timeout, c.config.Wait = conform.DefaultTimeout, conform.DefaultWait
	flags := c.Flags()
	flags.StringVarP(&c.listen, "listen", "l", "", "test an initiator that keeps calling `ADDR`")
	flags.StringSliceVarP(&c.names, "case", "c", nil, "run only the cases of this RFC, section or `ID`; can be repeated")
	flags.StringSliceVarP(&c.excluded, "exclude", "x", nil, "leave out the cases of this RFC, section or `ID`")
	flags.BoolVar(&c.list, "list", false, "list the cases, and run none")
	flags.StringVar(&c.knownFile, "known", "", "failures of the cases in `FILE` do not count")
	flags.BoolVar(&c.config.Strict, "strict", false, "fail a case for a broken SHOULD too")
	flags.BoolVar(&c.config.Risky, "risky", false, "against Linux's siw, also run the cases that can crash or hang its kernel")
	flags.StringVar(&c.junit, "junit", "", "also write the results to `FILE`, as JUnit XML")
	flags.StringVar(&c.captures, "captures", "", "keep a capture of each failure in `DIR` (default a new temporary one)")
	flags.Var((*durationValue)(&c.config.Timeout), "timeout", "how long to wait for each answer")
	flags.Var((*durationValue)(&c.config.Wait), "wait", "how long to wait for the peer to come back, or to call")
	flags.BoolVarP(&c.quiet, "quiet", "q", false, "print no line for a case that passes or is skipped")
	flags.BoolVar(&c.source, "agent-source", false, "print the agent's C source")
	addChoiceFlag(c.Command, &c.transport, "transport", []string{cm.TCP, cm.SCTP, cm.SCTPUDP}, "without an address: test our own stack over this")
	flags.BoolVar(&c.initiator, "initiator", false, "without an address: test our own stack as the initiator")
	c.json = addJSONFlag(c.Command)
	c.connect = addConnectFlags(c.Command)
	c.RunE = func(_ *cobra.Command, args []string) error { return c.prepare(args) }
	return c.Command
}

func (c *conformCommand) check(args []string) error {
	flags := c.Flags()
	for _, flag := range []string{"transport", "initiator", "profile"} {
		if flags.Changed(flag) && (len(args) > 0 || flags.Changed("listen")) {
			return fmt.Errorf("--%s describes our own stack, so it does not go with an address", flag)
		}
	}
	switch {
	case len(args) > 0 && flags.Changed("listen"):
		return errors.New("give ADDR to test a responder, or --listen to test an initiator, but not both")
	case len(args) > 0 && conform.IsName(args[0]):
		return fmt.Errorf("%q stands where an address belongs; select cases with --case %[1]s", args[0])
	case c.connect.mapper.on && len(args) == 0:
		return errors.New("--port-mapper asks the host of ADDR, so it needs one")
	case c.config.Timeout == 0 || c.config.Wait == 0:
		return errors.New("--timeout and --wait must be more than 0")
	}
	return nil
}

// prepare finds every mistake in the flags before a case runs.
func (c *conformCommand) prepare(args []string) error {
	if c.source {
		_, err := fmt.Fprint(c.OutOrStdout(), agent.Source)
		return err
	}
	if err := c.check(args); err != nil {
		return err
	}
	cases, err := conform.Select(c.names, c.excluded)
	if err != nil {
		return err
	}
	if c.list {
		return c.printList(cases)
	}
	if c.knownFile != "" {
		if c.known, err = conform.ReadKnown(c.knownFile); err != nil {
			return err
		}
	}
	if c.captures != "" {
		if err := os.MkdirAll(c.captures, 0o700); err != nil {
			return err
		}
	}
	if err := c.writeJUnit(); err != nil { // so that no earlier run's report outlasts a failure
		return err
	}
	return c.connect.with(c.Command, func(ctx context.Context, r *rnic) error { return c.run(ctx, r, args, cases) })
}

// target also names the stack under test.
func (c *conformCommand) target(ctx context.Context, r *rnic, args []string) (*conform.Target, string, error) {
	switch {
	case len(args) > 0:
		address, err := completeAddress(args[0])
		if err != nil {
			return nil, "", err
		}
		target, err := conform.Responder(address, c.connect.mapper.port)
		return target, "the responder at " + address, err
	case c.Flags().Changed("listen"):
		address, err := completeAddress(c.listen)
		if err != nil {
			return nil, "", err
		}
		target, bound, err := conform.Initiator(ctx, address)
		if err != nil {
			return nil, "", explainListen(err, "--listen")
		}
		address, _ = dialable(address, bound)
		fmt.Fprintln(c.progress(), "listening on", address)
		return target, "the initiator", nil
	case c.initiator:
		return conform.OwnInitiator(ctx, c.transport, r.device, r.options), "our own initiator over " + c.transport, nil
	}
	target, err := conform.OwnResponder(ctx, c.transport, r.device, r.options)
	return target, "our own responder over " + c.transport, err
}

func (c *conformCommand) run(ctx context.Context, r *rnic, args []string, cases []*conform.Case) (err error) {
	c.config.NoCRC, c.config.Markers, c.config.Revision = r.options.NoCRC, r.options.Markers, r.options.Revision
	if c.config.Recorder, err = record.Open(c.connect.pcap); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.config.Recorder.Close()) }()
	target, name, err := c.target(ctx, r, args)
	if err != nil {
		return err
	}
	defer target.Close()
	cases = slices.DeleteFunc(cases, func(k *conform.Case) bool { return !k.Applies(target.SCTP, target.Initiator) })
	if len(cases) == 0 {
		return fmt.Errorf("none of the selected cases is for %s; --list shows what each needs", name)
	}
	runner, err := conform.Start(ctx, target, c.config)
	if errors.Is(err, conform.ErrUnusable) {
		return withHint(atFault(err), "the peer's application must be the agent, 'iwarpd serve' or rping")
	} else if err != nil {
		return withHint(err, "start the agent, 'iwarpd serve' or rping there, or check the address")
	}
	defer runner.Close()
	c.printHeading(name, runner.HasAgent(), len(cases))
	began := time.Now()
	err = c.runCases(ctx, runner, cases)
	return c.finish(time.Since(began), runner.HasAgent(), err)
}

func (c *conformCommand) runCases(ctx context.Context, runner *conform.Runner, cases []*conform.Case) error {
	for i, k := range cases {
		result, err := runner.Run(ctx, k)
		switch {
		case ctx.Err() != nil:
			return fmt.Errorf("interrupted after %d of %d cases", i, len(cases))
		case err != nil && runner.HasAgent():
			return withHint(atFault(fmt.Errorf("%s: %w", k.ID, err)), "the case before it may have crashed the peer; --exclude leaves a case out")
		case err != nil:
			return withHint(fmt.Errorf("%s: %w", k.ID, err), "rping exits after each connection: run it in a loop, as docs/conformance.md shows")
		}
		if err := c.record(result); err != nil {
			return err
		}
	}
	return nil
}
