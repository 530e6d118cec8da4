package main

import (
	"context"
	"fmt"
	"os"
)

// veth measures between two network namespaces of its own, which needs root.
func (l *lab) veth() section {
	a, b := fmt.Sprint("iwarp-bench-a", os.Getpid()), fmt.Sprint("iwarp-bench-b", os.Getpid())
	link := setting{name: "over veth", server: "ip netns exec " + a, client: "ip netns exec " + b, host: "192.0.2.1"}
	return section{
		title: "Over a veth pair with MTU 1500 and reno",
		rows: []row{
			{"1 MiB Writes", l.oursWith(link, bandwidth, write1M), l.iperfWith(link), 0},
			{"1 MiB Reads", l.oursWith(link, bandwidth, read1M), l.iperfWith(link), 0},
		},
		prepare: func(ctx context.Context) error {
			return runAll(ctx,
				words("ip netns add %s", a), words("ip netns add %s", b),
				words("ip -n %s link add veth type veth peer name veth netns %s", a, b),
				words("ip -n %s addr add %s/24 dev veth", a, link.host), words("ip -n %s addr add 192.0.2.2/24 dev veth", b),
				words("ip -n %s link set veth up", a), words("ip -n %s link set veth up", b),
				// As iperf3 does, whatever the system's default is.
				words("ip -n %s route replace 192.0.2.0/24 dev veth congctl reno", a),
				words("ip -n %s route replace 192.0.2.0/24 dev veth congctl reno", b))
		},
		clean: func() { _ = runAll(context.Background(), words("ip netns del %s", a), words("ip netns del %s", b)) },
	}
}

func runAll(ctx context.Context, commands ...command) error {
	for _, c := range commands {
		if _, err := c.output(ctx, ""); err != nil {
			return err
		}
	}
	return nil
}
