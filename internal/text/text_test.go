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

func TestSize(t *testing.T) {
	for bytes, want := range map[int]string{0: "0 B", 1023: "1023 B", 1024: "1 KiB", 1536: "1536 B", 8 << 20: "8 MiB"} {
		if got := text.Size(bytes); got != want {
			t.Errorf("Size(%d) is %q, want %q", bytes, got, want)
		}
	}
}

func TestWrap(t *testing.T) {
	long := strings.Repeat("x", text.Width)
	if got, want := text.Wrap("- ", "a  \x1b "+long+" b"), "- a  \\x1b\n  "+long+"\n  b\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNear(t *testing.T) {
	names := []string{"rfc5044/4.1/padding", "rfc5044/4.4/crc", "IBV_WC_SUCCESS"}
	for typed, want := range map[string]string{"pading": names[0], "rfc5044/4.3/crc": names[1], "ibv wc succesz": names[2], "banana": "", "": ""} {
		if got := strings.Join(text.Near(typed, names), " "); got != want {
			t.Errorf("Near(%q) is %q, want %q", typed, got, want)
		}
	}
}
