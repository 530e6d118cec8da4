// Package annotate lays out the fields of one frame or segment for a newcomer: narrow, with the
// bytes beside their layer, and on request with what each field is for.
package annotate

import (
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/iwarp/iwarp/internal/dissect"
	"github.com/iwarp/iwarp/internal/text"
)

// shownBytes is how many bytes of a field are shown.
const shownBytes = 8

// Unit is a start-up frame, an FPDU, a segment or a chunk.
type Unit struct {
	Bytes  Hex             `json:"hex,omitempty"`
	Fields []dissect.Field `json:"fields,omitempty"`
}

// Hex is bytes that JSON shows in hexadecimal.
type Hex []byte

// MarshalText implements encoding.TextMarshaler.
func (h Hex) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h), nil }

// Write prints the fields. Without purposes, those that share bytes share lines.
func (u Unit) Write(out io.Writer, indent string, purposes bool) {
	for rest := u.Fields; len(rest) > 0; {
		size := slices.IndexFunc(rest, func(f dissect.Field) bool { return f.Start != rest[0].Start })
		if size < 0 {
			size = len(rest)
		}
		group, shown := rest[:size], u.hex(&rest[0])
		margin := fmt.Sprintf("%s%-5s  %-*s  ", indent, group[0].Layer, 2*shownBytes, shown)
		if rest = rest[size:]; purposes {
			writePurposes(out, margin, group)
		} else {
			writeValues(out, margin, group)
		}
	}
}

func (u Unit) hex(f *dissect.Field) string {
	b := u.Bytes[min(f.Start, len(u.Bytes)):min(f.End, len(u.Bytes))]
	if len(b) > shownBytes {
		return hex.EncodeToString(b[:shownBytes-1]) + ".."
	}
	return hex.EncodeToString(b)
}

func blank(margin string) string { return strings.Repeat(" ", len(margin)) }

func writePurposes(out io.Writer, margin string, group []dissect.Field) {
	for _, f := range group {
		fmt.Fprint(out, text.Wrap(margin, f.Name+": "+f.Value))
		if margin = blank(margin); f.Section != "" {
			f.Purpose += " (" + f.Section + ")"
		}
		fmt.Fprint(out, text.Wrap(margin+"  ", f.Purpose))
	}
}

func writeValues(out io.Writer, margin string, group []dissect.Field) {
	line := ""
	for _, f := range group {
		value := f.Name + ": " + f.Value
		if prefix, name, qualified := strings.Cut(f.Name, ": "); qualified && line != "" && strings.HasPrefix(group[0].Name, prefix) {
			value = name + ": " + f.Value
		}
		switch {
		case len(group) > 1 && value == "Reserved: 0":
		case line == "":
			line = value
		case len(margin)+len(line)+len(", ")+len(value) <= text.Width:
			line += ", " + value
		default:
			fmt.Fprint(out, text.Wrap(margin, line))
			margin, line = blank(margin), value
		}
	}
	fmt.Fprint(out, text.Wrap(margin, line))
}
