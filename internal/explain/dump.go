package explain

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/iwarp/iwarp/internal/text"
)

var (
	// dumpRow is an offset and what follows it, perhaps quoted in a mail.
	dumpRow = regexp.MustCompile(`(?i)^([\s>]*)(?:0x)?([0-9a-f]{4,8})(:?)(\s+([0-9a-f]{2,8})(?:\s.*)?)?$`)
	// joinedRow starts a row of xxd or tcpdump that a shell has put on one line with the rest.
	joinedRow = regexp.MustCompile(`(?i) ((?:0x[0-9a-f]{3}|[0-9a-f]{7})0: )`)
	token     = regexp.MustCompile(`\S+`)
)

const (
	// maxTokens is more than any tool puts in a row, and bounds the search for its text column.
	maxTokens = 300
	// wordDumpDigits is the length of an offset of plain hexdump and od.
	wordDumpDigits = 7
)

// row is a line of a dump. One without bytes gives the total length.
type row struct {
	line           int
	indent, offset string
	bytes          []byte
	// repeats tells that a "*" stood before it, for copies of the row before.
	repeats bool
}

// parseDump reads the output of Wireshark, tshark, tcpdump, xxd, hexdump and od, and skips the
// lines around it. It gives nil if the text is no such dump.
func parseDump(pasted string) ([][]byte, error) {
	if !strings.Contains(strings.TrimSpace(pasted), "\n") {
		pasted = joinedRow.ReplaceAllString(pasted, "\n$1")
	}
	var rows []row
	var columns columns
	repeats := false
	for i, line := range strings.Split(pasted, "\n") {
		line = strings.TrimRight(line, " \t")
		m := dumpRow.FindStringSubmatch(line)
		if m == nil || rows == nil && !opensDump(m[2], m[3] != "", m[4], m[5]) {
			repeats = repeats || strings.Trim(line, " \t>") == "*"
			continue
		}
		b, ok := columns.bytes(m[4])
		if !ok && rows == nil && len(b) < controlSize {
			continue // a sentence that starts with numbers
		} else if !ok {
			return nil, fmt.Errorf("line %d is not all bytes in hexadecimal: %.60q", i+1, line)
		}
		// Plain hexdump and od -x print words in the machine's order.
		if len(m[2]) == wordDumpDigits && m[3] == "" && len(m[5]) == 4 && !columns.hasText {
			b = reverseGroups(b, 2)
		}
		rows, repeats = append(rows, row{i + 1, m[1], m[2], b, repeats}), false
	}
	return inEitherRadix(rows)
}

// inEitherRadix allows for od, whose offsets look like hexdump's but are octal.
func inEitherRadix(rows []row) ([][]byte, error) {
	blocks, err := assemble(rows, 16)
	if rows == nil || len(rows[0].offset) != wordDumpDigits {
		return blocks, err
	}
	switch octal, octalErr := assemble(rows, 8); {
	case octalErr != nil:
	case err != nil:
		blocks, err = octal, nil
	case !slices.EqualFunc(blocks, octal, bytes.Equal):
		return nil, errors.New("it is unclear how many lines the '*' stands for, since the offsets may be octal; dump again with -v")
	}
	return blocks, err
}

// opensDump tells an offset from the first group of bare bytes.
func opensDump(offset string, colon bool, rest, group string) bool {
	if group == "" || len(group)%2 != 0 || !strings.HasSuffix(offset, "0") {
		return false
	}
	return colon || len(group) < len(offset) && len(group) <= 4 && (strings.Trim(offset, "0") == "" || len(offset) > 4 || strings.HasPrefix(rest, "  "))
}

// columns tells a row's bytes from the text beside them, which may look like more bytes.
type columns struct{ hasText bool }

func (c *columns) bytes(rest string) (b []byte, ok bool) {
	tokens := token.FindAllStringIndex(rest, maxTokens)
	width := func(i int) int { return tokens[i][1] - tokens[i][0] }
	allHex, setOff := isHex(strings.Join(strings.Fields(rest), "")), false
	for i, at := range tokens {
		group, err := hex.DecodeString(rest[at[0]:at[1]])
		if err != nil {
			return b, setOff // the text does not match, so it was edited or cut
		}
		if b = append(b, group...); i+1 == len(tokens) {
			break
		}
		beside := rest[at[1]:]
		setOff = strings.HasPrefix(beside, "  ") || strings.HasPrefix(beside, "\t") || width(i+1) > width(0)
		if allHex && !setOff && !c.hasText || len(beside) > 4*maxTokens {
			continue
		}
		// xxd -e has each group reversed, which only the text shows.
		for _, candidate := range [][]byte{b, reverseGroups(b, width(0)/2)} {
			if visible(string(candidate)) == visible(beside) {
				c.hasText = true
				return candidate, true
			}
		}
	}
	return b, len(tokens) < maxTokens
}

// visible keeps the characters that every tool shows as themselves, and none uses otherwise.
func visible(s string) string {
	return string(slices.DeleteFunc([]byte(s), func(c byte) bool { return c <= ' ' || c > '~' || strings.IndexByte(".|<>", c) >= 0 }))
}

func reverseGroups(b []byte, size int) []byte {
	b = slices.Clone(b)
	for group := range slices.Chunk(b, size) {
		slices.Reverse(group)
	}
	return b
}

// block is the rows of one packet, or of one direction of a stream.
type block struct {
	indent      string
	start       int
	bytes, last []byte
}

func (b *block) end() int { return b.start + len(b.bytes) }

// assemble joins rows by their offsets. Wireshark's view of a stream has two runs of them, one of
// which is indented.
func assemble(rows []row, radix int) ([][]byte, error) {
	var blocks []*block
	var current, other *block
	total := 0
	for _, r := range rows {
		parsed, err := strconv.ParseInt(r.offset, radix, 32)
		offset := int(parsed)
		if other != nil && offset == other.end() && (offset != current.end() || r.indent == other.indent && r.indent != current.indent) {
			current, other = other, current
		}
		switch {
		case err != nil:
			return nil, fmt.Errorf("line %d has the offset %s, which is out of range", r.line, r.offset)
		case current == nil || offset == 0:
			current, other = &block{indent: r.indent, start: offset}, current
			blocks = append(blocks, current)
		case r.repeats && offset > current.end() && len(current.last) > 0:
			if total += offset - current.end(); total > MaxInput {
				return nil, fmt.Errorf("the dump stands for more than the limit of %s", text.Size(MaxInput))
			}
			missing := offset - current.end()
			current.bytes = append(current.bytes, bytes.Repeat(current.last, missing/len(current.last)+1)[:missing]...)
		case r.bytes == nil && offset == current.end()-1 && len(current.bytes) > 1: // half a word
			current.bytes = current.bytes[:len(current.bytes)-1]
		case offset != current.end():
			return nil, fmt.Errorf("line %d has the offset %s, but the lines before it end at %#x; one is missing or cut short", r.line, r.offset, current.end())
		}
		current.bytes, current.last = append(current.bytes, r.bytes...), r.bytes
	}
	var all [][]byte
	for _, b := range blocks {
		all = append(all, b.bytes)
	}
	return all, nil
}
