package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/iwarp/iwarp/internal/capture"
	"github.com/iwarp/iwarp/internal/judge"
	"github.com/iwarp/iwarp/internal/junit"
	"github.com/iwarp/iwarp/internal/verdict"
)

func init() { register(newCheckCommand) }

type checkCommand struct {
	*cobra.Command
	ignore    []string
	junit     string
	listRules bool
	json      *bool
}

func newCheckCommand() *cobra.Command {
	c := &checkCommand{Command: &cobra.Command{
		Use:   "check FILE...",
		Short: "Judge captures against the RFCs",
		Long: `Check follows each iWARP connection in pcap or pcapng files ("-" is standard input), and
reports what either end did against the RFCs. A broken MUST is a violation, and a broken
SHOULD a warning. What a capture lacks is noted, and never held against a peer.

Exit status: 0 no violation, 1 a violation, 2 a file could not be read or holds no iWARP.`,
		Example: `  iwarpd check trace.pcap
  iwarpd check --ignore rfc5044/4.1/padding --junit check.xml *.pcapng.gz
  iwarpd check --list-rules`,
	}}
	c.Args = func(cmd *cobra.Command, args []string) error {
		if c.listRules {
			return cobra.NoArgs(cmd, args)
		}
		return cobra.MinimumNArgs(1)(cmd, args)
	}
	flags := c.Flags()
	flags.StringSliceVar(&c.ignore, "ignore", nil, "do not report the `RULE`s with these IDs, or all under a prefix such as peer")
	flags.StringVar(&c.junit, "junit", "", "also write the result to `FILE` as JUnit XML")
	flags.BoolVar(&c.listRules, "list-rules", false, "list the rules, and check nothing")
	c.json = addJSONFlag(c.Command)
	c.RunE = func(_ *cobra.Command, args []string) error {
		if c.listRules {
			return c.list()
		}
		return c.run(args)
	}
	return c.Command
}

func (c *checkCommand) list() error {
	type ruleJSON struct {
		ID       string `json:"id"`
		Severity string `json:"severity"`
		Text     string `json:"text"`
	}
	var rules []ruleJSON
	for _, r := range judge.Rules() {
		rules = append(rules, ruleJSON{r.ID, r.Severity.String(), r.Text()})
	}
	if *c.json {
		return printJSON(c.Command, map[string]any{"rules": rules}, nil)
	}
	table := tabwriter.NewWriter(c.OutOrStdout(), 0, 0, 2, ' ', 0)
	for _, r := range rules {
		fmt.Fprintf(table, "%s\t%s\t%s\n", r.ID, r.Severity, r.Text)
	}
	return table.Flush()
}

func (c *checkCommand) run(names []string) error {
	ignored, err := judge.Select(c.ignore)
	if err != nil {
		return withHint(fmt.Errorf("--ignore: %w", err), "'iwarpd check --list-rules' lists them")
	}
	if isCapture(c.junit) {
		return fmt.Errorf("--junit would overwrite the capture %s; it takes the name of the report to write", c.junit)
	}
	var (
		files    []verdict.File
		suites   []junit.Suite
		failure  error
		violated bool
	)
	out := bufio.NewWriter(c.OutOrStdout())
	for _, name := range names {
		file := verdict.File{Name: name}
		file.Err = readCapture(c.Command, name, true, func(input io.Reader) (err error) {
			file.Verdict, err = judge.Check(input, judge.Options{Ignore: ignored})
			return err
		})
		files, suites = append(files, file), append(suites, verdict.Suite(file, ignored))
		if file.Err == nil && !*c.json {
			verdict.WriteText(out, file)
		}
		violated = violated || file.Err == nil && file.Count(judge.Violation) > 0
		failure = errors.Join(failure, file.Err, out.Flush())
	}
	if c.junit != "" {
		failure = errors.Join(failure, junit.WriteFile(c.junit, suites...))
	}
	if failure == nil && violated {
		failure = errFaultsShown
	}
	if *c.json {
		return printJSON(c.Command, verdict.NewDocument(files...), failure)
	}
	return failure
}

// isCapture guards against "--junit *.pcap".
func isCapture(name string) bool {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	_, err = capture.NewReader(file)
	return err == nil
}
