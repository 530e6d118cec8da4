package interop

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// checks runs those of testdata/cabi, which hold the libraries to their man pages.
func (in installation) checks(t *testing.T) {
	folder := openFolder(t)
	program := filepath.Join(folder, "checks")
	run(t, "gcc", "-shared", "-o", filepath.Join(folder, "libplugin.so"), "-x", "c", os.DevNull)
	args := append(must(filepath.Glob("testdata/cabi/*.c")), "-D_GNU_SOURCE", "-Wno-missing-field-initializers",
		"-Wl,-rpath,$ORIGIN,--enable-new-dtags", "-lrdmacm", "-libverbs", "-lpthread", "-ldl")
	if err := cProgram("checks", args...).build(program); err != nil {
		t.Fatal(err)
	}
	flags := map[string][]string{
		"late_receive": {"--receive-wait=1m"}, "mistakes": {"--check"}, "a_confirmed_write_has_been_placed": {"--confirm"},
		"a_server_may_be_late_to_listen": {"--listen-wait=1m"}, "a_refusal_can_be_final": {"--listen-wait=0"},
		"a_stranger_cannot_take_a_udp_port": {"--transport=sctp+udp", "--quiet"},
		// What these print depends on who is first.
		"the_last_server_gets_longer_to_listen_again": {"--quiet"}, "a_destroyed_qp_ends_its_connection": {"--quiet"},
	}
	// The others must print nothing.
	prints := map[string]string{
		"rejection_has_private_data":                     `rdma_connect: .* rejected the connection, with private data "no`,
		"nobody_listens":                                 "rdma_connect: .* nothing listens there",
		"a_refusal_can_be_final":                         "rdma_connect: .* nothing listens there",
		"a_server_may_be_late_to_listen":                 "^iwarp: warning: rdma_connect came before the rdma_listen at 127.0.0.1:7471",
		"a_forgotten_region_gets_a_warning":              "iwarp: warning: ibv_dealloc_pd succeeds although regions",
		"a_request_is_answered_once":                     "rejected the connection",
		"a_qp_may_go_while_it_connects":                  "rdma_connect: ",
		"a_full_cq_raises_an_event":                      "poll it sooner or make it larger",
		"an_srq_outlives_its_qps":                        "takes its receives from an SRQ",
		"no_route":                                       "cannot reach 192.0.2.1: network is unreachable",
		"a_destroyed_listener_drops_its_requests":        "rdma_connect: ",
		"asynchronous_events":                            "failed: peer's Read names 8 bytes .* no region has that STag",
		"send_without_a_receive":                         "failed: peer sent a Send, but no receive was posted",
		"mistakes":                                       "(?s)deregistered while in use.*leaked",
		"short_receive":                                  "failed: peer sent a 5-byte Send, but the posted receive holds 4",
		"bad_lkey_fails_in_its_completion":               "is not inside the region of its lkey",
		"a_full_queue_names_the_bad_request":             "^iwarp: ibv_post_send: iWARP has no Send with immediate data.*\n$",
		"memory_that_vanishes_fails_only_its_connection": "memory was unmapped",
		"closing_a_context_ends_its_connections":         "the peer's QP is not there",
		"a_send_may_precede_the_peers_rtr":               "the QP is in state INIT",
		"rnr_retries_run_out":                            "no receive was posted",
		"a_reset_qp_connects_again":                      "cannot move from RESET to RTS",
		"a_far_gid_needs_an_address":                     "--address",
		"a_child_cannot_use_or_hold_the_parents_objects": "made before a fork",
		"dlopen_keeps_the_callers_search_path":           "never opened",
	}
	for name := range strings.FieldsSeq(string(must(exec.Command(program).Output()))) {
		t.Run(name, func(t *testing.T) {
			wantOutput(t, in.sandbox(t, flags[name]...).start(program, name).succeed(), cmp.Or(prints[name], "^$"))
		})
	}
}

