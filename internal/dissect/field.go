// Package dissect puts iWARP into words: every field of a frame or segment with what it is for,
// and one line for a message, a negotiation or an ending. All that it returns is safe to print
// on a terminal; a page must still escape it.
package dissect

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"math/bits"
	"slices"
	"strconv"

	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/text"
)

// The layers of a [Field]. Data is whatever belongs to the application.
const (
	MPA   = "MPA"
	SCTP  = "SCTP"
	DDP   = "DDP"
	RDMAP = "RDMAP"
	Data  = "data"
)

// Field is one field. The fields of a frame or segment come in order, and cover every byte.
type Field struct {
	Layer string `json:"layer"`
	Name  string `json:"name"`
	// Start and End are the range of bytes. Fields that share bytes have the same range, and a
	// Mask of their bits in it; any other has Mask 0. A marker cuts a field in two.
	Start int    `json:"start"`
	End   int    `json:"end"`
	Mask  uint64 `json:"mask,omitempty"`
	Value string `json:"value"`
	// Purpose is one sentence on what the field is for, and Section where it is defined.
	Purpose string `json:"purpose"`
	Section string `json:"section"`
}

// spec describes a field of at most eight bytes, or one whose size is given when it is read.
type spec struct {
	layer, name, section string
	size                 int
	// mask selects the bits. The field that has the lowest is the last of its bytes.
	mask    uint64
	show    func(uint64) string
	purpose string
}

func decimal(v uint64) string { return strconv.FormatUint(v, 10) }
func hex32(v uint64) string   { return fmt.Sprintf("0x%08x", v) }
func hex64(v uint64) string   { return fmt.Sprintf("%#x", v) }

func flag(off, on string) func(uint64) string {
	return func(v uint64) string { return fmt.Sprintf("%d (%s)", v, [...]string{off, on}[v]) }
}

// cursor reads fields from bytes that have had their markers removed.
type cursor struct {
	b []byte
	// Of size bytes, only b is in the capture. at and limit bound the part being read.
	size, at, limit int
	// layer, if set, overrides that of each spec, and prefix goes before its name.
	layer, prefix string
	fields        []Field
}

func newCursor(b []byte, size int) *cursor { return &cursor{b: b, size: size, limit: size} }

func (c *cursor) left() int { return c.limit - c.at }

// rest is what the capture has of the part being read.
func (c *cursor) rest() []byte { return c.b[min(c.at, len(c.b)):min(c.limit, len(c.b))] }

func (c *cursor) add(s *spec, size int, value string) {
	c.fields = append(c.fields, Field{
		Layer: cmp.Or(c.layer, s.layer), Name: c.prefix + s.name, Start: c.at, End: c.at + size, Mask: s.mask,
		Value: value, Purpose: s.purpose, Section: s.section,
	})
	if s.mask == 0 || s.mask&1 != 0 {
		c.at += size
	}
}

// read reads fixed fields, up to the first that is not all there.
func (c *cursor) read(specs ...spec) bool {
	for i := range specs {
		s := &specs[i]
		if len(c.rest()) < s.size {
			return false
		}
		var v uint64
		for _, b := range c.rest()[:s.size] {
			v = v<<8 | uint64(b)
		}
		if s.mask != 0 {
			v = v & s.mask >> bits.TrailingZeros64(s.mask)
		}
		c.add(s, s.size, s.show(v))
	}
	return true
}

// bytes reads a field of a given size, as far as there is room for it.
func (c *cursor) bytes(s spec, size int) {
	if size = min(size, c.left()); size <= 0 {
		return
	}
	have := c.rest()[:min(size, len(c.rest()))]
	value := text.Count(size, "byte")
	if len(have) > 0 {
		value += ": " + Preview(have, size)
	}
	if len(have) < size {
		value += fmt.Sprintf(" (%d not captured)", size-len(have))
	}
	c.add(&s, size, value)
}

// within runs read on the next size bytes, and accounts for any that it leaves.
func (c *cursor) within(size int, read func()) {
	outer := c.limit
	c.limit = min(outer, c.at+size)
	read()
	c.bytes(undecoded, c.left())
	c.limit = outer
}

var undecoded = spec{
	layer: Data, name: "Undecoded bytes",
	purpose: "These bytes fit no field: they are too few, too many, or missing from the capture.",
}

// Preview shows the first of size bytes, as quoted text if they read as such, or else in hexadecimal.
func Preview(b []byte, size int) string {
	const textSize, hexSize = 32, 16
	shown := b[:min(len(b), textSize)]
	end := slices.IndexFunc(shown, func(c byte) bool { return c < ' ' || c > '~' })
	switch {
	case end < 0 || end >= 4 && !slices.ContainsFunc(shown[end:], func(c byte) bool { return c != 0 && c != '\n' }):
		return strconv.Quote(string(shown)) + ellipsis(len(shown) < size)
	default:
		shown = shown[:min(len(shown), hexSize)]
		return hex.EncodeToString(shown) + ellipsis(len(shown) < size)
	}
}

func ellipsis(more bool) string {
	if more {
		return "..."
	}
	return ""
}

// spread moves fields to where they stand among markers, the first of which is at position first.
func spread(fields []Field, first int) []Field {
	const between = follow.MarkerInterval - follow.MarkerSize
	var out []Field
	for _, f := range fields {
		for start, end := f.Start, f.End; start < end; {
			passed := (start + between - first) / between
			stop := min(end, first+passed*between)
			f.Start, f.End = start+passed*follow.MarkerSize, stop+passed*follow.MarkerSize
			out = append(out, f)
			start, f.Value = stop, "(continued)"
		}
	}
	return out
}
