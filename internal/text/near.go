package text

import (
	"cmp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	maxSuggestions = 5
	// maxTyped is longer than any name, and bounds the work.
	maxTyped = 100
)

// Near gives the few names that typed may have been meant as, the likeliest first: those that
// it is a part of, or else a slip or two away from, whole or in their last part behind a slash.
func Near(typed string, names []string) []string {
	fold := func(s string) string { return strings.NewReplacer("_", "-", " ", "-").Replace(strings.ToLower(s)) }
	if typed = fold(strings.TrimSpace(typed)); len(typed) < 3 || len(typed) > maxTyped {
		return nil
	}
	distances := map[string]int{}
	var near []string
	for _, name := range names {
		folded := fold(name)
		distance := min(levenshtein.ComputeDistance(typed, folded), levenshtein.ComputeDistance(typed, folded[strings.LastIndex(folded, "/")+1:]))
		if strings.Contains(folded, typed) {
			distance = 0
		}
		if distances[name] = distance; distance <= min(1+len(typed)/4, 6) {
			near = append(near, name)
		}
	}
	slices.SortStableFunc(near, func(a, b string) int { return cmp.Compare(distances[a], distances[b]) })
	if far := slices.IndexFunc(near, func(name string) bool { return distances[name] > distances[near[0]]+1 }); far >= 0 {
		near = near[:far]
	}
	return near[:min(len(near), maxSuggestions)]
}
