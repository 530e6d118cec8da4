package interop

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/iwarp/iwarp/internal/testenv"
)

var rcPingpong = conversation{"ibv_rc_pingpong", "ibv_rc_pingpong -c -n 200", "", "200 iters in "}

func fio(verb string) conversation {
	const both = "fio --name=job --ioengine=rdma --port=8999 --bs=64k --size=4m --iodepth=4 "
	return conversation{"fio " + verb, both + "--rw=read", both + "--rw=write --hostname=HOST --verb=" + verb, `err= 0(?s:.*)io=4096KiB`}
}

func dtest(provider string) conversation {
	line := "dtest -b 4096 -B 10 -P " + provider
	return conversation{"dtest " + provider, line, line + " -h HOST", "DAPL Test Complete. PASSED"}
}

// datProviders has DAPL's provider for the connection manager, and one that does without.
const datProviders = `cma u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 "127.0.0.1 0" ""
scm u2.0 nonthreadsafe default libdaploscm.so.2 dapl.2.0 "iwarp0 1" ""
`

// The clients of qperf and perftest race their servers' rdma_listen, which on a busy machine can be any time late.
const patientDials = "--listen-wait=1m"

func (in installation) pairs(t *testing.T) {
	conversations := []conversation{
		rpingPair, rcPingpong, fiPingpong, fio("write"), fio("read"), fio("send"), dtest("cma"), dtest("scm"),
		{"rping -q", rpingPair.server + " -q", rpingPair.client + " -q", rpingPair.prints},
		{"ucmatose", "ucmatose -c 8", "ucmatose -c 8 -s HOST", "test complete\nreturn status 0"},
		{"ucmatose -m", "ucmatose -m", "ucmatose -m -s HOST", "test complete\nreturn status 0"},
		{"rstream", "rstream -T v -I 10 -S 1000", "rstream -T v -I 10 -S 1000 -s HOST", `(?m)^custom +1000 `},
		{"rdma_server", "rdma_server", "rdma_client -s HOST", "rdma_client: end 0"},
		{"ibv_rc_pingpong with events", rcPingpong.server + " -e -g 0 -N", "", rcPingpong.prints},
		{"ibv_srq_pingpong", "ibv_srq_pingpong -c -n 200", "", rcPingpong.prints},
	}
	for _, operation := range []string{"send", "write", "read", "atomic"} {
		for _, program := range []string{"ib_" + operation + "_bw", "ib_" + operation + "_lat"} {
			conversations = append(conversations, perftest(program, ""), perftest(program, "-R"))
		}
	}
	for _, c := range conversations {
		t.Run(c.name, func(t *testing.T) {
			s := in.sandbox(t, patientDials)
			s.env = []string{"DAT_OVERRIDE=" + s.write("dat.conf", datProviders), "DAPL_SCM_NETDEV=lo"}
			if c.name == "fio send" || c.name == "rstream" { // which count on InfiniBand's retries
				s.flags = append(s.flags, "--receive-wait=1m")
			}
			s.converse(c)
		})
	}
}

// Beside a real interface, libfabric must prefer that to loopback.
func (in installation) libfabricAddress(t *testing.T) {
	s := in.sandbox(t)
	for _, line := range []string{"link add near type veth peer far", "address add 192.0.2.1/24 dev near", "link set near up"} {
		run(t, "ip", strings.Fields(line)...)
	}
	wantOutput(t, s.start("fi_info", "-p", "verbs", "-t", "FI_EP_MSG", "-v").succeed(), `src_addr: fi_sockaddr_in://192\.0\.2\.1`)
	s.converse(fiPingpong)
}

// conda has a libfabric and an rdma-core of its own, found by RPATH, but no fi_pingpong.
func (in installation) conda(t *testing.T) {
	if *condaPrefix == "" {
		testenv.Missing(t, "needs -programs.conda")
	}
	s := in.sandbox(t)
	rping := filepath.Join(*condaPrefix, "bin", "rping")
	s.converse(conversation{"", rping + " -s -a HOST -C 20", rping + " -c -a HOST -C 20 -Vv", rpingPair.prints})
	s.env = []string{"LD_PRELOAD=" + filepath.Join(*condaPrefix, "lib", "libfabric.so.1")}
	wantOutput(t, s.start("sh", "-c", "ldd $(command -v fi_pingpong)").succeed(), *condaPrefix+`/lib/(\./)?libibverbs\.so\.1`)
	s.converse(fiPingpong)
}

func (in installation) qperf(t *testing.T) {
	s := in.sandbox(t, patientDials)
	startServer(t, s.command("qperf"))
	const tests = "rc_bw rc_bi_bw rc_lat rc_rdma_read_bw rc_rdma_read_lat rc_rdma_write_bw rc_rdma_write_lat rc_rdma_write_poll_lat " +
		"rc_compare_swap_mr rc_fetch_add_mr ver_rc_compare_swap ver_rc_fetch_add"
	output := s.start(strings.Fields("qperf 127.0.0.1 --time 1 --timeout 60 " + tests)...).succeed()
	for test := range strings.FieldsSeq(tests) {
		wantOutput(t, output, fmt.Sprintf(`(?m)^%s:\n +\w+ += +[1-9]`, test))
	}
}
