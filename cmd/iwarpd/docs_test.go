package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/iwarp/iwarp/internal/testenv"
)

// The manual shows output in blocks of this form:
//
//	```console
//	$ iwarpd COMMAND
//	what it prints, with "..." for lines that are left out, or for the rest of a line
//	```
//
// The commands of a page run in their order, in a folder that has pcap-tests.
var consoleBlock = regexp.MustCompile("(?ms)^```console\n(.*?)^```$")

// varying has what differs from run to run, as it is written and as it is matched.
var varying = []struct{ written, pattern string }{
	{`\b0x0000[0-9a-f]{4}\b|\b0000[0-9a-f]{4}\b`, ""},  // no STag, but a small number
	{`\b0x[0-9a-f]{8}\b`, `0x[0-9a-f]{8}`},             // an STag, or the CRC over one
	{`\b[0-9a-f]{8}\b`, `[0-9a-f]{8}`},                 // the same, as bytes
	{`\b127\.0\.0\.1:\d{5}\b`, `127\.0\.0\.1:\d+`},     // a port that the system chose
	{`\b\d+\.\d{2,}(?:[mµ]?s)?`, `[\d.]+(?:[nmµ]?s)?`}, // a time or a rate
	{` +`, ` +`},
}

// patternOf turns the output that a page shows into a pattern for the real one.
func patternOf(shown string) *regexp.Regexp {
	var each []string
	for _, v := range varying {
		each = append(each, "("+v.written+")")
	}
	finder, pattern := regexp.MustCompile(strings.Join(each, "|")), ""
	for line := range strings.Lines(shown) {
		if strings.TrimSpace(line) == "..." {
			pattern += `(?:.*\n)*`
			continue
		}
		line, cut := strings.CutSuffix(strings.TrimSuffix(line, "\n"), " ...")
		for m := finder.FindStringSubmatchIndex(line); m != nil; m = finder.FindStringSubmatchIndex(line) {
			piece := regexp.QuoteMeta(line[m[0]:m[1]])
			for i, v := range varying {
				if m[2+2*i] >= 0 && v.pattern != "" {
					piece = v.pattern
				}
			}
			pattern, line = pattern+regexp.QuoteMeta(line[:m[0]])+piece, line[m[1]:]
		}
		if pattern += regexp.QuoteMeta(line); cut {
			pattern += ".*"
		}
		pattern += `\n`
	}
	return regexp.MustCompile(`\A` + pattern + `\z`)
}

func TestTheManualShowsRealOutput(t *testing.T) {
	shell := testenv.Program(t, "sh", "dash")
	root, err := filepath.Abs("../..")
	pages, _ := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	if err != nil || len(pages) == 0 {
		t.Fatalf("no pages: %v", err)
	}
	for _, page := range append(pages, filepath.Join(root, "README.md")) {
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			source, err := os.ReadFile(page)
			folder := t.TempDir()
			if err == nil {
				err = os.Symlink(filepath.Join(root, "pcap-tests"), filepath.Join(folder, "pcap-tests"))
			}
			if err != nil {
				t.Fatal(err)
			}
			for _, block := range consoleBlock.FindAllSubmatch(source, -1) {
				for _, example := range regexp.MustCompile(`(?m)^\$ `).Split(string(block[1]), -1)[1:] {
					command, shown, _ := strings.Cut(example, "\n")
					cmd := exec.CommandContext(t.Context(), shell, "-c", command)
					cmd.Dir, cmd.Env = folder, append(os.Environ(), "GORACE=atexit_sleep_ms=0")
					// The status is no part of what a page shows, and a failure's message is compared.
					if out, _ := cmd.CombinedOutput(); !patternOf(shown).Match(out) {
						t.Errorf("$ %s\nprints\n%s\nbut the page shows\n%s", command, out, shown)
					}
				}
			}
		})
	}
}

func TestOnlyWhatVariesIsMasked(t *testing.T) {
	pattern := patternOf("...\nSTag 0x7ae8890a, MSN 00000001 at 127.0.0.1:45678\nRFC 5041 7.1 in  0.25 s ...\n")
	const actual = "first\nSTag 0x0000aaaa, MSN 00000001 at 127.0.0.1:9\nRFC 5041 7.1 in 12.50 s, and more\n"
	if !pattern.MatchString(actual) {
		t.Errorf("%v does not match", pattern)
	}
	for old, changed := range map[string]string{"00000001": "00000002", "7.1": "7.2", "STag": "tag", "more\n": "more\nlines\n"} {
		if pattern.MatchString(strings.Replace(actual, old, changed, 1)) {
			t.Errorf("%q passes for %q", changed, old)
		}
	}
}
