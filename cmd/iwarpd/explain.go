package main

import (
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/iwarp/iwarp/internal/explain"
)

func init() { register(newExplainCommand) }

const explainTakes = "it takes a Terminate code such as 1/2/2, a line of a log, a status, an event, a rule ID, or hexadecimal"

func newExplainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain [TOPIC]...",
		Short: "Put a Terminate code, a log line, a status or hex bytes into words",
		Long: `Explain says what a failure's traces mean, and what is likely to have caused it. It takes:

  a Terminate code        1/2/2, or "layer 1 type 2 code 2"
  a line of a log         from dmesg, rdma-core's tools or iwarpd itself
  a completion status     IBV_WC_WR_FLUSH_ERR, 5, or "remote access error"
  an event                RDMA_CM_EVENT_REJECTED, "event 8", or IBV_EVENT_QP_FATAL
  a word                  STag, or FPDU
  a rule                  rfc5044/4.4/crc, or "RFC 5041 7.1"
  bytes in hexadecimal    from Wireshark, tcpdump, xxd or hexdump: a packet, an MPA
                          frame, FPDUs or a DDP segment

Without TOPIC it reads standard input, and explains all that it recognises there.`,
		Example: `  iwarpd explain 1/2/2
  iwarpd explain IBV_WC_REM_ACCESS_ERR
  dmesg | iwarpd explain
  tcpdump -r fail.pcap -c 8 -x | iwarpd explain -v`,
		ValidArgsFunction: cobra.FixedCompletions(explain.Names(), cobra.ShellCompDirectiveNoFileComp),
	}
	verbose := cmd.Flags().BoolP("verbose", "v", false, "say what each field is for")
	asJSON := addJSONFlag(cmd)
	// A pasted line may have a negative status in it, which is no flag.
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return withHint(err, "put a pasted line in quotes, or behind --; see 'iwarpd explain --help'")
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		found, err := explainInput(cmd, args)
		var suggestions []string
		if unknown, ok := errors.AsType[*explain.UnknownError](err); ok {
			suggestions, err = unknown.Suggestions, withHint(err, "%s", explainHint(unknown))
		}
		switch {
		case *asJSON:
			return printJSON(cmd, struct {
				Explanations []explain.Explanation `json:"explanations"`
				Suggestions  []string              `json:"suggestions,omitempty"`
			}{append([]explain.Explanation{}, found...), suggestions}, err)
		case err != nil:
			return err
		}
		return explain.Print(cmd.OutOrStdout(), found, *verbose)
	}
	return cmd
}

func explainInput(cmd *cobra.Command, args []string) ([]explain.Explanation, error) {
	if len(args) > 1 || len(args) == 1 && args[0] != "-" {
		return explain.Words(args)
	}
	if isTerminal(cmd.InOrStdin()) {
		cmd.PrintErrln("Paste what to explain, then press Enter and Ctrl-D (Ctrl-Z and Enter on Windows).")
	}
	return explain.Read(cmd.InOrStdin())
}

func explainHint(unknown *explain.UnknownError) string {
	if info, err := os.Stat(unknown.Text); err == nil && !info.IsDir() {
		return "to explain what a file holds, give it as standard input with '<'; for a capture, use 'iwarpd decode'"
	}
	if len(unknown.Suggestions) > 0 {
		return "did you mean " + strings.Join(unknown.Suggestions, " or ") + "?"
	}
	return explainTakes
}
