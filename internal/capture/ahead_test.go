package capture_test

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"slices"
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/iwarp/iwarp/internal/capture"
	"github.com/iwarp/iwarp/internal/synth"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "5044") // the command line still overrides it
	goleak.VerifyTestMain(m)
}

// read describes the first packets of a file, and the error if that is among them.
func read(t *rapid.T, file []byte, ahead bool, most int) (seen []string) {
	reader, err := capture.NewReader(bytes.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	for p, err := range reader.All(ahead) {
		if err != nil {
			seen = append(seen, err.Error())
		} else {
			seen = append(seen, fmt.Sprint(p.Frame, p.Source.Port(), p.Seq, string(p.Payload)))
		}
		if len(seen) == most {
			break
		}
	}
	return seen
}

func TestReadingAheadChangesNothing(t *testing.T) {
	// Runs of small and large packets make the reading go ahead, and come back.
	const fileHeader = 24
	var file []byte
	for _, size := range []int{64, 5000, 16} {
		var run bytes.Buffer
		if err := synth.Bulk(&run, 400<<10, size); err != nil {
			t.Fatal(err)
		}
		file = append(file, run.Bytes()[min(len(file), fileHeader):]...)
	}
	rapid.Check(t, func(t *rapid.T) {
		cut := file[:len(file)-rapid.IntRange(0, len(file)-fileHeader).Draw(t, "bytes cut off")]
		most := 8000 - rapid.IntRange(0, 7999).Draw(t, "packets not taken")
		if want, got := read(t, cut, false, most), read(t, cut, true, most); !slices.Equal(got, want) {
			t.Fatalf("reading ahead gives %d packets, which are not the %d in the file", len(got), len(want))
		}
	})
}

// ending closes ended when its reader has.
type ending struct {
	io.Reader
	ended chan struct{}
}

func (e ending) Read(b []byte) (int, error) {
	n, err := e.Reader.Read(b)
	if err != nil {
		close(e.ended)
	}
	return n, err
}

func TestSmallPacketsAreReadAhead(t *testing.T) {
	var file bytes.Buffer
	if err := synth.Bulk(&file, 400<<10, 64); err != nil {
		t.Fatal(err)
	}
	input := ending{&file, make(chan struct{})}
	reader, err := capture.NewReader(input)
	if err != nil {
		t.Fatal(err)
	}
	for p, err := range reader.All(true) {
		if err != nil || p.Frame == 1500 { // of about 2,800
			break
		}
	}
	select {
	case <-input.ended:
	default:
		t.Fatal("the rest of the file was not read")
	}
}
