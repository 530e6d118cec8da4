package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/iwarp/iwarp/internal/demo"
)

func init() { register(newDemoCommand) }

const demoNextSteps = `
Next, see what --markers, --crc=false or --mpa-rev 1 changes on the wire; measure with
'iwarpd bench'; or run 'iwarpd serve', and 'iwarpd ping 127.0.0.1' in another terminal.
`

func newDemoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch a Send, a Write and a Read, layer by layer",
		Long: `Demo connects two RNICs in this process over loopback, and has them Send, Write and
Read. It explains the bytes that crossed their socket, field by field.`,
		Example: `  iwarpd demo
  iwarpd demo --markers --mpa-rev 1`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	asJSON, connect := addJSONFlag(cmd), addConnectFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return connect.with(cmd, func(ctx context.Context, client *rnic) error {
			server, err := connect.open()
			if err != nil {
				return err
			}
			scenes, err := demo.Run(ctx, client.device, server.device, client.options)
			if err = errors.Join(err, server.Close()); *asJSON {
				return printJSON(cmd, map[string][]demo.Scene{"scenes": scenes}, err)
			}
			if err = errors.Join(err, demo.Print(cmd.OutOrStdout(), scenes)); err == nil {
				fmt.Fprint(cmd.OutOrStdout(), demoNextSteps)
			}
			return err
		})
	}
	return cmd
}
