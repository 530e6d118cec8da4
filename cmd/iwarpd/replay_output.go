package main

import (
	"cmp"
	"fmt"
	"slices"
	"text/tabwriter"

	"github.com/iwarp/iwarp/internal/dissect"
	"github.com/iwarp/iwarp/internal/replay"
	"github.com/iwarp/iwarp/internal/text"
)

func (c *replayCommand) printHeading(script *replay.Script, against string) {
	if !*c.json {
		fmt.Fprintf(c.OutOrStdout(), "Connection %d (%s): playing the %v against %s\n",
			script.Conn.Number, dissect.Ends(script.Conn), c.options.Side, against)
	}
}

func (c *replayCommand) printStep(s replay.Step) {
	verb := "matched"
	if s.Sent {
		verb = "sent"
	}
	fmt.Fprintf(c.OutOrStdout(), "  frame %-5d %-7s %v: %s\n", s.Frame, verb, s.Op, s.Summary)
}

// record keeps and prints the result of one side.
func (c *replayCommand) record(r *replay.Result, err error) error {
	if err != nil {
		return err
	}
	if c.results = append(c.results, r); *c.json {
		return nil
	}
	out := c.OutOrStdout()
	for _, d := range r.Differences {
		c.printDifference(d)
	}
	for _, note := range r.Notes {
		fmt.Fprintln(out, "  note:", note)
	}
	fmt.Fprintf(out, "  %s sent, %d matched, ", text.Count(r.Sent, "message"), r.Matched)
	if c.live() {
		fmt.Fprintf(out, "%s learned", text.Count(r.Learned, "STag"))
	} else {
		fmt.Fprintf(out, "%s and %s confirmed", text.Count(r.Placed, "placed byte"), text.Count(r.Completions, "completion"))
	}
	switch n := len(r.Differences); n {
	case 0:
		fmt.Fprintln(out, ": no difference")
	case replay.MaxDifferences:
		fmt.Fprintf(out, ": stopped at %d differences\n", n)
	default:
		fmt.Fprintf(out, ": %s\n", text.Count(n, "difference"))
	}
	return nil
}

func (c *replayCommand) printDifference(d replay.Difference) {
	where := "difference"
	if d.Frame > 0 {
		where += fmt.Sprint(" at frame ", d.Frame)
	}
	fmt.Fprintf(c.OutOrStdout(), "  %s: %s\n", where, text.Safe(d.Message))
	if len(d.Fields) == 0 {
		return
	}
	table := tabwriter.NewWriter(c.OutOrStdout(), 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "     \t\tcaptured\tlive")
	for _, f := range d.Fields {
		mark := " "
		if f.Captured != f.Live {
			mark = "!"
		}
		fmt.Fprintf(table, "    %s %s\t%s\t%s\t%s\n", mark, f.Layer, f.Name, cmp.Or(f.Captured, "-"), cmp.Or(f.Live, "-"))
	}
}

// finish gives the exit status, and prints the JSON document.
func (c *replayCommand) finish(err error) error {
	if err == nil && slices.ContainsFunc(c.results, func(r *replay.Result) bool { return len(r.Differences) > 0 }) {
		err = errFaultsShown
	}
	if *c.json {
		return printJSON(c.Command, map[string]any{"replays": append([]*replay.Result{}, c.results...)}, err)
	}
	return err
}
