// Iwarpd is a software iWARP RNIC, and the tools that go with it. docs/cli.md is its manual.
//
// This package holds flags and output only. Each command has a file that registers it.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func main() { os.Exit(execute(os.Args[1:])) }

// execute runs a command line and gives its exit status.
func execute(args []string) int {
	root := newRoot()
	root.SetArgs(args)
	cmd, err := root.ExecuteC()
	if err != nil {
		printError(cmd, err)
		printFailureAsJSON(cmd, args, err)
	}
	return exitStatus(err)
}

// interruptible gives a context that ends at SIGINT or SIGTERM, for a command that has to wind
// down. A second signal kills the process, as the first does without this.
func interruptible(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
