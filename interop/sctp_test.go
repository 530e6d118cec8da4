package interop

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// kernelUDPPort is where the guest's SCTP takes encapsulated packets.
const kernelUDPPort = "9899"

// kernelRow is the subtest that the suites skip on a host without SCTP.
const kernelRow = "SCTP_in_the_kernel"

// suiteProgram is a package's tests. A file beside it has a pattern for those with the kernel's row.
func suiteProgram(name, pkg string) *need {
	return &need{name: name, build: func(path string) error {
		if err := goTool("test", "-c", "-vet=off", "-o", path, pkg); err != nil {
			return err
		}
		list := exec.Command(path, "-test.v", "-test.run", "^Test/^"+kernelRow+"$")
		list.Dir = pkg
		output, _ := list.Output() // the package's own run reports failures
		var tests []string
		for _, match := range regexp.MustCompile(`(?m)^=== RUN +(\w+)/`+kernelRow+`$`).FindAllSubmatch(output, -1) {
			tests = append(tests, string(match[1]))
		}
		return os.WriteFile(path+".run", []byte("^("+strings.Join(tests, "|")+")$/^"+kernelRow+"$"), 0o644)
	}}
}

var (
	verbsSuite   = suiteProgram("verbs.test", "../verbs")
	sessionSuite = suiteProgram("sctpadapt.test", "../sctpadapt")
)

// TestKernelSCTP runs the rows for sctp:// of the suites that skip them on a host without SCTP.
func TestKernelSCTP(t *testing.T) {
	if !inGuest(t, verbsSuite, sessionSuite) {
		return
	}
	for _, suite := range []*need{verbsSuite, sessionSuite} {
		t.Run(suite.name, func(t *testing.T) {
			t.Parallel()
			output := run(t, suite.name, "-test.v", "-test.run", string(must(os.ReadFile(suite.path()+".run"))))
			if passed := strings.Count(output, "/"+kernelRow+" ("); passed < 10 || strings.Contains(output, "no kernel SCTP") {
				t.Errorf("only %d tests ran over the kernel's SCTP", passed)
			}
		})
	}
}

// TestUserSpaceSCTPAgainstTheKernel exchanges verified data through Linux's UDP encapsulation.
func TestUserSpaceSCTPAgainstTheKernel(t *testing.T) {
	if !inGuest(t, iwarpd) {
		return
	}
	run(t, "modprobe", "sctp")
	setKernel(t, "/proc/sys/net/sctp/udp_port", kernelUDPPort)
	// Linux loses the encapsulated packets that it batches for segmentation, before they reach lo.
	run(t, "ip", "link", "set", "dev", "lo", "gso_max_size", "1500")
	t.Cleanup(func() { noError(t, execute(exec.Command("ip", "link", "set", "dev", "lo", "gso_max_size", "65536"))) })
	for _, path := range []struct {
		name, impairments string
		host              netip.Addr
		mtu               int
	}{
		{name: "IPv4", host: ipv4, mtu: 65536},
		{name: "IPv6", host: ipv6, mtu: 1500},
		{name: "loss", host: ipv4, mtu: 1500, impairments: "loss 3% duplicate 2% delay 1ms reorder 75%"},
	} {
		t.Run(path.name, func(t *testing.T) {
			setMTU(t, path.mtu)
			if path.impairments != "" {
				netem(t, path.impairments)
			}
			kernel, user := freeAddress(path.host), freeAddress(path.host)
			exchange := func(listen, dial string) func(*testing.T) {
				return func(t *testing.T) {
					t.Parallel()
					start(t, "iwarpd", "serve", "--listen", listen).awaitOutput("listening on")
					run(t, "iwarpd", "ping", dial, "--count", "3", "--size", "60000")
					run(t, "iwarpd", "bench", dial, "--op", "write", "--size", "20000", "--qps", "3", "--depth", "2", "--duration", "200ms", "--verify", "--wait", "event")
				}
			}
			t.Run("the kernel responds", exchange("sctp://"+kernel.String(), fmt.Sprintf("sctp+udp://%v?udp=%s", kernel, kernelUDPPort)))
			t.Run("the kernel initiates", exchange("sctp+udp://"+user.String(), fmt.Sprintf("sctp://%v?udp=%d", user, user.Port())))
		})
	}
}

func TestKernelSCTPGivesUpOnADeadPeer(t *testing.T) {
	if !inGuest(t) {
		return
	}
	options := cm.Options{PeerTimeout: 2 * time.Second}
	listener := must(cm.Listen(t.Context(), "sctp://"+freeAddress(ipv4).String(), options))
	defer listener.Close()
	device := must(verbs.Open(verbs.DeviceOptions{}))
	pd, cq := must(device.AllocPD()), must(device.CreateCQ(8))
	config := verbs.QPConfig{SendCQ: cq, RecvCQ: cq, MaxSendWR: 1, MaxRecvWR: 1}
	initiator, responder := must(pd.CreateQP(config)), must(pd.CreateQP(config))
	accepted := make(chan *cm.Conn)
	go func() { accepted <- must(must(listener.Next(t.Context())).Accept(t.Context(), responder, cm.Answer{})) }()
	must(cm.Dial(t.Context(), listener.Addr().String(), initiator, options))
	<-accepted

	netem(t, "loss 100%")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for _, qp := range []*verbs.QP{initiator, responder} {
		select {
		case <-qp.Done():
		case <-ctx.Done():
		}
		if err := qp.Err(); !errors.Is(err, rule.ConnectionLost) || !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("the QP's error is %v, want a lost connection and a timeout", err)
		}
	}
}
