package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/iwarp/iwarp/internal/capture"
	"github.com/iwarp/iwarp/internal/dissect"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/internal/record"
	"github.com/iwarp/iwarp/internal/replay"
	"github.com/iwarp/iwarp/verbs/cm"
)

func init() { register(newReplayCommand) }

type replayCommand struct {
	*cobra.Command
	connect    *connectFlags
	options    replay.Options
	to, listen string
	connection int
	verbose    bool
	risky      bool
	json       *bool
	results    []*replay.Result
}

func newReplayCommand() *cobra.Command {
	c := &replayCommand{options: replay.Options{Timeout: cm.DefaultTimeout}, Command: &cobra.Command{
		Use:   "replay FILE [--to ADDR | --listen ADDR]",
		Short: "Play one side of a capture against a live stack",
		Long: `Replay plays one side of a captured connection, and compares the live stack's messages
with the other side's. With --to it plays the initiator, and with --listen the responder.
It learns the live STags and offsets, and adapts to what is negotiated.

With neither, it plays each side into iwarpd's own stack, with the buffers that the capture
implies, and also checks the placement and the completions.`,
		Example: `  iwarpd replay rping.pcap
  iwarpd replay rping.pcap --to 192.0.2.7          # there: rping -s
  iwarpd replay rping.pcap --listen 192.0.2.1      # there: rping -c -a 192.0.2.1 -C 3`,
		Args: cobra.ExactArgs(1),
	}}
	flags := c.Flags()
	flags.StringVar(&c.to, "to", "", "play the initiator against the responder at `ADDR`")
	flags.StringVarP(&c.listen, "listen", "l", "", "play the responder to the first initiator that calls `ADDR`")
	flags.IntVarP(&c.connection, "connection", "c", 0, "play the capture's connection with this `NUMBER`")
	flags.BoolVar(&c.options.IgnorePayload, "ignore-payload", false, "compare the sizes of payloads, but not their bytes")
	flags.Var((*durationValue)(&c.options.Timeout), "timeout", "how long to wait for each message")
	flags.BoolVarP(&c.verbose, "verbose", "v", false, "print each message that is sent or matched")
	flags.BoolVar(&c.risky, "risky", false, "with --listen, also play a Reply that is long enough to crash Linux's siw")
	c.json = addJSONFlag(c.Command)
	c.connect = addConnectFlags(c.Command)
	for _, name := range []string{"crc", "markers", "mpa-rev"} {
		flags.Lookup(name).Usage += "; as captured unless given"
	}
	flags.Lookup("crc").DefValue = "false" // so that the help names no default
	_ = flags.MarkHidden(portMapperFlag)   // it exists
	c.RunE = func(_ *cobra.Command, args []string) error { return c.run(args[0]) }
	return c.Command
}

func (c *replayCommand) live() bool { return c.Flags().Changed("to") || c.Flags().Changed("listen") }

func (c *replayCommand) configure() error {
	flags := c.Flags()
	switch {
	case flags.Changed("to") && flags.Changed("listen"):
		return errors.New("give --to to play the initiator, or --listen to play the responder, but not both")
	case flags.Changed(portMapperFlag):
		return errors.New("replay sends only to the address that it is given, so it asks no port mapper; give the real TCP port")
	case flags.Changed("profile") && c.live():
		return errors.New("--profile describes our own stack, so it does not go with an address")
	case flags.Changed("connection") && c.connection < 1:
		return fmt.Errorf("--connection is %d, but connections count from 1", c.connection)
	case c.options.Timeout == 0:
		return errors.New("--timeout must be more than 0")
	}
	if flags.Changed("crc") {
		c.options.CRC = &c.connect.crc
	}
	if flags.Changed("markers") {
		c.options.Markers = &c.connect.markers
	}
	if c.verbose && !*c.json {
		c.options.Step = c.printStep
	}
	return nil
}

