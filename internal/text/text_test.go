package text_test

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/iwarp/iwarp/internal/text"
)

func TestSafe(t *testing.T) {
	for raw, want := range map[string]string{
		"":                     "",
		`C:\dir "größe" 日本`:    `C:\dir "größe" 日本`,
		"\x1b]0;title\a":       `\x1b]0;title\a`,
		"a\r\nb\tc\x00\x7f":    `a\r\nb\tc\x00\x7f`,
		"\u009b2J":             `\u009b2J`,
		"\x9b2J\xff":           `\x9b2J\xff`,
		"\u202egpj.exe\u2028":  `\u202egpj.exe\u2028`,
		"a real \ufffd is not": "a real \ufffd is not",
	} {
		if got := text.Safe(raw); got != want {
			t.Errorf("Safe(%q) = %q, want %q", raw, got, want)
		}
	}
}

func TestSafeLeavesOnlyPrintableText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		raw := append([]byte(rapid.String().Draw(t, "runes")), rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")...)
		safe := text.Safe(raw)
		if !utf8.ValidString(safe) || strings.ContainsFunc(safe, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Fatalf("Safe gave %q", safe)
		}
		if again := text.Safe(safe); again != safe {
			t.Fatalf("a second call made %q of %q", again, safe)
		}
	})
}

func TestCount(t *testing.T) {
	for n, want := range []string{"0 bytes", "1 byte", "2 bytes"} {
		if got := text.Count(n, "byte"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
