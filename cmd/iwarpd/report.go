package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/iwarp/iwarp/internal/report"
	"github.com/iwarp/iwarp/internal/text"
)

func init() { register(newReportCommand) }

func newReportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report FILE -o OUT.html",
		Short: "Explain a capture on one offline page",
		Long: `Report writes one HTML page that explains a pcap or pcapng file: how each connection started
and ended, what breaks the RFCs, every message and byte, where the bytes landed, and plots.
The page needs no network. It holds payloads, so only you can read the file.

With "-" it reads standard input to its end.`,
		Example: `  iwarpd report trace.pcap -o trace.html
  iwarpd ping --pcap ping.pcap && iwarpd report ping.pcap -o ping.html`,
		Args:                  cobra.ExactArgs(1),
		DisableFlagsInUseLine: true,
	}
	output := cmd.Flags().StringP("output", "o", "", "write the page to `OUT.html`, or with - to standard output")
	asJSON := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case *output == "":
			return usageError(cmd, errors.New("name the page with -o"))
		case *output == "-" && *asJSON:
			return usageError(cmd, errors.New("--json and the page cannot share standard output"))
		}
		page, err := writeReport(cmd, args[0], *output)
		if err != nil || *output == "-" {
			return err
		}
		if *asJSON {
			return printJSON(cmd, map[string]any{
				"page": *output, "headline": page.Headline, "judgement": page.Judgement, "left_out": append([]string{}, page.LeftOut...),
			}, nil)
		}
		out := cmd.OutOrStdout()
		fmt.Fprintln(out, page.Headline, page.Judgement)
		for _, sentence := range page.LeftOut {
			fmt.Fprintln(out, "Left out:", sentence)
		}
		fmt.Fprintf(out, "Wrote %s\n", text.Safe(*output))
		return nil
	}
	return cmd
}

func writeReport(cmd *cobra.Command, input, output string) (*report.Page, error) {
	name := filepath.Base(input) // a page that is passed on need not show its author's folders
	if input == "-" {
		name = "standard input"
	}
	source := func(read func(io.Reader) error) error { return readCapture(cmd, input, true, read) }
	if info, err := os.Stat(input); input == "-" || err == nil && !info.Mode().IsRegular() {
		// The first Ctrl-C is for the program that feeds the pipe, whose end is the capture's.
		interrupted, stop := signal.NotifyContext(cmd.Context(), os.Interrupt)
		context.AfterFunc(interrupted, stop)
		defer stop()
		spooled, remove, err := report.Spool(source)
		if err != nil {
			return nil, err
		}
		defer remove()
		source = spooled
	}
	if output != "-" {
		return report.Save(output, name, source)
	}
	page, err := report.Read(name, source)
	if err != nil {
		return nil, err
	}
	return page, page.Write(cmd.OutOrStdout())
}
