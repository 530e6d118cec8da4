package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"sync"
)

func (l *lab) sections() []section {
	if inGuest() {
		return []section{l.againstSiw()}
	}
	return []section{l.targets(), l.operations(), l.sizes(), l.scale(), l.loaded(), l.veth(), l.sctp(), l.dropIn(), l.captures()}
}

const (
	write1M = "--op write --size 1M"
	read1M  = "--op read --size 1M"
)

func (l *lab) targets() section {
	tagRate := l.ucx(rate, "tag_bw", 64, 250e3)
	sendLatency, writeLatency := l.ours(latency, "--op send"), l.ucx(latency, "ucp_put_lat", 64, 50e3)
	noCRC := withFlags("--crc=false")
	return section{title: "Against the peers, over TCP", rows: []row{
		{"64 B Writes", l.ours(rate, "--op write --size 64"), tagRate, 20},
		{"64 B Sends", l.ours(rate, "--op send --size 64"), tagRate, 20},
		{"4 KiB Writes", l.ours(bandwidth, "--op write --size 4K"), l.ucx(bandwidth, "ucp_put_bw", 4<<10, 250e3), 3},
		{"1 MiB Writes", l.ours(bandwidth, write1M), l.ucx(bandwidth, "ucp_put_bw", 1<<20, 1200), 4},
		{"1 MiB Reads", l.ours(bandwidth, read1M), l.ucx(bandwidth, "ucp_get", 1<<20, 600), 4},
		{"1 MiB Writes", l.ours(bandwidth, write1M), l.iperf(), 0.85},
		{"1 MiB Reads", l.ours(bandwidth, read1M), l.iperf(), 0.85},
		{"1 MiB Writes, no CRC", l.oursWith(noCRC, bandwidth, write1M), l.iperf(), 1},
		{"1 MiB Reads, no CRC", l.oursWith(noCRC, bandwidth, read1M), l.iperf(), 1},
		{"64 B Send latency", sendLatency, l.sockperf(true), 1.1},
		{"64 B Send latency", sendLatency, l.ucx(latency, "tag_lat", 64, 100e3), 1},
		{"64 B Send latency", sendLatency, l.libfabric(), 1},
		{"64 B Write latency", l.ours(latency, "--op write"), writeLatency, 0.5},
		{"64 B Write latency, watching only memory", l.ours(latency, "--op write --wait event"), writeLatency, 0},
	}}
}

func (l *lab) operations() section {
	tagRate := l.ucx(rate, "tag_bw", 64, 250e3)
	oneCore := setting{name: "on one core", server: "taskset -c 0", client: "taskset -c 0"}
	recording := setting{name: "recording", server: "env IWARP_PCAP=" + os.DevNull, client: "env IWARP_PCAP=" + os.DevNull}
	return section{title: "Other operations and settings", rows: []row{
		{"64 B Reads", l.ours(rate, "--op read --size 64"), tagRate, 0},
		{"FetchAdds", l.ours(rate, "--op fetch-add"), tagRate, 0},
		{"64 B Writes with immediate", l.ours(rate, "--op write-imm --size 64"), tagRate, 0},
		{"64 B Writes, waiting", l.ours(rate, "--op write --size 64 --wait event"), tagRate, 0},
		{"64 B Read round trip", l.ours(latency, "--op read"), l.ucx(latency, "ucp_get", 64, 5e3), 0},
		{"FetchAdd round trip", l.ours(latency, "--op fetch-add"), l.ucx(latency, "ucp_fadd", 8, 5e3), 0},
		{"64 B Send latency, waiting", l.ours(latency, "--op send --wait event"), l.sockperf(false), 0},
		{"1 MiB Sends", l.ours(bandwidth, "--op send --size 1M"), l.iperf(), 0},
		{"1 MiB Writes, waiting", l.ours(bandwidth, write1M+" --wait event"), l.iperf(), 0},
		{"1 MiB Writes, markers", l.oursWith(withFlags("--markers"), bandwidth, write1M), l.iperf(), 0},
		{"1 MiB Writes, one core", l.oursWith(oneCore, bandwidth, write1M), l.iperfWith(oneCore), 0},
		{"64 B Send latency, one core", l.oursWith(oneCore, latency, "--op send"), l.sockperf(false), 0},
		{"1 MiB Writes, recording", l.oursWith(recording, bandwidth, write1M), l.iperf(), 0},
		{"64 B Writes, recording", l.oursWith(recording, rate, "--op write --size 64"), tagRate, 0},
	}}
}

