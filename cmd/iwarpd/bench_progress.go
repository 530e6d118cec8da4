package main

import (
	"fmt"
	"io"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/iwarp/iwarp/internal/bench"
	"github.com/iwarp/iwarp/internal/text"
)

// progressInterval is long enough for the drawing not to show in a measurement.
const progressInterval = 250 * time.Millisecond

// showProgress keeps a bar on a terminal during one of the runs. hide clears its line.
func showProgress(out io.Writer, runs []bench.Config, current int) (hide func()) {
	if !isTerminal(out) {
		return func() {}
	}
	run, start := runs[current], time.Now()
	bar := progressbar.NewOptions64(int64(run.Duration)*int64(len(runs)), progressbar.OptionSetWriter(out),
		progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false), progressbar.OptionSetWidth(30))
	update := func() {
		// A full bar would not be cleared, and a run also takes time to start and to end.
		done := run.Duration*time.Duration(current) + min(time.Since(start), run.Duration-1)
		left := run.Duration*time.Duration(len(runs)) - done
		_ = bar.Set64(int64(done)) // fails only if the terminal does
		bar.Describe(fmt.Sprintf("%s, %v left", text.Size(run.Size), (left + time.Second - 1).Truncate(time.Second)))
	}
	update()
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for ticks := time.Tick(progressInterval); ; {
			select {
			case <-ticks:
				update()
			case <-stop:
				_ = bar.Clear()
				return
			}
		}
	}()
	return func() { close(stop); <-stopped }
}
