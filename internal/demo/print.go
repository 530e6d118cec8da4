package demo

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"github.com/iwarp/iwarp/internal/text"
)

var arrows = map[Side]string{Client: "client ---> server", Server: "client <--- server"}

// Print writes the story for a reader who is new to iWARP. With purposes, it says what each
// field is for.
func (s *Story) Print(w io.Writer, purposes bool) error {
	out := bufio.NewWriter(w)
	fmt.Fprint(out, s.introduction)
	for i, step := range s.Steps {
		if i > 0 || s.introduction != "" {
			fmt.Fprintln(out)
		}
		heading := fmt.Sprintf("== %d. %s ", i+1, step.Title)
		fmt.Fprintf(out, "%s%s\n\n%s", heading, strings.Repeat("=", text.Width-len(heading)), text.Wrap("", step.Lesson))
		for j, event := range step.Events {
			if j == 0 || !sameBlock(step.Events[j-1], event) {
				fmt.Fprintln(out)
			}
			switch p := event.Packet; {
			case p == nil:
				fmt.Fprint(out, text.Wrap("  "+string(event.Side)+": ", event.Note))
			case p.Summary != "":
				fmt.Fprintf(out, "  %s  %s, %s\n", arrows[event.Side], p.Name, p.Summary)
			default:
				fmt.Fprintf(out, "  %s  %s, %d bytes\n", arrows[event.Side], p.Name, len(p.Bytes))
				p.Write(out, "    ", purposes)
			}
		}
	}
	return out.Flush()
}

// sameBlock keeps a run of notes together, and a run of summaries.
func sameBlock(a, b Event) bool {
	if a.Packet == nil || b.Packet == nil {
		return a.Packet == b.Packet
	}
	return a.Packet.Summary != "" && b.Packet.Summary != ""
}
