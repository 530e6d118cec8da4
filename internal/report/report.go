// Package report makes one offline HTML page that explains a capture.
//
// It reads the capture twice, so that memory does not grow with it. The first reading (survey.go)
// judges and measures; from that a plan picks what the page has room for (plan.go); the second
// reading collects that (collect.go). The page itself is the files under page/.
package report

import (
	"bytes"
	"errors"
	"io"
)

// Source passes read a capture from its start. It is called twice.
type Source func(read func(io.Reader) error) error

// Bytes is a capture in memory.
func Bytes(capture []byte) Source {
	return func(read func(io.Reader) error) error { return read(bytes.NewReader(capture)) }
}

// Page is a capture, explained.
type Page struct {
	// Name is the capture's, safe to print.
	Name string
	// Headline says how the connections fared, and Judgement whether the RFCs were kept.
	Headline, Judgement string
	// LeftOut has a sentence for each kind of thing that the page had no room for.
	LeftOut []string

	tone tone
	// findings are those about the file.
	findings []*finding
	data     data
}

var errChanged = errors.New("the capture changed while it was being read")

// Read explains a capture. One that is cut short gets a warning on the page, not an error.
func Read(name string, source Source) (*Page, error) {
	return read(name, source, defaultLimits)
}

func read(name string, source Source, limits limits) (*Page, error) {
	s := new(survey)
	if err := source(s.read); err != nil {
		return nil, err
	}
	c := newCollector(s, limits)
	if err := source(c.read); err != nil {
		return nil, err
	}
	return c.page(name), nil
}
