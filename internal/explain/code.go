package explain

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/iwarp/iwarp/internal/dissect"
	"github.com/iwarp/iwarp/rule"
)

const (
	number    = `(0x[0-9a-f]{1,2}|\d{1,3}|ff)`
	layerWord = `(0x[0-9a-f]{1,2}|\d{1,3}|rdmap?|ddp|llp|mpa)`
	separator = `(?:\s*[/,.:;-]\s*|\s+)`
	equals    = `[\s:=]*`
)

var (
	typedCode = regexp.MustCompile(`(?i)^(?:term(?:inate)?(?: code)?[\s:(]*)?` + layerWord + separator + number + separator + number + `$`)
	// controlWord is the first two or all four bytes of a Terminate, as one number.
	controlWord = regexp.MustCompile(`(?i)^(?:term(?:inate)?[\s:]*)?0x([0-9a-f])([0-9a-f])([0-9a-f]{2})(?:[0-9a-f]{4})?$`)

	labelledCode = regexp.MustCompile(`layer` + equals + layerWord + `\W+(?:e|err(?:or)?[ _]?)?type` + equals + number +
		`\W+(?:e|err(?:or)?[ _]?)?code` + equals + number + `\b`)
	// Without the word before it, such a code would be taken from every date.
	quotedCode = regexp.MustCompile(`terminate.*?\b(\d)/(\d)/(\d{1,3})\b`)

	// Wireshark puts a number in brackets only if it has a name for it, as it has not for most of siw's.
	wiresharkCode = regexp.MustCompile(`Layer: .*\((0x[0-9a-f]+)\)\s+.*Error Types?\b.*(0x[0-9a-f]+)\)?\s+.*Error Code.*(0x[0-9a-f]+)`)
)

func parseCode(whole string) (rule.Code, bool) {
	if m := controlWord.FindStringSubmatch(whole); m != nil {
		return codeOf([]string{"0x" + m[1], "0x" + m[2], "0x" + m[3]})
	}
	if m := typedCode.FindStringSubmatch(whole); m != nil {
		return codeOf(m[1:])
	}
	return rule.Code{}, false
}

// codeOf takes layer, type and code as they were written. The first two have four bits each.
func codeOf(parts []string) (rule.Code, bool) {
	words := map[string]string{"rdma": "0", "rdmap": "0", "ddp": "1", "llp": "2", "mpa": "2", "ff": "255"}
	var values [3]uint8
	for i, part := range parts {
		if part = strings.ToLower(part); words[part] != "" {
			part = words[part]
		}
		value, err := parseNumber(part, []int{4, 4, 8}[i])
		if values[i] = uint8(value); err != nil {
			return rule.Code{}, false
		}
	}
	return rule.Code{Layer: values[0], Type: values[1], Number: values[2]}, true
}

// parseNumber takes decimal, in which a leading zero means nothing, or hexadecimal behind 0x.
func parseNumber(typed string, bits int) (uint64, error) {
	if digits, isHex := strings.CutPrefix(strings.ToLower(typed), "0x"); isHex {
		return strconv.ParseUint(digits, 16, bits)
	}
	return strconv.ParseUint(typed, 10, bits)
}

func codesMatching(s string, patterns ...*regexp.Regexp) (found []Explanation) {
	for _, pattern := range patterns {
		for _, m := range pattern.FindAllStringSubmatch(s, -1) {
			if code, ok := codeOf(m[1:]); ok {
				found = append(found, explainCode(code)...)
			}
		}
	}
	return found
}

func codesIn(line string) []Explanation {
	if code, ok := parseCode(strings.TrimSpace(line)); ok && (code.Defined() || swapped(code).Defined()) {
		return explainCode(code)
	}
	return codesMatching(line, labelledCode, quotedCode)
}

func inWiresharkDetails(pasted string) []Explanation { return codesMatching(pasted, wiresharkCode) }

func swapped(c rule.Code) rule.Code { return rule.Code{Layer: c.Type, Type: c.Layer, Number: c.Number} }

const siwSwaps = "Linux's siw has layer and type exchanged, in what it sends and in what it logs."

// explainCode explains a code whose source is unknown.
func explainCode(code rule.Code) []Explanation {
	other := swapped(code)
	if !code.Defined() && other.Defined() {
		return []Explanation{terminate(other).noting("No RFC defines %v. %s So this is most likely %v, from or to siw.", code, siwSwaps, other)}
	}
	if other != code && other.Defined() {
		return []Explanation{terminate(code).noting("%s If this was read off the wire from siw, it means %v (%s).", siwSwaps, other, dissect.Cause(other))}
	}
	return []Explanation{terminate(code)}
}

func (e Explanation) noting(format string, args ...any) Explanation {
	e.Note = fmt.Sprintf(format, args...)
	return e
}

func terminate(code rule.Code) Explanation {
	e := Explanation{Kind: Terminate, ID: code.String(), Title: fmt.Sprintf("Terminate %v: %s", code, dissect.Cause(code))}
	if !code.Defined() {
		e.Meaning = "A Terminate gives its cause as layer/type/code, but these numbers mean nothing, also with the first two exchanged."
		e.Causes = []string{"The code is a vendor's own, or was copied wrongly."}
		e.Next = []string{decodeCapture}
		return e
	}
	e.Meaning = fmt.Sprintf("The sender of the Terminate ended the connection over an error that its %s layer found. "+
		"As the other end would put it: %s.", [...]string{"RDMAP", "DDP", "MPA"}[code.Layer], code.Meaning())
	for r := range rule.All() {
		if r.Terminates && r.Code == code.Canonical() {
			e.Rules = append(e.Rules, r.ID)
		}
	}
	advice := adviceOn(code)
	e.Causes, e.Next = advice.causes, slices.Concat([]string{checkCapture}, advice.next)
	return e
}