// command tests `iwarpd run` itself.
func (in installation) command(t *testing.T) {
	const unused = "^iwarp: warning: the program never opened the RDMA device.*\n$"
	s := in.sandbox(t)
	for script, want := range map[string]struct {
		status int
		prints string
	}{
		"exit 3":                                     {3, unused},
		"exec cat /dev/null":                         {0, unused},
		"ibv_devices >/dev/null; exit 4":             {4, "^$"},
		"exec ibv_devices":                           {0, `iwarp0\s+0269776172700001\n$`},
		"ibv_devinfo -v":                             {0, `(?s)transport:\s+iWARP.*PORT_ACTIVE.*GID\[  0\]`},
		"ls -l /sys/class/infiniband/*/device/net":   {0, `(?m)^d.* lo$`},
		"IWARP_MPA_REV=3 ibv_devinfo || exit 5":      {5, `IWARP_MPA_REV \(--mpa-rev\) is "3": write auto, 1 or 2`},
		"IWARP_ADDRESS=::1 ibv_devinfo -v":           {0, `GID\[  0\]:\s+(0000:){7}0001`},
		"IWARP_PROFILE=intel-x722 ibv_devinfo -v":    {0, `max_sge:\s+3\n`},
		"IWARP_QUIET=1 rdma_client -s ::1 || exit 6": {6, `^rdma_connect: Connection refused\nrdma_client: `},
	} {
		p := s.start("sh", "-c", script)
		if status := p.wait(); status != want.status {
			t.Errorf("%q exits with %d, want %d", script, status, want.status)
		}
		wantOutput(t, p.output(), want.prints)
	}
	if left := must(os.ReadDir(s.folder)); len(left) > 0 {
		t.Errorf("%s was left behind", left[0].Name())
	}

	server := startServer(t, s.command("rping", "-s", "-a", "127.0.0.1"))
	_ = server.cmd.Process.Signal(syscall.SIGTERM) // the status tells
	if server.wait(); server.cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGTERM {
		t.Errorf("after SIGTERM: %v", server.cmd.ProcessState)
	}
	wantOutput(t, s.start(s.iwarpd, "--version").succeed(), "is linked statically, so it cannot open the device")

	// Python has not linked libibverbs, and so gets it only from dlopen.
	wantOutput(t, s.start("/usr/bin/python3", "-c", `import ctypes as c
n = c.c_int()
c.CDLL("libibverbs.so").ibv_get_device_list(c.byref(n))
print(n.value, "device")`).succeed(), "^1 device\n$")

	s.env = []string{"LD_PRELOAD=" + filepath.Join(string(in), "lib", "iwarp", "libiwarp.so")}
	wantOutput(t, startCommand(t, s.plain("ibv_devinfo")).succeed(), "PORT_ACTIVE")
}

// options checks on the wire that each flag has its effect. The peer is no C program.
func (in installation) options(t *testing.T) {
	for flags, want := range map[string]string{
		"":                      "MPA revision 2, CRC, IRD",
		"--crc=false":           "MPA revision 2, no CRC",
		"--markers --mpa-rev 1": "MPA revision 1, CRC, markers out",
		"--transport sctp+udp":  `DDP over sctp\+udp`,
	} {
		t.Run(flags, func(t *testing.T) {
			s := in.sandbox(t, strings.Fields(flags+" --pcap run.pcapng")...)
			address := "127.0.0.1:7174"
			if strings.Contains(flags, "sctp") {
				address = "sctp+udp://" + address
			}
			server := startServer(t, s.command("sh", "-c", "cd / && exec rping -s -a 127.0.0.1"))
			wantOutput(t, startCommand(t, s.plain(s.iwarpd, "ping", "--crc=false", "--count=3", address)).succeed(), want)
			server.wait() // rping takes any end of a connection for a failure
			wantOutput(t, string(must(os.ReadFile(filepath.Join(s.folder, "run.pcapng")))), "rdma-ping-2")
		})
	}
	t.Run("standard MPA without a connection manager", func(t *testing.T) {
		s := in.sandbox(t)
		server, client := rcPingpong.commands("127.0.0.1")
		holdConversation(t, rcPingpong, s.command(server...), s.command(append([]string{"env", "IWARP_PCAP=direct.pcapng"}, client...)...))
		wantOutput(t, startCommand(t, s.plain(s.iwarpd, "check", "--json", "direct.pcapng")).succeed(), `"send": 400\b`)
	})
	for _, c := range []conversation{rpingPair, rcPingpong} {
		t.Run(c.name+" over SCTP", func(t *testing.T) { in.sandbox(t, "--transport=sctp+udp").converse(c) })
	}
}
