package interop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// result is how a test went in the guest.
type result struct {
	name     string
	action   string // "pass", "fail" or "skip"; empty if it never ended
	seconds  float64
	output   strings.Builder
	subtests []*result
}

// framing matches the lines that the testing package prints again on the host.
var framing = regexp.MustCompile(`^\s*(=== [A-Z]+ |--- [A-Z]+: |(PASS|FAIL)\n)`)

// parseResult reads the output of a test binary that ran one top-level test with -test.v=test2json.
func parseResult(output []byte, name string) (*result, error) {
	convert := exec.Command("go", "tool", "test2json", "-t")
	convert.Stdin = bytes.NewReader(output)
	events, err := convert.Output()
	if err != nil {
		return nil, fmt.Errorf("go tool test2json: %w", err)
	}
	root := &result{name: name}
	for line := range bytes.Lines(events) {
		var event struct {
			Action, Test, Output string
			Elapsed              float64
		}
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, err
		}
		switch r := root.closest(event.Test); event.Action {
		case "run":
			if r.name != event.Test {
				r.subtests = append(r.subtests, &result{name: event.Test})
			}
		case "output":
			if !framing.MatchString(event.Output) {
				r.output.WriteString(event.Output)
			}
		case "pass", "fail", "skip":
			if event.Test != "" || event.Action == "fail" {
				r.action = event.Action
			}
			r.seconds = max(r.seconds, event.Elapsed)
		}
	}
	return root, nil
}

// closest finds the named test, or else its nearest ancestor.
func (r *result) closest(name string) *result {
	for _, sub := range r.subtests {
		if name == sub.name || strings.HasPrefix(name, sub.name+"/") {
			return sub.closest(name)
		}
	}
	return r
}

func (r *result) report(t *testing.T) {
	t.Helper()
	fmt.Fprint(t.Output(), r.output.String())
	for _, sub := range r.subtests {
		t.Run(strings.TrimPrefix(sub.name, r.name+"/"), sub.report)
	}
	switch r.action {
	case "pass":
		if r.seconds >= 1 {
			fmt.Fprintf(t.Output(), "%.0f s in the guest\n", r.seconds)
		}
	case "skip":
		t.SkipNow()
	case "fail":
		t.Fail()
	default:
		t.Error("it did not finish in the guest")
	}
}

// A harness that lost a failure would make every other test here worthless.
func TestParseResult(t *testing.T) {
	const output = "\x16=== RUN   TestA\n" +
		"\x16=== RUN   TestA/good\n\x16--- PASS: TestA/good (1.50s)\n" +
		"\x16=== RUN   TestA/bad/x\n    a_test.go:1: wrong\n\x16--- FAIL: TestA/bad/x (0.00s)\n" +
		"\x16=== RUN   TestA/cut\npanic: oops\n"
	root, err := parseResult([]byte(output), "TestA")
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprintf("%q", root.action)
	for _, sub := range root.subtests {
		got += fmt.Sprintf(" %s %q %q", sub.name, sub.action, strings.TrimSpace(sub.output.String()))
	}
	if want := `"" TestA/good "pass" "" TestA/bad/x "fail" "a_test.go:1: wrong" TestA/cut "" "panic: oops"`; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
