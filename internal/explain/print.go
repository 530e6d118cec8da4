package explain

import (
	"bufio"
	"fmt"
	"io"

	"github.com/iwarp/iwarp/internal/text"
)

// Print writes explanations for a terminal. With purposes, it says what each field is for.
func Print(w io.Writer, explanations []Explanation, purposes bool) error {
	out := bufio.NewWriter(w)
	list := func(heading, bullet string, items []string) {
		if len(items) > 0 {
			fmt.Fprintf(out, "\n  %s:\n", heading)
		}
		for _, item := range items {
			fmt.Fprint(out, text.Wrap("  "+bullet, item))
		}
	}
	for i, e := range explanations {
		if i > 0 {
			fmt.Fprintln(out)
		}
		fmt.Fprint(out, text.Wrap("", e.Title))
		for _, paragraph := range []string{e.Meaning, e.Note} {
			if paragraph != "" {
				fmt.Fprint(out, "\n", text.Wrap("  ", paragraph))
			}
		}
		if len(e.Fields) > 0 {
			fmt.Fprintln(out)
			e.Write(out, "  ", purposes)
		}
		list("Likely causes", "- ", e.Causes)
		list("Rules", "  ", e.Rules)
		list("Next", "  ", e.Next)
	}
	return out.Flush()
}
