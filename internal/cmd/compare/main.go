// Command compare measures iwarpd beside its peers, in one run, and prints the ratios.
//
// Each round takes the two sides of a row one right after the other, because a shared machine
// changes its pace within seconds. A ratio is the median of the rounds' ratios.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"time"
)

// lab is the settings of a run, and the measurements that it has been asked for.
type lab struct {
	iwarpd   string
	duration time.Duration
	scratch  string
	measures map[string]*measure
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "compare:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	l := &lab{measures: map[string]*measure{}}
	flag.StringVar(&l.iwarpd, "iwarpd", "bin/iwarpd", "the `program` to measure")
	flag.DurationVar(&l.duration, "duration", 500*time.Millisecond, "the time of one measurement")
	rounds := flag.Int("rounds", 5, "how often each measurement is taken")
	only := flag.String("only", "", "take only the rows whose section or name matches this `regexp`")
	flag.Parse()
	selected, err := regexp.Compile("(?i)" + *only)
	if err != nil {
		return err
	}
	if l.scratch, err = os.MkdirTemp("", "iwarp-bench"); err != nil {
		return err
	}
	defer os.RemoveAll(l.scratch)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	failed := false
	for _, s := range l.sections() {
		if !selected.MatchString(s.title) {
			s.rows = slices.DeleteFunc(s.rows, func(r row) bool { return !selected.MatchString(r.name) })
		}
		if len(s.rows) == 0 {
			continue
		}
		s.take(ctx, *rounds)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		failed = !s.print(os.Stdout) || failed
	}
	if !inGuest() && selected.MatchString(siwTitle) {
		if err := l.runInGuest(ctx, *rounds); err != nil {
			return err
		}
	}
	if failed {
		return errIncomplete
	}
	return nil
}
