package interop

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

var (
	cAgent        = cProgram("iwarp-agent", "../internal/agent/c/iwarp-agent.c", "-std=c11", "-pedantic", "-lrdmacm", "-libverbs")
	siwDeviations = &need{name: "siw-deviations.txt", build: func(path string) error {
		return os.WriteFile(path, must(os.ReadFile("testdata/siw-deviations.txt")), 0o644)
	}}
)

// ahead runs siw's application on the tester's CPU, at a higher priority. siw drops a Terminate if
// the application's last post has not returned yet, and so the tester cannot overtake that.
func ahead(t *testing.T, args ...string) *process {
	t.Helper()
	cmd := exec.Command("taskset", append([]string{"1", "chrt", "--fifo", "10"}, args...)...)
	return startCommand(t, cmd)
}

// conform requires that no case fails but the known ones, that those do, and that enough pass.
func conform(t *testing.T, atLeast int, args ...string) {
	t.Helper()
	var output strings.Builder
	cmd := exec.Command("taskset", append([]string{
		"1", "iwarpd", "conform", "--json", "--known", siwDeviations.path(), "--captures", shared(t.Name()),
		"--timeout", patience.String(), "--wait", patience.String(),
	}, args...)...)
	cmd.Stdout = &output
	tester := startCommand(t, cmd)
	<-tester.exited // each of its waits is bounded
	var report struct {
		Cases []struct {
			ID, Result, Observed, Remark string
			Warning, Known               bool
		}
		Summary struct{ Passed, Failed, Known, Warnings, Skipped int }
		Error   string
	}
	noError(t, json.Unmarshal([]byte(output.String()), &report))
	for _, c := range report.Cases {
		switch {
		case c.Result == "fail" && !c.Known:
			t.Errorf("%s: %s", c.ID, c.Observed)
		case c.Result == "pass" && !c.Warning && c.Known && !strings.HasPrefix(c.Remark, "at times"):
			t.Errorf("%s passes, but is listed as a deviation", c.ID)
		}
	}
	if t.Logf("%+v", report.Summary); report.Summary.Passed < atLeast || tester.err != nil {
		t.Errorf("want %d passes; the run ended with %v %s", atLeast, tester.err, report.Error)
	}
}

func hostAndPort(address netip.AddrPort) (string, string) {
	return address.Addr().String(), fmt.Sprint(address.Port())
}

func TestConformSiwResponder(t *testing.T) {
	if !inGuest(t, iwarpd, cAgent, siwDeviations) {
		return
	}
	address := freeAddress(ipv4)
	host, port := hostAndPort(address)
	ahead(t, "iwarp-agent", "-s", host, port).awaitOutput("listening")
	conform(t, 200, address.String())
}

// Past the start-up, siw has one data path for both roles.
func TestConformSiwInitiator(t *testing.T) {
	if !inGuest(t, iwarpd, cAgent, siwDeviations) {
		return
	}
	setSiw(t, "peer_to_peer", "1")
	address := freeAddress(ipv4)
	host, port := hostAndPort(address)
	ahead(t, "iwarp-agent", "-c", host, port)
	conform(t, 25, "--listen", address.String(), "--case", "rfc5044/7,rfc6581,rfc5040/4.8,rfc5042/6.2.2")
}

func TestConformSiwWithRping(t *testing.T) {
	if !inGuest(t, iwarpd, siwDeviations) {
		return
	}
	address := freeAddress(ipv4)
	host, port := hostAndPort(address)
	loop := ahead(t, "setsid", "sh", "-c", `while :; do rping -s -a "$0" -p "$1"; done`, host, port).awaitListener(address)
	defer syscall.Kill(-loop.cmd.Process.Pid, syscall.SIGKILL) //nolint:errcheck // it leads a group of its own
	conform(t, 4, address.String(), "--case", "rfc5041/7.2,rfc5041/5.2/send-in-two,rfc5041/7.1/queue-number,rfc5040/5.2.2/response-whole")
}

func TestConformKernelSCTP(t *testing.T) {
	if !inGuest(t, iwarpd) {
		return
	}
	output := run(t, "iwarpd", "conform", "--transport", "sctp", "--strict", "--quiet", "--timeout", patience.String(),
		"--case", "rfc5043,rfc6581,rfc5040/4.8", "--exclude", "rfc5043/10/ssn-wraps")
	if !strings.Contains(output, " 0 failed, 0 known, 0 warned, 0 skipped") {
		t.Error(output)
	}
}

// agent runs the C agent on our own stack, which unlike siw has windows, atomics and immediate data.
func (in installation) agent(t *testing.T) {
	s := in.sandbox(t)
	source, program := filepath.Join(s.folder, "iwarp-agent.c"), filepath.Join(s.folder, "iwarp-agent")
	noError(t, os.WriteFile(source, []byte(run(t, s.iwarpd, "conform", "--agent-source")), 0o644))
	run(t, "gcc", "-O2", "-o", program, source, "-lrdmacm", "-libverbs")
	s.start(program, "-s", "127.0.0.1", "7174").awaitOutput("listening")
	output := run(t, s.iwarpd, "conform", "127.0.0.1", "--strict", "--quiet", "--timeout", patience.String(), "--exclude", "rfc5044/4,rfc5044/7.1.1/crc-off-unchecked")
	wantOutput(t, output, `(?m)^\d{3} passed, 0 failed, 0 known, 0 warned, 0 skipped`)
}
