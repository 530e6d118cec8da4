package report

import (
	"fmt"
	"io"
	"math"
	"os"
)

// Spool makes a [Source] of one that can be read only once, such as a pipe, by copying it to a
// temporary file as it is read. remove deletes that.
func Spool(once Source) (twice Source, remove func(), err error) {
	file, err := os.CreateTemp("", "iwarpd-*.pcap")
	if err != nil {
		return nil, nil, fmt.Errorf("cannot keep a copy of the capture: %w", err)
	}
	// Where an open file can lose its name, not even a kill leaves it behind.
	named, copied := os.Remove(file.Name()) != nil, false
	twice = func(read func(io.Reader) error) error {
		if copied {
			return read(io.NewSectionReader(file, 0, math.MaxInt64))
		}
		copied = true
		return once(func(input io.Reader) error { return read(io.TeeReader(input, file)) })
	}
	return twice, func() {
		if _ = file.Close(); named {
			_ = os.Remove(file.Name())
		}
	}, nil
}
