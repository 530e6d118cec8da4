package text

import "strings"

// Width is the length of a line of prose.
const Width = 88

// Wrap gives prose as safe lines of at most [Width], the first behind prefix and the rest
// indented as far. A word that is too long stays whole.
func Wrap(prefix, prose string) string {
	var out strings.Builder
	line := prefix
	for word := range strings.SplitSeq(Safe(prose), " ") {
		if len(line)+len(word) > Width && len(line) > len(prefix) {
			out.WriteString(strings.TrimRight(line, " ") + "\n")
			line = strings.Repeat(" ", len(prefix))
		}
		line += word + " "
	}
	return out.String() + strings.TrimRight(line, " ") + "\n"
}
