package explain

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/iwarp/iwarp/internal/dissect"
	"github.com/iwarp/iwarp/internal/judge"
	"github.com/iwarp/iwarp/internal/prose"
	"github.com/iwarp/iwarp/rule"
)

var (
	ruleID = regexp.MustCompile(`(?:rfc\d{4}/[\d.]+|capture|connection|peer)/[a-z-]+`)
	// citation ends the text of a [rule.Error].
	citation = regexp.MustCompile(`\((rfc \d{4} [\d.]+)(?:, terminate (\d+/\d+/\d+))?\)`)
	section  = regexp.MustCompile(`(?i)^rfc[ -]?(\d{4})(?:[\s,]+(?:§|sec(?:tion|\.)?)?\s*([\d.]+))?$`)
)

// rulesNamed takes an ID, its first or last parts, or a section such as "RFC 5041 7.1".
func rulesNamed(whole string) (found []Explanation) {
	if m := section.FindStringSubmatch(whole); m != nil {
		whole = "rfc" + m[1] + "/" + m[2]
	}
	selected, _ := judge.Select([]string{strings.ReplaceAll(whole, "_", "-")}) // an unknown name selects none
	for _, id := range slices.Sorted(maps.Keys(selected)) {
		found = append(found, explainRule(id))
	}
	return found
}

func rulesIn(line string) (found []Explanation) {
	for _, id := range ruleID.FindAllString(line, -1) {
		// The line of a finding about a Terminate has the code, which says more.
		if prose.Of(id) != "" && !strings.HasPrefix(id, "connection/") {
			found = append(found, explainRule(id))
		}
	}
	m := citation.FindStringSubmatch(line)
	if m == nil || found != nil {
		return found
	}
	for r := range rule.All() {
		if strings.EqualFold(r.Section(), m[1]) && (m[2] == "" && !r.Terminates || r.Terminates && m[2] == r.Code.String()) {
			found = append(found, explainRule(r.ID))
		}
	}
	// A section has many rules, and the error does not say which. The code is then the surer guide.
	if code, ok := parseCode(m[2]); ok && len(found) > 1 {
		return []Explanation{terminate(code)}
	}
	// A lost connection has many causes, and its error may name one.
	if known := messagesIn(line); known != nil && (len(found) > 1 || len(found) == 1 && found[0].ID == rule.ConnectionLost.ID) {
		return known
	}
	if len(found) > 1 {
		found[0].Note = "The error cites " + strings.ToUpper(m[1]) + ", which has several rules; each is explained."
	}
	return found
}

func explainRule(id string) Explanation {
	e := Explanation{Kind: Rule, ID: id, Title: id, Meaning: prose.Of(id)}
	for r := range rule.All() {
		if r.ID != id {
			continue
		}
		e.Title = fmt.Sprintf("%s: a %v of %s", id, r.Level, r.Section())
		if r.Terminates {
			e.Meaning += fmt.Sprintf(" A breach draws Terminate %v (%s).", r.Code, dissect.Cause(r.Code))
			e.Causes = causesOf(r)
		} else if r == rule.ConnectionLost {
			e.Causes = []string{
				"The other process was killed, or aborted the connection.",
				"The peer found an error, and reset the connection without a Terminate. Its own log says more.",
				"The peer's host or the network is down, or a firewall or NAT has forgotten the connection.",
			}
		}
	}
	return e
}

// causesOf gives those of the rule's code, unless the rule only borrows that.
func causesOf(r *rule.Rule) []string {
	switch r {
	case rule.ReadDepth:
		return []string{
			"The requester's ORD (initiator_depth) is above the responder's IRD (responder_resources). With MPA revision 1 nothing negotiates them.",
			"The responder left responder_resources at 0.",
		}
	case rule.AtomicAlignment:
		return []string{"The remote address is wrong, or the region's memory is itself not aligned."}
	case rule.SegmentHeader, rule.SegmentOrder, rule.STagConstant, rule.TaggedOffsets, rule.MessageOrder, rule.UntaggedOffsets,
		rule.OpcodeQueue, rule.ReadRequestHeader, rule.ReadResponseRange, rule.RTRFirst,
		rule.AtomicRequestHeader, rule.AtomicOpcode, rule.AtomicResponse, rule.ImmediateSize:
		return []string{brokenStack}
	}
	return adviceOn(r.Code).causes
}
