package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/iwarp/iwarp/internal/capture"
	"github.com/iwarp/iwarp/internal/text"
	"github.com/iwarp/iwarp/internal/transcript"
)

func init() { register(newDecodeCommand) }

func newDecodeCommand() *cobra.Command {
	var options transcript.Options
	cmd := &cobra.Command{
		Use:   "decode FILE",
		Short: "Print the iWARP messages in a capture",
		Long: `Decode prints a line for each message in a pcap or pcapng file: its frame, its time, its
connection and its direction, where -> is from the initiator. With "-" it reads standard
input, and prints as packets arrive.`,
		Example: `  iwarpd decode trace.pcap
  iwarpd decode -x trace.pcap | less
  tcpdump -i any -U -w - port 7174 | iwarpd decode -`,
		Args: cobra.ExactArgs(1),
	}
	cmd.Flags().BoolVarP(&options.Fields, "verbose", "v", false, "list every field")
	cmd.Flags().BoolVarP(&options.Bytes, "hex", "x", false, "show every byte beside its field")
	asJSON := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options.JSON = *asJSON
		return decode(cmd, args[0], options)
	}
	return cmd
}

func decode(cmd *cobra.Command, name string, options transcript.Options) error {
	out := bufio.NewWriter(cmd.OutOrStdout())
	if options.JSON {
		markJSONPrinted(cmd)
		fmt.Fprint(out, "{\n  \"events\": [")
	}
	// Lines on the terminal are progress enough, and a bar would garble them.
	err := readCapture(cmd, name, !isTerminal(cmd.OutOrStdout()), func(input io.Reader) error {
		return transcript.New(out, options).Follower().Read(flushingReader{input, out})
	})
	if options.JSON {
		endEvents(out, err)
	}
	if flushErr := out.Flush(); flushErr != nil {
		return flushErr
	}
	if isA[*capture.CutError](err) {
		printError(cmd, fmt.Errorf("warning: %w", err))
		return nil
	}
	return err
}

// endEvents ends a JSON document whose list of events has been streamed.
func endEvents(out io.Writer, err error) {
	if fmt.Fprint(out, "\n  ]"); err != nil {
		message, _ := json.Marshal(text.Safe(err.Error())) // a string always encodes
		fmt.Fprintf(out, ",\n  %q: %s", map[bool]string{true: "warning", false: "error"}[isA[*capture.CutError](err)], message)
	}
	fmt.Fprint(out, "\n}\n")
}

// flushingReader shows what has been printed before it waits for more input.
type flushingReader struct {
	io.Reader
	out *bufio.Writer
}

func (r flushingReader) Read(b []byte) (int, error) {
	if err := r.out.Flush(); err != nil {
		return 0, err
	}
	return r.Reader.Read(b)
}
