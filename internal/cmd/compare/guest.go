package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

const siwTitle = "Against siw, in one boot of a guest with an emulated CPU"

func inGuest() bool { return os.Getenv("SIWLAB_GUEST") != "" }

func (l *lab) againstSiw() section {
	siw, kernelSCTP := setting{name: "on siw", host: "192.0.2.1"}, setting{name: "over sctp", scheme: "sctp://"}
	bulk := l.perftest(siw, slowBytes, "ib_write_bw", 1<<20, 300)
	return section{
		title: siwTitle,
		rows: []row{
			{"64 B Writes", l.ours(slowRate, "--op write --size 64"), l.perftest(siw, slowRate, "ib_write_bw", 64, 30e3), 10},
			{"1 MiB Writes", l.ours(slowBytes, write1M), bulk, 1.5},
			{"1 MiB Writes, no CRC as siw", l.oursWith(withFlags("--crc=false"), slowBytes, write1M), bulk, 1.5},
			{"64 B Send latency", l.ours(latency, "--op send"), l.perftest(siw, latency, "ib_send_lat", 64, 10e3), 1},
			{"1 MiB Writes, kernel SCTP", l.oursWith(kernelSCTP, slowBytes, write1M+" --wait event"), bulk, 0},
		},
		prepare: func(ctx context.Context) error { return runAll(ctx, words("modprobe sctp")) },
	}
}

// runInGuest has a copy of this program print the guest's section.
func (l *lab) runInGuest(ctx context.Context, rounds int) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	job := filepath.Join(l.scratch, "guest")
	err = runAll(ctx, command{"install", "-D", self, job + "/compare"}, command{"install", l.iwarpd, job + "/iwarpd"})
	if err != nil {
		return err
	}
	guest := append(command{"interop/lab/siwlab", "run", job}, words("./compare -iwarpd ./iwarpd -rounds %d -duration %v", rounds, l.duration)...)
	out, err := guest.output(ctx, "")
	if err == nil {
		fmt.Printf("%s", out)
	}
	return err
}
