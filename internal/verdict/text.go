// Package verdict prints what package judge has found: as text, as JSON and for JUnit.
package verdict

import (
	"fmt"
	"io"
	"strings"

	"github.com/iwarp/iwarp/internal/dissect"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/judge"
	"github.com/iwarp/iwarp/internal/text"
	"github.com/iwarp/iwarp/rdmap"
)

// File is the verdict on one file, or the reason why there is none.
type File struct {
	Name string
	*judge.Verdict
	Err error
}

// WriteText prints each connection with its findings, and then the totals.
func WriteText(out io.Writer, file File) {
	findings := map[*follow.Connection][]*judge.Finding{}
	for _, f := range file.Findings {
		findings[f.Conn] = append(findings[f.Conn], f)
	}
	for _, c := range file.Connections {
		fmt.Fprintf(out, "Connection %d: %s\n  negotiated: %s\n", c.Number, dissect.Ends(c), dissect.Negotiated(c))
		for side := range c.Sides {
			if s := c.Sides[side].Startup; s != nil && len(s.MPA.PrivateData) > 0 {
				fmt.Fprintf(out, "  %-11s private data %s\n", s.From.String()+":", dissect.PrivateData(s))
			}
		}
		fmt.Fprintf(out, "  messages:   %s\n  ended:      %s\n", messageList(c), dissect.Ending(c))
		for _, f := range findings[c] {
			if !strings.HasPrefix(f.Rule, "connection/") { // the ending has said it
				writeFinding(out, "  ", f)
			}
		}
	}
	for _, f := range findings[nil] {
		writeFinding(out, "", f)
	}
	fmt.Fprintf(out, "%s: %s, %s, %s\n", text.Safe(file.Name), text.Count(len(file.Connections), "connection"),
		text.Count(file.Count(judge.Violation), "violation"), text.Count(file.Count(judge.Warning), "warning"))
}

func writeFinding(out io.Writer, indent string, f *judge.Finding) {
	fmt.Fprintf(out, "%s%v %s, %s\n", indent, f.Severity, f.Rule, f.Where())
	if f.Severity == judge.Note || f.Conn == nil {
		fmt.Fprintf(out, "%s  %s\n", indent, text.Safe(f.Observed))
		return
	}
	fmt.Fprintf(out, "%s  observed: %s\n%[1]s  expected: %[3]s\n", indent, text.Safe(f.Observed), f.Expected())
}

// Messages counts a connection's whole messages by kind. Every kind is there, if only with 0.
func Messages(c *follow.Connection) map[string]int {
	counts := map[string]int{}
	for op := range rdmap.Opcode(len(c.Sides[0].Messages)) {
		if n := count(c, op); n > 0 || op.Defined() {
			counts[op.Kind()] += n
		}
	}
	return counts
}

func count(c *follow.Connection, op rdmap.Opcode) int {
	return c.Sides[follow.Initiator].Messages[op] + c.Sides[follow.Responder].Messages[op]
}

func messageList(c *follow.Connection) string {
	var list []string
	for op := range rdmap.Opcode(len(c.Sides[0].Messages)) {
		if n := count(c, op); n > 0 {
			list = append(list, fmt.Sprintf("%d %s", n, op.Kind()))
		}
	}
	if list == nil {
		return "none"
	}
	return strings.Join(list, ", ")
}