func (c *replayCommand) run(name string) error {
	if err := c.configure(); err != nil {
		return err
	}
	input, _ := os.Stat(name) // nil is the same as no other file
	if recording, _ := os.Stat(cmp.Or(c.connect.pcap, os.Getenv(record.Variable))); os.SameFile(input, recording) {
		return fmt.Errorf("the recording would go to %s, which is the capture to play; give --pcap another file", name)
	}
	var scripts []*replay.Script
	err := readCapture(c.Command, name, true, func(input io.Reader) (err error) {
		if scripts, err = replay.Load(input, c.connection); scripts != nil && isA[*capture.CutError](err) {
			printError(c.Command, fmt.Errorf("warning: %w", err))
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	if c.live() && len(scripts) > 1 {
		return withHint(fmt.Errorf("%s has %d connections; choose one with --connection", name, len(scripts)), "%s", listScripts(scripts))
	}
	err = c.connect.with(c.Command, func(ctx context.Context, r *rnic) error {
		c.options.Revision = uint8(r.options.Revision)
		return c.playAll(ctx, r, scripts)
	})
	return c.finish(err)
}

func listScripts(scripts []*replay.Script) string {
	const shown = 20
	var list strings.Builder
	for _, s := range scripts[:min(len(scripts), shown)] {
		fmt.Fprintf(&list, "%d: %s\n", s.Conn.Number, dissect.Ends(s.Conn))
	}
	if len(scripts) > shown {
		list.WriteString("'iwarpd check' lists the rest")
	}
	return list.String()
}

// playAll goes on past a connection that cannot be replayed.
func (c *replayCommand) playAll(ctx context.Context, r *rnic, scripts []*replay.Script) (refusals error) {
	for _, script := range scripts {
		var err error
		switch {
		case script.Err != nil:
			refusals = errors.Join(refusals, script.Err)
		case c.live():
			err = c.playLive(ctx, r, script)
		default:
			err = c.rehearse(ctx, r, script)
		}
		if err != nil {
			return errors.Join(refusals, err)
		}
	}
	return refusals
}

func (c *replayCommand) rehearse(ctx context.Context, r *rnic, script *replay.Script) error {
	for _, c.options.Side = range []follow.Side{follow.Initiator, follow.Responder} {
		c.printHeading(script, "our own stack")
		if err := c.record(replay.Rehearse(ctx, script, r.device, c.options)); err != nil {
			return err
		}
	}
	return nil
}

func (c *replayCommand) playLive(ctx context.Context, r *rnic, script *replay.Script) error {
	reach, role := c.dial, record.Initiator
	if c.Flags().Changed("listen") {
		reach, role, c.options.Side = c.accept, record.Responder, follow.Responder
		if err := c.checkReply(script); err != nil {
			return err
		}
	}
	transport, err := reach(ctx)
	if err != nil {
		return err
	}
	c.printHeading(script, transport.RemoteAddr().String())
	return c.record(replay.Play(ctx, script, transport.Recorded(record.Of(r.device), role).Wire(), c.options))
}

// checkReply refuses to send an unknown caller what could crash it. siw has no SCTP.
func (c *replayCommand) checkReply(script *replay.Script) error {
	size := len(script.Conn.Sides[follow.Responder].Startup.MPA.PrivateData)
	_, address, err := scriptedAddress(c.listen)
	if err != nil || address.SCTP() || c.risky || size <= cm.SafePrivateData {
		return err
	}
	return withHint(fmt.Errorf("the captured Reply has %d bytes of private data, and a Reply that long can crash the kernel of an initiator on Linux's siw", size),
		"give --risky if the caller is another stack")
}

func (c *replayCommand) dial(ctx context.Context) (peer.Transport, error) {
	_, address, err := scriptedAddress(c.to)
	if err != nil {
		return peer.Transport{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, c.options.Timeout)
	defer cancel()
	transport, err := address.Dial(ctx)
	if err != nil {
		err = withHint(err, "start the program that the capture's responder ran there, or check the address")
	}
	return transport, err
}

func (c *replayCommand) accept(ctx context.Context) (peer.Transport, error) {
	listener, reached, err := listenScripted(ctx, c.listen)
	if err != nil {
		return peer.Transport{}, err
	}
	defer listener.Close()
	out := c.OutOrStdout()
	if *c.json {
		out = c.ErrOrStderr()
	}
	fmt.Fprintln(out, "listening on", reached)
	transport, err := listener.Accept(ctx)
	if ctx.Err() != nil && err != nil {
		err = errors.New("interrupted before an initiator had called")
	}
	return transport, err
}
