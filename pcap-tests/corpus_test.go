// Package pcaptests checks the capture checker against a corpus; README.md says how to add to it.
package pcaptests

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	"github.com/iwarp/iwarp/internal/judge"
	"github.com/iwarp/iwarp/internal/prose"
	"github.com/iwarp/iwarp/internal/transcript"
	"github.com/iwarp/iwarp/internal/verdict"
	"github.com/iwarp/iwarp/rule"
)

var update = flag.Bool("update", false, "write the generated captures and the expected results")

// fataler is what testing and rapid have in common.
type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

func check(t fataler, file []byte) *judge.Verdict {
	t.Helper()
	v, err := judge.Check(bytes.NewReader(file), judge.Options{})
	if err != nil {
		t.Fatalf("check: %v", err)
	}
	return v
}

func report(t fataler, name string, file []byte) string {
	var out strings.Builder
	verdict.WriteText(&out, verdict.File{Name: filepath.Base(name), Verdict: check(t, file)})
	return out.String()
}

func load(t fataler, name string) []byte {
	t.Helper()
	file, err := os.ReadFile(name)
	if err != nil {
		t.Fatalf("%v; for a new case, run go test ./pcap-tests -update and review what it writes", err)
	}
	return file
}

func golden(t *testing.T, name string, got []byte) {
	t.Helper()
	if *update {
		if err := os.WriteFile(name, got, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if want := load(t, name); !bytes.Equal(got, want) {
		t.Errorf("%s is out of date; it has\n%q\nbut should have\n%q", name, want, got)
	}
}

// captures lists the captures in the folders that a pattern names.
func captures(pattern string) []string {
	names, _ := filepath.Glob(pattern + "/*") // the patterns are well-formed
	return slices.DeleteFunc(names, func(name string) bool {
		return strings.HasSuffix(name, ".expected") || strings.HasPrefix(name, "testdata")
	})
}

func recorded() []string { return append(captures("siw"), captures("own")...) }

// counts sums the messages of all connections by kind.
func counts(v *judge.Verdict) map[string]int {
	sums := map[string]int{}
	for _, c := range v.Connections {
		for kind, n := range verdict.Messages(c) {
			if n > 0 {
				sums[kind] += n
			}
		}
	}
	return sums
}

// found lists the rules with findings of a severity.
func found(v *judge.Verdict, severity judge.Severity) []string {
	var ids []string
	for _, f := range v.Findings {
		if f.Severity == severity {
			ids = append(ids, f.Rule)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// gist is what must not depend on how a capture is stored.
func gist(v *judge.Verdict) string {
	return fmt.Sprint(len(v.Connections), counts(v), found(v, judge.Violation))
}

func TestYieldsTheExpectedResult(t *testing.T) {
	for _, name := range captures("*") {
		t.Run(name, func(t *testing.T) { golden(t, name+".expected", []byte(report(t, name, load(t, name)))) })
	}
}

func TestEveryRuleHasItsSentence(t *testing.T) {
	var ids []string
	for r := range rule.All() {
		ids = append(ids, r.ID)
	}
	for _, r := range judge.Rules() {
		ids = append(ids, r.ID)
	}
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		if prose.Of(id) == "" {
			t.Errorf("package prose lacks %s", id)
		}
	}
	for _, id := range prose.IDs() {
		if !slices.Contains(ids, id) {
			t.Errorf("package prose has %s, which is no rule", id)
		}
	}
}

func FuzzCheck(f *testing.F) {
	for _, name := range captures("*") {
		if file := load(f, name); len(file) < 20_000 {
			f.Add(file)
		}
	}
	f.Fuzz(func(t *testing.T, file []byte) { survive(t, file) })
}

func TestDamagedBytesAreSurvived(t *testing.T) {
	names := slices.DeleteFunc(captures("*"), func(name string) bool { return len(load(t, name)) > 20_000 })
	rapid.Check(t, func(t *rapid.T) {
		file := load(t, rapid.SampledFrom(names).Draw(t, "file"))
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		for range 1 + random.IntN(8) {
			file[random.IntN(len(file))] = []byte{0, 1, 0xff, byte(random.Uint32())}[random.IntN(4)]
		}
		survive(t, file)
	})
}

// survive checks and decodes any bytes, none of which may reach the terminal as they are.
func survive(t fataler, file []byte) {
	var out strings.Builder
	if v, err := judge.Check(bytes.NewReader(file), judge.Options{}); err == nil {
		verdict.WriteText(&out, verdict.File{Verdict: v})
	}
	_ = transcript.New(&out, transcript.Options{Bytes: true}).Follower().Read(bytes.NewReader(file))
	if at := strings.IndexFunc(out.String(), func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }); at >= 0 {
		t.Fatalf("the output has %q", out.String()[at])
	}
}