// sizes looks for cliffs, so it has odd sizes and the neighbours of the stack's thresholds.
func (l *lab) sizes() section {
	s := section{title: "Writes by size"}
	for _, size := range []int{1, 1001, 8191, 8193, 64754, 65536, 300001, 64 << 20} {
		s.rows = append(s.rows, row{fmt.Sprint(size, " B"), l.ours(bandwidth, fmt.Sprint("--op write --size ", size)), l.iperf(), 0})
	}
	return s
}

func (l *lab) scale() section {
	one := l.ours(bandwidth, write1M)
	return section{title: "Many QPs on one CQ", rows: []row{
		{"1 MiB Writes, 30 QPs", l.ours(bandwidth, write1M+" --qps 30"), one, 0},
		{"1 MiB Writes, 1,000 QPs", l.ours(bandwidth, write1M+" --qps 1000"), one, 0.7},
		{"64 B Writes, 1,000 QPs", l.ours(rate, "--op write --size 64 --qps 1000"), l.ours(rate, "--op write --size 64"), 0.7},
		{"64 B Send latency, 1,000 QPs in turn", l.ours(latency, "--op send --qps 1000"), l.ours(latency, "--op send"), 0},
	}}
}

// loaded is how a test suite finds its machine. A spin or a yield that helps an idle one can cost
// milliseconds here.
func (l *lab) loaded() section {
	var stop context.CancelFunc
	var load sync.WaitGroup
	return section{
		title: "With every core busy with other work",
		rows: []row{
			{"64 B Send latency, waiting", l.ours(latency, "--op send --wait event"), l.sockperf(false), 0},
			{"64 B Read round trip, waiting", l.ours(latency, "--op read --wait event"), l.sockperf(false), 0},
			{"1 MiB Writes, waiting", l.ours(bandwidth, write1M+" --wait event"), l.iperf(), 0},
		},
		prepare: func(ctx context.Context) error {
			ctx, stop = context.WithCancel(ctx) //nolint:fatcontext // once
			for range runtime.NumCPU() {
				load.Go(func() { _ = words("sha1sum /dev/zero").prepare(ctx, "").Run() }) // it ends only by the signal
			}
			return nil
		},
		clean: func() { stop(); load.Wait() },
	}
}

func withFlags(flags string) setting { return setting{name: flags, flags: flags} }

func (l *lab) sctp() section {
	// User-space SCTP runs on goroutines, whose processor a spinning application would take.
	overUDP, wait := setting{name: "over sctp+udp", scheme: "sctp+udp://"}, " --wait event"
	return section{title: "SCTP in user space", rows: []row{
		{"1 MiB Writes", l.oursWith(overUDP, slowBytes, write1M+wait), l.bareSCTP(), 0.85},
		{"1 MiB Writes, polling", l.oursWith(overUDP, slowBytes, write1M), l.bareSCTP(), 0.85},
		{"1 MiB Reads", l.oursWith(overUDP, slowBytes, read1M+wait), l.bareSCTP(), 0},
		{"64 B Writes", l.oursWith(overUDP, rate, "--op write --size 64"+wait), l.ucx(rate, "tag_bw", 64, 250e3), 0},
		{"64 B Send latency", l.oursWith(overUDP, latency, "--op send"+wait), l.sockperf(false), 0},
	}}
}

// dropIn lets perftest stream for about three times the duration, since it has no warm-up in which
// the scheduler finds each end a core.
func (l *lab) dropIn() section {
	run := setting{name: "through run", server: l.iwarpd + " run --", client: l.iwarpd + " run --"}
	s := section{title: "perftest through iwarpd run", rows: []row{
		{"64 B Writes", l.perftest(run, rate, "ib_write_bw", 64, 12e6), l.ours(rate, "--op write --size 64"), 0.5},
		{"64 B Sends", l.perftest(run, rate, "ib_send_bw", 64, 12e6), l.ours(rate, "--op send --size 64"), 0.5},
		{"64 B Send latency", l.perftest(run, latency, "ib_send_lat", 64, 80e3), l.ours(latency, "--op send"), 0},
		{"64 B Write latency", l.perftest(run, latency, "ib_write_lat", 64, 10e3), l.ours(latency, "--op write --wait event"), 0},
	}}
	for _, op := range []string{"write", "read"} {
		for _, size := range []int{64 << 10, 1 << 20} {
			s.rows = append(s.rows, row{
				fmt.Sprintf("%d KiB, %s", size>>10, op), l.perftest(run, bandwidth, "ib_"+op+"_bw", size, 25e9/float64(size)),
				l.ours(bandwidth, fmt.Sprintf("--op %s --size %dK", op, size>>10)), 0.9,
			})
		}
	}
	return s
}
