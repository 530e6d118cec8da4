package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// commands make the subcommands.
var commands []func() *cobra.Command

// register adds a subcommand. Its file calls this from init.
func register(command func() *cobra.Command) { commands = append(commands, command) }

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "iwarpd",
		Short: "A software iWARP RNIC, and tools to test and understand iWARP",
		Long: `iwarpd is a software iWARP RNIC, and tools to test and understand iWARP.
It needs no root, kernel module or hardware.

Exit status: 0 good, 1 the peer or capture is at fault, 2 could not run.`,
		Example: `  iwarpd demo                 # watch a Send, a Write and a Read, layer by layer
  iwarpd serve                # answer rping, ping and bench on 127.0.0.1:7174
  iwarpd ping 127.0.0.1       # check a server
  iwarpd bench --op read      # measure on loopback`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(usageError)
	for _, command := range commands {
		cmd := command()
		if check := cmd.Args; check != nil {
			cmd.Args = func(cmd *cobra.Command, args []string) error { return usageError(cmd, check(cmd, args)) }
		}
		root.AddCommand(cmd)
	}
	return root
}

// usageError adds the way to the help to an error in a command line.
func usageError(cmd *cobra.Command, err error) error {
	if err == nil {
		return nil
	}
	return withHint(err, "usage: %s; see '%s --help'", cmd.UseLine(), cmd.CommandPath())
}

// version is the module's, which Go derives from the tag or commit that was built.
func version() string {
	module := "(unknown)"
	if info, ok := debug.ReadBuildInfo(); ok {
		module = info.Main.Version
	}
	return fmt.Sprintf("%s, %s %s/%s", module, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
