package junit_test

import (
	"encoding/xml"
	"strings"
	"testing"

	"github.com/iwarp/iwarp/internal/junit"
)

func TestAnyTextStaysText(t *testing.T) {
	var out strings.Builder
	err := junit.Write(&out, junit.Suite{Name: "a", Cases: []junit.Case{
		{Name: "good"}, {Name: "left out", Result: junit.Skip}, {Name: "bad", Result: junit.Fail, Message: `"/><x>`, Detail: "\x00]]>"},
	}})
	if err != nil {
		t.Fatal(err)
	}
	var got struct {
		Tests    int `xml:"tests,attr"`
		Skipped  int `xml:"skipped,attr"`
		Failures []struct {
			Message string `xml:"message,attr"`
		} `xml:"testsuite>testcase>failure"`
	}
	err = xml.Unmarshal([]byte(out.String()), &got)
	if err != nil || got.Tests != 3 || got.Skipped != 1 || len(got.Failures) != 1 || got.Failures[0].Message != `"/><x>` {
		t.Errorf("%v, from\n%s", err, out.String())
	}
}
