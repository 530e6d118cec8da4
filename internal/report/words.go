package report

import (
	"fmt"
	"strings"

	"github.com/iwarp/iwarp/internal/text"
)

func sentence(s string) string {
	if s == "" {
		return ""
	}
	return strings.ToUpper(s[:1]) + s[1:] + "."
}

// count is [text.Count] with commas between the thousands, for nouns such as "Send with Invalidate".
func count[T int | uint64](n T, noun string) string {
	noun, qualifier, qualified := strings.Cut(noun, " with ")
	_, counted, _ := strings.Cut(text.Count(n, noun), " ")
	if strings.HasSuffix(noun, "Data") {
		counted = noun
	}
	if qualified {
		counted += " with " + qualifier
	}
	return thousands(n) + " " + counted
}

func thousands[T int | uint64](n T) string {
	digits := fmt.Sprint(n)
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

func list(items []string) string {
	if last := len(items) - 1; last > 0 {
		return strings.Join(items[:last], ", ") + " and " + items[last]
	}
	return strings.Join(items, "")
}
