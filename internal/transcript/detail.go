package transcript

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/iwarp/iwarp/internal/dissect"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/text"
)

const (
	indent      = "         "
	bytesPerRow = 16
)

// entry is one line, and what stands below it.
type entry struct {
	Type       string  `json:"type"`
	Connection int     `json:"connection"`
	From       string  `json:"from,omitempty"`
	Frame      int     `json:"frame,omitempty"`
	Seconds    float64 `json:"seconds,omitempty"`
	Name       string  `json:"name,omitempty"`
	Kind       string  `json:"kind,omitempty"`
	Size       *uint64 `json:"size,omitempty"`
	Summary    string  `json:"summary,omitempty"`
	Parts      []part  `json:"parts,omitempty"`
}

// part is a start-up frame, an FPDU or a chunk.
type part struct {
	Frames []int           `json:"frames"`
	Size   int             `json:"size"`
	Hex    string          `json:"hex,omitempty"`
	Fields []dissect.Field `json:"fields"`

	captured []byte
}

func (p *Printer) part(o *follow.Origin, fields []dissect.Field) part {
	made := part{Size: len(o.Raw), Fields: fields, captured: o.Raw[:o.Captured]}
	for _, piece := range o.Pieces {
		if piece.Frame > 0 {
			made.Frames = append(made.Frames, piece.Frame)
		}
	}
	if p.options.JSON && p.options.Bytes {
		made.Hex = hex.EncodeToString(made.captured)
	}
	return made
}

func (p *Printer) printJSON(e *entry) {
	encoded, _ := json.Marshal(e) // it has only strings and finite numbers
	if p.entries > 1 {
		fmt.Fprint(p.out, ",")
	}
	fmt.Fprintf(p.out, "\n    %s", encoded)
}

func (p *Printer) printParts(parts []part) {
	for i, part := range parts {
		if len(parts) > 1 || len(part.Frames) > 1 {
			fmt.Fprintf(p.out, "%sPart %d of %d: %s in frames %v\n", indent, i+1, len(parts), text.Count(part.Size, "byte"), part.Frames)
		}
		if p.options.Bytes {
			WriteBytes(p.out, indent, part.captured, part.Fields)
		} else {
			WriteFields(p.out, indent, part.Fields)
		}
	}
}

// WriteFields prints a line for each field.
func WriteFields(out io.Writer, indent string, fields []dissect.Field) {
	for _, f := range fields {
		fmt.Fprintf(out, "%s%-5s %-30s %s\n", indent, f.Layer, f.Name, f.Value)
	}
}

// WriteBytes prints raw in hexadecimal, with each field beside its bytes.
func WriteBytes(out io.Writer, indent string, raw []byte, fields []dissect.Field) {
	for i, f := range fields {
		label := fmt.Sprintf("%-5s %s: %s", f.Layer, f.Name, f.Value)
		b := raw[min(f.Start, len(raw)):min(f.End, len(raw))]
		if len(b) == 0 || i > 0 && fields[i-1].Start == f.Start {
			fmt.Fprintf(out, "%s%4s  %-47s  %s\n", indent, "", "", label)
			continue
		}
		at := f.Start
		for row := range slices.Chunk(b, bytesPerRow) {
			if at == f.Start {
				fmt.Fprintf(out, "%s%04x  %-47s  %s\n", indent, at, fmt.Sprintf("% x", row), label)
			} else {
				fmt.Fprintf(out, "%s%04x  % x\n", indent, at, row)
			}
			at += len(row)
		}
	}
}
