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
	siw, kernelSCTP := setting{name: "on siw, made to use CRCs", host: "192.0.2.1"}, setting{name: "over sctp", scheme: "sctp://"}
	bulk := siwCRC(true, l.perftest(siw, slowBytes, "ib_write_bw", 1<<20, 100))
	noCRC := setting{name: "on siw as it comes", host: siw.host}
	withoutCRC := func(name string, u unit, args, program string, size int, perSecond float64) row {
		return row{name + ", no CRC", l.oursWith(withFlags("--crc=false"), u, args), siwCRC(false, l.perftest(noCRC, u, program, size, perSecond)), 0}
	}
	return section{
		title: siwTitle,
		rows: []row{
			{"64 B Writes", l.ours(slowRate, "--op write --size 64"), siwCRC(true, l.perftest(siw, slowRate, "ib_write_bw", 64, 30e3)), 10},
			{"1 MiB Writes", l.ours(slowBytes, write1M), bulk, 1.5},
			{"1 MiB Writes, kernel SCTP", l.oursWith(kernelSCTP, slowBytes, write1M+" --wait event"), bulk, 0},
			{"64 B Send latency", l.ours(latency, "--op send"), siwCRC(true, l.perftest(siw, latency, "ib_send_lat", 64, 10e3)), 1},
			withoutCRC("64 B Writes", slowRate, "--op write --size 64", "ib_write_bw", 64, 30e3),
			withoutCRC("1 MiB Writes", slowBytes, write1M, "ib_write_bw", 1<<20, 500),
			withoutCRC("64 B Send latency", latency, "--op send", "ib_send_lat", 64, 10e3),
		},
		prepare: func(ctx context.Context) error { return runAll(ctx, words("modprobe sctp")) },
	}
}

// siwCRC says whether siw is to ask for CRCs in a measurement. Left to itself it does not.
func siwCRC(on bool, m *measure) *measure {
	take := m.take
	m.take = func(ctx context.Context) (float64, error) {
		value := map[bool]string{true: "Y", false: "N"}[on]
		if err := os.WriteFile("/sys/module/siw/parameters/mpa_crc_required", []byte(value), 0); err != nil {
			return 0, err
		}
		return take(ctx)
	}
	return m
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
