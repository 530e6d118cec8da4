// Package junit writes test results in the XML form that CI systems display.
package junit

import (
	"encoding/xml"
	"io"
	"os"
	"time"
)

// Result is how a case came out.
type Result uint8

// The results. Error is for a case that could not be run.
const (
	Pass Result = iota
	Fail
	Skip
	Error
)

// Case is one test.
type Case struct {
	Name   string
	Result Result
	// Message says in one line why the case did not pass, and Detail adds any more.
	Message, Detail string
	Duration        time.Duration
}

// Suite is a named group of cases.
type Suite struct {
	Name  string
	Cases []Case
}

type totals struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Errors   int `xml:"errors,attr"`
	Skipped  int `xml:"skipped,attr"`
}

type document struct {
	XMLName xml.Name `xml:"testsuites"`
	totals
	Suites []suiteElement `xml:"testsuite"`
}

type suiteElement struct {
	Name string `xml:"name,attr"`
	totals
	Cases []caseElement `xml:"testcase"`
}

type caseElement struct {
	Name    string  `xml:"name,attr"`
	Class   string  `xml:"classname,attr"`
	Seconds float64 `xml:"time,attr"`
	Failure *reason `xml:"failure"`
	Error   *reason `xml:"error"`
	Skipped *reason `xml:"skipped"`
	Output  string  `xml:"system-out,omitempty"`
}

type reason struct {
	Message string `xml:"message,attr"`
	Detail  string `xml:",chardata"`
}

func (t *totals) count(result Result) {
	t.Tests++
	switch result {
	case Fail:
		t.Failures++
	case Error:
		t.Errors++
	case Skip:
		t.Skipped++
	}
}

func (c Case) element(class string) caseElement {
	// Whole milliseconds never come out with an exponent, which some readers refuse.
	e := caseElement{Name: c.Name, Class: class, Seconds: float64(c.Duration.Milliseconds()) / 1000}
	switch why := (&reason{c.Message, c.Detail}); c.Result {
	case Pass:
		e.Output = c.Detail
	case Fail:
		e.Failure = why
	case Error:
		e.Error = why
	case Skip:
		e.Skipped = why
	}
	return e
}

// Write writes the suites as one document. Any text is safe in it.
func Write(w io.Writer, suites ...Suite) error {
	var d document
	for _, suite := range suites {
		e := suiteElement{Name: suite.Name}
		for _, c := range suite.Cases {
			d.count(c.Result)
			e.count(c.Result)
			e.Cases = append(e.Cases, c.element(suite.Name))
		}
		d.Suites = append(d.Suites, e)
	}
	body, err := xml.MarshalIndent(d, "", "  ")
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, xml.Header+string(body)+"\n")
	return err
}

// WriteFile writes the suites to a file.
func WriteFile(name string, suites ...Suite) error {
	file, err := os.Create(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := Write(file, suites...); err != nil {
		return err
	}
	return file.Close()
}
