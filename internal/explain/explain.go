// Package explain turns what a failure leaves behind into words and likely causes: a Terminate
// code, a line of a log, a status, an event, a rule's ID, or bytes in hexadecimal.
package explain

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/iwarp/iwarp/internal/annotate"
	"github.com/iwarp/iwarp/internal/dissect"
	"github.com/iwarp/iwarp/internal/prose"
	"github.com/iwarp/iwarp/internal/text"
)

// MaxInput is the size of the longest text, and of the most bytes that a dump may stand for.
const MaxInput = 1 << 20

// Kind is what sort of thing has been explained.
type Kind string

// The kinds.
const (
	Terminate Kind = "terminate"
	Status    Kind = "status"
	Event     Kind = "event"
	Rule      Kind = "rule"
	Message   Kind = "message"
	Bytes     Kind = "bytes"
	Term      Kind = "term"
)

// Explanation is one thing in words.
type Explanation struct {
	Kind Kind `json:"kind"`
	// ID is its usual name, such as "1/2/2" or "IBV_WC_WR_FLUSH_ERR".
	ID      string `json:"id"`
	Title   string `json:"title"`
	Meaning string `json:"meaning,omitempty"`
	// Note is about the way in which it was reported.
	Note   string   `json:"note,omitempty"`
	Causes []string `json:"causes,omitempty"`
	// Rules has the IDs of those whose breach draws a Terminate's code.
	Rules []string `json:"rules,omitempty"`
	// Next has commands to try.
	Next []string `json:"next,omitempty"`
	annotate.Unit
}

// UnknownError reports a text in which nothing was recognised.
type UnknownError struct {
	Text string
	// Suggestions has the names that come close.
	Suggestions []string
}

func (e *UnknownError) Error() string { return fmt.Sprintf("nothing is known about %.60q", e.Text) }

var errCapture = errors.New("this is a capture file, which 'iwarpd decode' and 'iwarpd check' read")

// Read explains the text of a file or a pipe.
func Read(input io.Reader) ([]Explanation, error) {
	raw, err := io.ReadAll(io.LimitReader(transform.NewReader(input, encoding.BOMOverride(transform.Nop)), MaxInput+1))
	switch {
	case err != nil:
		return nil, err
	case isCapture(raw):
		return nil, errCapture
	}
	return Text(string(raw))
}

// Words explains the arguments of a command: several names or codes, or else the words of one text.
func Words(words []string) (found []Explanation, err error) {
	for _, w := range words {
		named := byName(w)
		if named == nil || !strings.ContainsAny(w, "/_") {
			return Text(strings.Join(words, " "))
		}
		found = appendNew(found, named...)
	}
	return found, nil
}

// Text explains all that it recognises in a text, each thing once.
func Text(pasted string) ([]Explanation, error) {
	if len(pasted) > MaxInput {
		return nil, fmt.Errorf("the text is longer than the limit of %s; pass only the lines in question", text.Size(MaxInput))
	}
	pasted = tidy(pasted)
	whole := strings.Trim(pasted, " \t\n\"'`“”‘’()[].,;!?")
	if whole == "" {
		return nil, errors.New("there is nothing to explain: the text is empty")
	}
	if found := byName(whole); found != nil {
		return found, nil
	}
	switch blocks, err := parseHex(pasted); {
	case err != nil:
		return nil, err
	case blocks != nil:
		return explainBlocks(blocks)
	}
	var found []Explanation
	seen := map[string]bool{}
	for line := range strings.Lines(strings.ToLower(pasted)) {
		if !seen[line] {
			found, seen[line] = appendNew(found, inLine(line)...), true
		}
	}
	if found = appendNew(found, inWiresharkDetails(pasted)...); found == nil {
		return nil, &UnknownError{whole, text.Near(whole, Names())}
	}
	return found, nil
}

var colour = regexp.MustCompile(`\x1b\[[0-9;]*[mK]`)

// tidy undoes what terminals, mail, chat and web pages do to a text.
func tidy(pasted string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\r':
			return '\n'
		case unicode.Is(unicode.Zs, r):
			return ' '
		case unicode.Is(unicode.Cf, r):
			return -1
		}
		return r
	}, strings.ReplaceAll(colour.ReplaceAllString(pasted, ""), "\r\n", "\n"))
}

// byName explains a text that is just a code, a number or a name.
func byName(whole string) []Explanation {
	if code, ok := parseCode(whole); ok {
		return explainCode(code)
	}
	if found := slices.Concat(statuses.named(whole), events.named(whole)); len(found) > 0 {
		if len(found) > 1 {
			found[0].Note = "This can be a completion status or a connection event, so both are explained."
		}
		return found
	}
	// A bare number is too seldom one of these.
	if found := asyncEvents.named(whole); found != nil && strings.ContainsAny(whole, "_ ") {
		return found
	}
	return append(termNamed(whole), rulesNamed(whole)...)
}

func termNamed(whole string) []Explanation {
	for _, t := range dissect.Terms {
		if strings.EqualFold(t.Word, whole) {
			return []Explanation{{Kind: Term, ID: t.Word, Title: t.Word, Meaning: t.Meaning}}
		}
	}
	return nil
}

// inLine takes a line in lower case. It gives the first reading that finds anything, since one of
// our own errors also has a code in it, and a status its number.
func inLine(line string) []Explanation {
	for _, find := range []func(string) []Explanation{inSiwLine, rulesIn, codesIn, statuses.in, asyncEvents.in, events.in, messagesIn} {
		if found := find(line); len(found) > 0 {
			return found
		}
	}
	return nil
}

func appendNew(found []Explanation, more ...Explanation) []Explanation {
	for _, e := range more {
		if !slices.ContainsFunc(found, func(old Explanation) bool { return old.ID == e.ID }) {
			found = append(found, e)
		}
	}
	return found
}

// Names lists the statuses, events and rules.
func Names() []string {
	return slices.Concat(statuses.names(), events.names(), asyncEvents.names(), prose.IDs())
}
