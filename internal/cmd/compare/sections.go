package main

import "fmt"

func (l *lab) sections() []section {
	return []section{l.targets(), l.operations(), l.sizes(), l.scale()}
}

const (
	write1M = "--op write --size 1M"
	read1M  = "--op read --size 1M"
)

func (l *lab) targets() section {
	tagRate := l.ucx(rate, "tag_bw", 64, 250e3)
	sendLatency, writeLatency := l.ours(latency, "--op send"), l.ucx(latency, "ucp_put_lat", 64, 50e3)
	noCRC := setting{flags: "--crc=false"}
	return section{"Against the peers, over TCP", []row{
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
	oneCore := "taskset -c 0"
	return section{"Other operations and settings", []row{
		{"64 B Reads", l.ours(rate, "--op read --size 64"), tagRate, 0},
		{"FetchAdds", l.ours(rate, "--op fetch-add"), tagRate, 0},
		{"64 B Writes with immediate", l.ours(rate, "--op write-imm --size 64"), tagRate, 0},
		{"64 B Writes, waiting", l.ours(rate, "--op write --size 64 --wait event"), tagRate, 0},
		{"64 B Read round trip", l.ours(latency, "--op read"), l.ucx(latency, "ucp_get", 64, 50e3), 0},
		{"FetchAdd round trip", l.ours(latency, "--op fetch-add"), l.ucx(latency, "ucp_fadd", 8, 50e3), 0},
		{"64 B Send latency, waiting", l.ours(latency, "--op send --wait event"), l.sockperf(false), 0},
		{"1 MiB Sends", l.ours(bandwidth, "--op send --size 1M"), l.iperf(), 0},
		{"1 MiB Writes, waiting", l.ours(bandwidth, write1M+" --wait event"), l.iperf(), 0},
		{"1 MiB Writes, markers", l.oursWith(setting{flags: "--markers"}, bandwidth, write1M), l.iperf(), 0},
		{"1 MiB Writes, one core", l.oursWith(setting{prefix: oneCore}, bandwidth, write1M), l.iperfWith(oneCore, ""), 0},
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
	return section{"Many QPs on one CQ", []row{
		{"1 MiB Writes, 30 QPs", l.ours(bandwidth, write1M+" --qps 30"), one, 0},
		{"1 MiB Writes, 1,000 QPs", l.ours(bandwidth, write1M+" --qps 1000"), one, 0.7},
		{"64 B Writes, 1,000 QPs", l.ours(rate, "--op write --size 64 --qps 1000"), l.ours(rate, "--op write --size 64"), 0.7},
		{"64 B Send latency, 1,000 QPs in turn", l.ours(latency, "--op send --qps 1000"), l.ours(latency, "--op send"), 0},
	}}
}
