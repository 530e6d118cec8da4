// Package text puts values into words for a terminal.
package text

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Safe keeps bytes from a peer, a capture or a user on one line, and from steering a terminal.
// Control characters, invisible ones and invalid UTF-8 become Go's escapes. Backslashes stay as
// they are, so that paths remain readable and a second call changes nothing.
func Safe[T ~string | ~[]byte](raw T) string {
	var safe strings.Builder
	for rest := string(raw); rest != ""; {
		r, size := utf8.DecodeRuneInString(rest)
		if unicode.IsPrint(r) && (r != utf8.RuneError || size > 1) {
			safe.WriteString(rest[:size])
		} else {
			safe.WriteString(strings.Trim(strconv.Quote(rest[:size]), `"`))
		}
		rest = rest[size:]
	}
	return safe.String()
}

// Count gives a number with its noun: "1 byte", "2 bytes".
func Count[T ~int | ~int64 | ~uint32 | ~uint64](n T, noun string) string {
	switch {
	case n == 1:
		return "1 " + noun
	case n < 0:
		return strconv.FormatInt(int64(n), 10) + " " + noun + "s"
	}
	return strconv.FormatUint(uint64(n), 10) + " " + noun + "s"
}
