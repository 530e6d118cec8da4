package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/iwarp/iwarp/internal/synth"
)

// sample is a made-up capture.
type sample struct {
	name        string
	size        int64
	messageSize int
}

var samples = []sample{{"20 MiB of 64 B messages", 20 << 20, 64}, {"100 MiB of 1 MiB messages", 100 << 20, 1 << 20}}

func (s sample) tenfold() sample { return sample{"ten times that", 10 * s.size, s.messageSize} }

func (l *lab) path(s sample) string {
	return filepath.Join(l.scratch, fmt.Sprintf("%d-%d.pcap", s.size, s.messageSize))
}

func (l *lab) write(s sample) error {
	file, err := os.Create(l.path(s))
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	return cmp.Or(synth.Bulk(buffered, s.size, s.messageSize), buffered.Flush(), file.Close())
}

// reading measures a program that reads a capture: its pace, or else its peak memory.
func (l *lab) reading(u unit, name string, program command, s sample) *measure {
	m := l.measure(name+l.path(s), u, func(ctx context.Context) (float64, error) {
		// GNU time tells the peak, because a child of ours would start out with our own.
		peak := filepath.Join(l.scratch, "peak")
		start := time.Now()
		if err := slices.Concat(command{"time", "-f%M", "-o", peak}, program, command{l.path(s)}).prepare(ctx, "").Run(); err != nil {
			return 0, err
		}
		if u != memory {
			return float64(s.size) / time.Since(start).Seconds(), nil
		}
		kibibytes, err := os.ReadFile(peak)
		if err != nil {
			return 0, err
		}
		return find(kibibytes, number, 1<<10)
	})
	m.name = name
	return m
}

func (l *lab) captures() section {
	section := section{title: "Reading captures", prepare: func(context.Context) (err error) {
		for _, s := range samples {
			err = cmp.Or(err, l.write(s), l.write(s.tenfold()))
		}
		return err
	}}
	check := command{l.iwarpd, "check"}
	for _, s := range samples {
		tshark := l.reading(slowBytes, "tshark -r", words("tshark -r"), s)
		add := func(name string, program command, target float64) {
			section.rows = append(section.rows, row{name + ", " + s.name, l.reading(slowBytes, name, program, s), tshark, target})
		}
		add("check", check, 20)
		add("decode", command{l.iwarpd, "decode"}, 0)
		add("report", command{l.iwarpd, "report", "-o", filepath.Join(l.scratch, "report.html")}, 0)
		add("replay", command{l.iwarpd, "replay"}, 0)
		section.rows = append(section.rows, row{
			"check's memory, ten times that", l.reading(memory, "check", check, s.tenfold()), l.reading(memory, "check", check, s), 1.5,
		})
	}
	return section
}
