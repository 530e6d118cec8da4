package explain

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// enum is an enumeration of rdma-core, whose values programs print as names, numbers or texts.
type enum struct {
	kind Kind
	noun string
	// prefixes has the one of rdma-core first.
	prefixes []string
	// name and numbered find a name and a number in a line, and labelled what may stand before one.
	name, numbered, labelled *regexp.Regexp
	// values are in the order of their numbers.
	values []value
}

type value struct {
	name string
	// texts are what rdma-core and the kernel print for it, in lower case.
	texts   []string
	meaning string
	advice
}

func (e *enum) explain(number int) Explanation {
	v := &e.values[number]
	id := e.prefixes[0] + v.name
	return Explanation{
		Kind: e.kind, ID: id, Title: fmt.Sprintf("%s: %s %d", id, e.noun, number),
		Meaning: v.meaning, Causes: v.causes, Next: v.next,
	}
}

func (e *enum) names() (names []string) {
	for _, v := range e.values {
		names = append(names, e.prefixes[0]+v.name)
	}
	return names
}

func (e *enum) find(matches func(*value) bool) (found []Explanation) {
	for i := range e.values {
		if matches(&e.values[i]) {
			found = append(found, e.explain(i))
		}
	}
	return found
}

func (e *enum) byNumber(typed string) []Explanation {
	if number, err := parseNumber(typed, 8); err == nil && int(number) < len(e.values) && (len(typed) <= 2 || typed[1]|' ' == 'x') {
		return []Explanation{e.explain(int(number))}
	}
	return nil
}

// named takes a number, a text, or a name with or without its prefix, in any case.
func (e *enum) named(whole string) []Explanation {
	whole = e.labelled.ReplaceAllString(whole, "")
	name := strings.ToUpper(strings.NewReplacer(" ", "_", "-", "_").Replace(whole))
	for _, prefix := range e.prefixes {
		name = strings.TrimPrefix(name, prefix)
	}
	return append(e.byNumber(whole), e.find(func(v *value) bool {
		return name == v.name || name+"_ERR" == v.name || slices.ContainsFunc(v.texts, func(t string) bool { return strings.EqualFold(t, whole) })
	})...)
}

// in takes a line in lower case. It prefers a name to a text, and that to a number.
func (e *enum) in(line string) (found []Explanation) {
	for _, name := range e.name.FindAllString(line, -1) {
		found = appendNew(found, e.named(name)...)
	}
	if found == nil {
		found = e.find(func(v *value) bool {
			return slices.ContainsFunc(v.texts, func(t string) bool {
				return strings.Contains(line, t) && (!slices.Contains(commonTexts, t) || completionWords.MatchString(line))
			})
		})
	}
	if m := e.numbered.FindStringSubmatch(line); found == nil && m != nil {
		return e.byNumber(m[1])
	}
	return found
}
