package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
)

const number = `([0-9.e+]+)`

// setting is how the two ends of a measurement are started.
type setting struct {
	name string
	// server and client go before the programs, and flags after both of ours.
	server, client, flags string
	scheme, host          string
}

func (s setting) address() string { return cmp.Or(s.host, loopback) }

func (s setting) label(program string) string {
	return strings.Join(words("%s %s", program, s.name), " ")
}

// ours is `iwarpd bench` with the given arguments, against `iwarpd serve`.
func (l *lab) ours(u unit, args string) *measure { return l.oursWith(setting{}, u, args) }

func (l *lab) oursWith(s setting, u unit, args string) *measure {
	field, scale := "bytes_per_second", 1.0
	switch u {
	case rate, slowRate:
		field = "messages_per_second"
	case latency:
		field, scale, args = "latency_p50_us", latency.scale, args+" --mode lat"
	}
	address := s.scheme + s.address() + ":PORT"
	return l.measure(s.label("bench "+args), u, figure(
		words("%s %s serve --listen %s %s", s.server, l.iwarpd, address, s.flags),
		words("%s %s bench %s --json --duration %v %s %s", s.client, l.iwarpd, address, l.duration, args, s.flags),
		`"`+field+`": *`+number, scale))
}

// seconds is the duration for a program that takes only whole ones.
func (l *lab) seconds() int { return int(math.Ceil(l.duration.Seconds())) }

// count is how many operations take about the duration, for a program that takes no time.
func (l *lab) count(perSecond float64) int { return int(math.Ceil(perSecond * l.duration.Seconds())) }

func (l *lab) iperf() *measure { return l.iperfWith(setting{}) }

func (l *lab) iperfWith(s setting) *measure {
	return l.measure(s.label("iperf3 -l 1M -C reno"), bandwidth, figure(
		words("%s iperf3 -s -1 -B %s -p PORT", s.server, s.address()),
		words("%s iperf3 -c %s -p PORT -l 1M -C reno -t %d -J", s.client, s.address(), l.seconds()),
		`"sum_received":[^}]*"bits_per_second":\s*`+number, 1.0/8))
}

// sockperf measures polling, or else blocking reads.
func (l *lab) sockperf(polling bool) *measure {
	flags := map[bool]string{true: " --nonblocked"}[polling]
	common := fmt.Sprintf("--tcp -i %s -p PORT%s", loopback, flags)
	return l.measure("sockperf"+flags, latency, figure(
		words("sockperf sr %s", common), words("sockperf pp %s -m 64 -t %d", common, l.seconds()),
		`percentile 50.000 = *`+number, latency.scale))
}

// ucx runs one of ucx_perftest's tests, which does about perSecond operations a second.
func (l *lab) ucx(u unit, test string, size int, perSecond float64) *measure {
	// Its columns are iterations, three latencies, two bandwidths and two rates.
	column, scale := 5, float64(1<<20)
	switch u {
	case rate:
		column, scale = 7, 1
	case latency:
		column, scale = 1, latency.scale
	}
	program := words("env UCX_TLS=tcp UCX_NET_DEVICES=lo ucx_perftest -p PORT")
	count := l.count(perSecond)
	return l.measure(fmt.Sprintf("ucx_perftest -t %s -s %d", test, size), u, figure(
		program, slices.Concat(program, words("%s -t %s -s %d -n %d -w %d -f -v", loopback, test, size, count, count/10+1)),
		fmt.Sprintf(`(?m)^ *(?:[0-9.]+,){%d}%s`, column, number), scale))
}

func (l *lab) libfabric() *measure {
	program := words("fi_pingpong -p tcp -e msg -d lo -S 64 -I %d", l.count(100e3))
	return l.measure("fi_pingpong -p tcp", latency, figure(
		slices.Concat(program, words("-B PORT")), slices.Concat(program, words("-P PORT %s", loopback)),
		`(?m)^64 .* `+number+` +[0-9.]+ *$`, latency.scale))
}

// perftest runs one of perftest's programs, which does about perSecond operations a second.
func (l *lab) perftest(s setting, u unit, program string, size int, perSecond float64) *measure {
	output, scale := "bandwidth", float64(1<<20)
	switch u {
	case rate, slowRate:
		output, scale = "message_rate", 1e6
	case latency:
		output, scale = "latency", latency.scale
	}
	flags := fmt.Sprintf("%s -R -F -p PORT -s %d -n %d --output=%s", program, size, max(l.count(perSecond), 10), output)
	if u != latency {
		flags += " -N" // finding the peak takes quadratic time
	}
	return l.measure(s.label(fmt.Sprintf("%s -s %d", program, size)), u, figure(
		words("%s %s", s.server, flags), words("%s %s %s", s.client, flags, s.address()), `(?m)^`+number+`\s*$`, scale))
}

func (l *lab) bareSCTP() *measure {
	return l.measure("bare pion/sctp", slowBytes, func(ctx context.Context) (float64, error) {
		out, err := words("go run ./internal/cmd/baresctp -duration %v", l.duration).output(ctx, "")
		if err != nil {
			return 0, err
		}
		return find(out, number, 1)
	})
}
