package conform

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

var rfcPrefix = regexp.MustCompile(`^(?:rfc[ -]?)?(\d{4})(?:$|/|:? +(?:§ ?|section )?(\d))`)

// matching gives the cases that a name selects. It is an RFC, a section with those below it, the
// ID of a case or of its rule, or a pattern with '*'.
func matching(typed string) ([]*Case, error) {
	name := strings.ToLower(strings.TrimSpace(typed))
	name = strings.TrimRight(rfcPrefix.ReplaceAllString(name, "rfc$1/$2"), "/.")
	pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(name), `\*`, ".*") + `($|[/.])`)
	var found []*Case
	for _, c := range All() {
		if c.ID == name {
			return []*Case{c}, nil
		}
		if pattern.MatchString(c.ID) || c.Rule.ID == name {
			found = append(found, c)
		}
	}
	if found != nil {
		return found, nil
	}
	if at := slices.IndexFunc(All(), func(c *Case) bool { return path.Base(c.ID) == path.Base(name) }); at >= 0 {
		return nil, fmt.Errorf("no case matches %.80q; did you mean %s?", typed, All()[at].ID)
	}
	return nil, fmt.Errorf("no case matches %.80q; give an RFC (rfc5041), a section (rfc5041/7.1) or an ID from 'iwarpd conform --list'", typed)
}

func matchingAny(names []string) (map[*Case]bool, error) {
	set := map[*Case]bool{}
	for _, name := range names {
		cases, err := matching(name)
		if err != nil {
			return nil, err
		}
		for _, c := range cases {
			set[c] = true
		}
	}
	return set, nil
}

// Select gives the cases that the names select, or all if there are none, without the excluded.
func Select(names, excluded []string) ([]*Case, error) {
	in, err := matchingAny(names)
	if err != nil {
		return nil, err
	}
	out, err := matchingAny(excluded)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(All()), func(c *Case) bool { return len(names) > 0 && !in[c] || out[c] }), nil
}

// IsName reports whether text was meant to select cases, and is no address.
func IsName(text string) bool {
	_, err := matching(text)
	return err == nil && strings.HasPrefix(strings.ToLower(text), "rfc")
}
