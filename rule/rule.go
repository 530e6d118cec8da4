// Package rule is the catalogue of the iWARP requirements that the stack enforces, the
// Terminate codes that answer them, and the error that reports a broken one.
//
// The rules are of three kinds. A receiver enforces the first, and those are the ones that
// errors.Is finds in the error of a connection. The second bind a sender, and only an observer of
// the wire can judge them. The third oblige an end to do something, and only a peer that tries can.
package rule

import (
	"fmt"
	"iter"
	"slices"
	"strings"
)

// Level is how strongly an RFC states a rule.
type Level uint8

// The levels of RFC 2119 that a peer can break.
const (
	Must Level = iota
	Should
)

// String gives the RFC 2119 keyword.
func (l Level) String() string {
	if l == Must {
		return "MUST"
	}
	return "SHOULD"
}

// Rule is one requirement. It is an error only so that it can be the target of [errors.Is].
type Rule struct {
	// ID is "rfcNNNN/section/name".
	ID    string
	Level Level
	// Code is the Terminate that answers a breach, if Terminates is set.
	Code       Code
	Terminates bool
}

var catalogue []*Rule

// All lists the catalogue.
func All() iter.Seq[*Rule] { return slices.Values(catalogue) }

// define adds a rule whose breach draws no Terminate.
func define(id string, level Level) *Rule {
	r := &Rule{ID: id, Level: level}
	catalogue = append(catalogue, r)
	return r
}

// fatal adds a MUST whose breach draws the given Terminate.
func fatal(id string, layer, errorType, number uint8) *Rule {
	r := define(id, Must)
	r.Code, r.Terminates = Code{layer, errorType, number}, true
	return r
}

func (r *Rule) Error() string { return r.ID }

// Section cites the rule's source, such as "RFC 5041 7.1".
func (r *Rule) Section() string {
	rfc, rest, _ := strings.Cut(r.ID, "/")
	section, _, _ := strings.Cut(rest, "/")
	return "RFC " + strings.TrimPrefix(rfc, "rfc") + " " + section
}

// Errorf reports a breach of the rule that this end has detected.
func (r *Rule) Errorf(format string, args ...any) error {
	return &Error{Rule: r, Code: r.Code, Detail: fmt.Sprintf(format, args...)}
}
