package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/spf13/cobra"

	"github.com/iwarp/iwarp/fault"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/internal/proxy"
	"github.com/iwarp/iwarp/internal/record"
	"github.com/iwarp/iwarp/internal/transcript"
	"github.com/iwarp/iwarp/verbs/cm"
)

func init() { register(newProxyCommand) }

type proxyCommand struct {
	*cobra.Command
	proxy            proxy.Proxy
	print            transcript.Options
	listen, to, pcap string
	faults           []string
	quiet            bool
	json             *bool
}

func newProxyCommand() *cobra.Command {
	c := &proxyCommand{proxy: proxy.Proxy{Timeout: cm.DefaultTimeout}, Command: &cobra.Command{
		Use:   "proxy --listen ADDR --to ADDR [--fault FAULT]...",
		Short: "Show live traffic, and inject faults into it",
		Long: `Proxy relays connections between two unmodified peers, prints each message as it is passed
on, and injects faults. Without faults it changes nothing. It stops at SIGINT or SIGTERM.

A fault is an action, and then what selects its messages, with commas between:

  split[=BYTES]  delay=TIME  stall[=TIME]  reset  terminate[=LAYER/TYPE/CODE]
  bad-crc  bad-stag  bad-msn
  at=N  every=N  chance=5%  from=client|server  kind=send+write+read-request+...`,
		Example: `  iwarpd proxy --listen :7175 --to 192.0.2.7
  iwarpd proxy --listen :7175 --to :7174 --fault reset,at=3,from=server
  iwarpd proxy --listen :7175 --to :7174 --fault delay=20ms,chance=10% --fault bad-stag,kind=write`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}}
	flags := c.Flags()
	flags.StringVarP(&c.listen, "listen", "l", "", "take clients at `ADDR`")
	flags.StringVar(&c.to, "to", "", "relay them to the server at `ADDR`")
	flags.StringArrayVarP(&c.faults, "fault", "f", nil, "inject this `FAULT`; can be repeated")
	flags.Uint64Var(&c.proxy.Seed, "seed", 0, "decides chances, places and wrong values")
	flags.Var((*durationValue)(&c.proxy.Timeout), "timeout", "how long to wait for the server to take a connection")
	flags.BoolVarP(&c.quiet, "quiet", "q", false, "print only the faults")
	flags.BoolVarP(&c.print.Fields, "verbose", "v", false, "list every field")
	flags.BoolVarP(&c.print.Bytes, "hex", "x", false, "show every byte beside its field")
	flags.StringVar(&c.pcap, "pcap", "", "record both halves of each connection in `FILE`, as pcapng (default $"+record.Variable+")")
	c.json = addJSONFlag(c.Command)
	c.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, stop := interruptible(cmd)
		defer stop()
		return c.run(ctx)
	}
	return c.Command
}

// scriptedAddress reads an address as it was typed, for a scripted peer.
func scriptedAddress(typed string) (complete string, _ peer.Address, _ error) {
	complete, err := completeAddress(typed)
	if err != nil {
		return "", peer.Address{}, err
	}
	address, err := peer.ParseAddress(complete)
	return complete, address, err
}

// listenScripted also gives the address at which this machine reaches the listener.
func listenScripted(ctx context.Context, typed string) (_ *peer.Listener, reached string, _ error) {
	complete, address, err := scriptedAddress(typed)
	if err != nil {
		return nil, "", err
	}
	listener, err := address.Listen(ctx)
	if err != nil {
		return nil, "", explainListen(err, "--listen")
	}
	reached, _ = dialable(complete, listener.Addr())
	return listener, reached, nil
}

func (c *proxyCommand) configure() (to string, err error) {
	if c.listen == "" || c.to == "" || c.proxy.Timeout == 0 {
		return "", usageError(c.Command, errors.New("both --listen and --to are needed, and a --timeout above 0"))
	}
	_, listen, err := scriptedAddress(c.listen)
	if err != nil {
		return "", err
	}
	if to, c.proxy.To, err = scriptedAddress(c.to); err != nil {
		return "", err
	}
	if listen.SCTP() != c.proxy.To.SCTP() {
		return "", errors.New("--listen and --to must both be TCP, or both SCTP: the proxy does not translate")
	}
	for _, typed := range c.faults {
		f, err := fault.Parse(typed)
		if err == nil {
			err = f.Check(listen.SCTP())
		}
		if err != nil {
			return "", withHint(err, "'iwarpd proxy --help' lists the faults")
		}
		c.proxy.Faults = append(c.proxy.Faults, f)
	}
	return to, nil
}

// loops reports whether the address to relay to is the listener's own.
func loops(ctx context.Context, to, reached string, bound net.Addr) bool {
	scheme, to := cutScheme(to)
	listenScheme, _ := cutScheme(reached)
	_, listening := cutScheme(bound.String())
	at, err := netip.ParseAddrPort(listening)
	host, port, _ := net.SplitHostPort(to)
	if err != nil || scheme != listenScheme || port != fmt.Sprint(at.Port()) {
		return false
	}
	hosts, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host) // a dial reports the failure
	own, _ := net.InterfaceAddrs()
	for _, ip := range hosts {
		local := ip.IsLoopback()
		for _, a := range own {
			prefix, err := netip.ParsePrefix(a.String())
			local = local || err == nil && prefix.Addr() == ip.Unmap()
		}
		if ip.Unmap() == at.Addr() || ip.IsUnspecified() || local && at.Addr().IsUnspecified() {
			return true
		}
	}
	return false
}

func (c *proxyCommand) run(ctx context.Context) error {
	to, err := c.configure()
	if err != nil {
		return err
	}
	listener, reached, err := listenScripted(ctx, c.listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	if loops(ctx, to, reached, listener.Addr()) {
		return fmt.Errorf("--to %s is the proxy itself; listen on another port than the server's", to)
	}
	if c.proxy.Recorder, err = record.Open(c.pcap); err != nil {
		return err
	}
	out := c.OutOrStdout()
	c.print.JSON = *c.json
	live := transcript.NewLive(out, c.print)
	live.Quiet, c.proxy.Watch, c.proxy.Refused = c.quiet, live.Watch, live.Refused
	if *c.json {
		markJSONPrinted(c.Command)
		quoted, _ := json.Marshal(reached) // a string always encodes
		fmt.Fprintf(out, "{\n  \"listening\": [%s],\n  \"events\": [", quoted)
	} else {
		fmt.Fprintln(out, "listening on", reached)
	}
	err = errors.Join(c.proxy.Serve(ctx, listener), c.proxy.Recorder.Close())
	if *c.json {
		endEvents(out, err)
	}
	return err
}
