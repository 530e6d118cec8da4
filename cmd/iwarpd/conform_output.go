package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/iwarp/iwarp/internal/conform"
	"github.com/iwarp/iwarp/internal/junit"
	"github.com/iwarp/iwarp/internal/text"
)

type caseJSON struct {
	ID       string   `json:"id"`
	Rule     string   `json:"rule"`
	Level    string   `json:"level"`
	Needs    []string `json:"needs"`
	Expected string   `json:"expected"`
}

func newCaseJSON(k *conform.Case) caseJSON {
	return caseJSON{k.ID, k.Rule.ID, k.Rule.Level.String(), k.Needs(), k.Expected}
}

type caseResult struct {
	caseJSON
	Result   conform.Verdict `json:"result"`
	Observed string          `json:"observed"`
	Outcome  conform.Outcome `json:"outcome,omitempty"`
	Warning  bool            `json:"warning,omitempty"`
	Known    bool            `json:"known,omitempty"`
	Remark   string          `json:"remark,omitempty"`
	Capture  string          `json:"capture,omitempty"`

	duration time.Duration
}

type conformSummary struct {
	Passed   int `json:"passed"`
	Failed   int `json:"failed"`
	Known    int `json:"known"`
	Warnings int `json:"warnings"`
	Skipped  int `json:"skipped"`
}

// label is the result in one word. Only FAIL counts against the peer.
func (r *caseResult) label() string {
	switch {
	case r.Known && (r.Result == conform.Fail || r.Warning):
		return "known"
	case r.Result == conform.Fail:
		return "FAIL"
	case r.Warning:
		return "warn"
	}
	return string(r.Result)
}

func (r *caseResult) details() string {
	var details strings.Builder
	for _, line := range [][2]string{{"rule", r.Rule + " (" + r.Level + ")"}, {"expected", r.Expected}, {"observed", r.Observed}, {"remark", r.Remark}, {"capture", r.Capture}} {
		if line[1] != "" {
			fmt.Fprintf(&details, "         %-9s %s\n", line[0]+":", text.Safe(line[1]))
		}
	}
	return details.String()
}

// progress is standard output, unless that is for the document.
func (c *conformCommand) progress() io.Writer {
	if *c.json {
		return c.ErrOrStderr()
	}
	return c.OutOrStdout()
}

func (c *conformCommand) printList(cases []*conform.Case) error {
	if *c.json {
		list := []caseJSON{}
		for _, k := range cases {
			list = append(list, newCaseJSON(k))
		}
		return printJSON(c.Command, map[string]any{"cases": list}, nil)
	}
	table := tabwriter.NewWriter(c.OutOrStdout(), 0, 0, 2, ' ', 0)
	for _, k := range cases {
		fmt.Fprintf(table, "%s\t%v\t%s\t%s\n", k.ID, k.Rule.Level, cmp.Or(strings.Join(k.Needs(), ","), "-"), k.Expected)
	}
	return table.Flush()
}

func (c *conformCommand) printHeading(name string, hasAgent bool, cases int) {
	application := map[bool]string{true: "the agent", false: "rping"}[hasAgent]
	fmt.Fprintf(c.progress(), "Testing %s, with %s: %s\n", text.Safe(name), application, text.Count(cases, "case"))
}

// record keeps a result, and prints it at once.
func (c *conformCommand) record(result conform.Result) (err error) {
	r := caseResult{
		caseJSON: newCaseJSON(result.Case), Result: result.Verdict, Observed: result.Observed,
		Outcome: result.Outcome, Warning: result.Warning, duration: result.Duration,
	}
	if r.Remark, r.Known = c.known[result.Case]; result.Capture != nil {
		r.Capture, err = c.keepCapture(result)
	}
	c.results = append(c.results, r)
	switch label := r.label(); {
	case *c.json:
	case r.Result == conform.Fail || r.Warning:
		fmt.Fprintf(c.OutOrStdout(), "%-6s %s\n%s", label, r.ID, r.details())
	case r.Known && r.Result == conform.Pass:
		fmt.Fprintf(c.OutOrStdout(), "%-6s %s: although it is listed as a known deviation\n", label, r.ID)
	case c.quiet:
	case r.Result == conform.Skip:
		fmt.Fprintf(c.OutOrStdout(), "%-6s %s: %s\n", label, r.ID, r.Observed)
	default:
		fmt.Fprintf(c.OutOrStdout(), "%-6s %s\n", label, r.ID)
	}
	return err
}

func (c *conformCommand) keepCapture(result conform.Result) (path string, err error) {
	if c.captures == "" {
		if c.captures, err = os.MkdirTemp("", "iwarpd-conform-"); err != nil {
			return "", err
		}
	}
	path = filepath.Join(c.captures, strings.ReplaceAll(result.ID, "/", "_")+".pcapng")
	return path, os.WriteFile(path, result.Capture, 0o600)
}

// finish reports what has run, also if failure cut the run short.
func (c *conformCommand) finish(took time.Duration, hasAgent bool, failure error) error {
	var sum conformSummary
	counts := map[string]*int{"pass": &sum.Passed, "FAIL": &sum.Failed, "known": &sum.Known, "warn": &sum.Warnings, "skip": &sum.Skipped}
	for _, r := range c.results {
		*counts[r.label()]++
	}
	var unfinished []junit.Case
	if failure != nil {
		unfinished = []junit.Case{{Name: "the rest of the run", Result: junit.Error, Message: failure.Error()}}
	}
	if failure = errors.Join(failure, c.writeJUnit(unfinished...)); failure == nil && sum.Failed > 0 {
		failure = errFaultsShown
	}
	if *c.json {
		return printJSON(c.Command, map[string]any{"cases": append([]caseResult{}, c.results...), "summary": sum, "agent": hasAgent}, failure)
	}
	fmt.Fprintf(c.OutOrStdout(), "%d passed, %d failed, %d known, %d warned, %d skipped in %.1f s\n",
		sum.Passed, sum.Failed, sum.Known, sum.Warnings, sum.Skipped, took.Seconds())
	if !hasAgent && sum.Skipped > 0 {
		fmt.Fprintln(c.OutOrStdout(), "More cases run with the agent in place of rping: see 'iwarpd conform --agent-source'.")
	}
	return failure
}

// writeJUnit makes a suite of each RFC. JUnit has no expected failure, so a known one is a skip.
func (c *conformCommand) writeJUnit(unfinished ...junit.Case) error {
	if c.junit == "" {
		return nil
	}
	var suites []junit.Suite
	for _, r := range c.results {
		if rfc, _, _ := strings.Cut(r.ID, "/"); len(suites) == 0 || suites[len(suites)-1].Name != rfc {
			suites = append(suites, junit.Suite{Name: rfc})
		}
		k := junit.Case{Name: r.ID, Message: r.Observed, Duration: r.duration}
		k.Result = map[string]junit.Result{"FAIL": junit.Fail, "skip": junit.Skip, "known": junit.Skip}[r.label()]
		if r.label() == "known" {
			k.Message = "known deviation: " + r.Observed
		}
		if r.Capture != "" {
			k.Detail = r.details()
		}
		suites[len(suites)-1].Cases = append(suites[len(suites)-1].Cases, k)
	}
	if unfinished != nil {
		suites = append(suites, junit.Suite{Name: "conform", Cases: unfinished})
	}
	return junit.WriteFile(c.junit, suites...)
}
