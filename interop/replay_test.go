package interop

import (
	"fmt"
	"strings"
	"testing"
)

var siwCaptures = folder("siw-captures", "../pcap-tests/siw")

// rpingCaptures are those of rping between two siw hosts, with the arguments that made them.
var rpingCaptures = []struct {
	name        string
	size, count int
}{
	{"rping.pcap", 64, 3}, {"rping-p2p.pcap", 64, 2}, {"rping-crc-large.pcap", 20001, 2},
	{"rping-ipv6-any.pcap", 3000, 2}, {"rping-loss-reorder.pcap", 30000, 3},
}

func startReplay(t *testing.T, name string, args ...string) *process {
	t.Helper()
	return start(t, "iwarpd", append([]string{"replay", siwCaptures.path() + "/" + name, "--timeout", patience.String()}, args...)...)
}

func contains(t *testing.T, output string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(output, want) {
			t.Errorf("the output lacks %q", want)
		}
	}
}

func TestReplayAgainstRping(t *testing.T) {
	if !inGuest(t, iwarpd, siwCaptures) {
		return
	}
	for _, c := range rpingCaptures {
		t.Run(c.name+",initiator", func(t *testing.T) {
			address := freeAddress(ipv4)
			server := startRping(t, address, c.size, "-s", "-v").awaitListener(address)
			output := startReplay(t, c.name, "--to", address.String()).succeed()
			contains(t, output, fmt.Sprintf("%d messages sent, %d matched, 1 STag learned: no difference", 3*c.count, 4*c.count))
			server.awaitOutput(fmt.Sprintf("server ping data: rdma-ping-%d: ", c.count-1))
		})
		t.Run(c.name+",responder", func(t *testing.T) {
			address := freeAddress(ipv4)
			replay := startReplay(t, c.name, "--listen", address.String()).awaitListener(address)
			// With -V it fails unless the Writes have reached the buffer that it advertised.
			output := startRping(t, address, c.size, "-c", "-V", "-v", "-C", fmt.Sprint(c.count)).succeed()
			contains(t, output, fmt.Sprintf("ping data: rdma-ping-%d: ", c.count-1))
			contains(t, replay.succeed(), fmt.Sprintf("%d messages sent, %d matched, 2 STags learned: no difference", 4*c.count, 3*c.count))
		})
	}
	t.Run("a server with a smaller buffer is caught", func(t *testing.T) {
		address := freeAddress(ipv4)
		startRping(t, address, 64, "-s").awaitListener(address)
		replay := startReplay(t, "rping-ipv6-any.pcap", "--to", address.String())
		if status := replay.wait(); status != 1 {
			t.Errorf("the exit status is %d", status)
		}
		contains(t, replay.output(), "the captured responder sent its Send, but the live one sent Terminate 1/1/1")
	})
}

func TestProxyBeforeSiw(t *testing.T) {
	if !inGuest(t, iwarpd) {
		return
	}
	startProxy := func(t *testing.T, scheme string, to fmt.Stringer, faults ...string) (*process, string) {
		address := scheme + freeAddress(ipv4).String()
		return start(t, "iwarpd", append([]string{"proxy", "--listen", address, "--to", scheme + to.String()}, faults...)...).awaitOutput("listening"), address
	}
	t.Run("siw takes split FPDUs", func(t *testing.T) {
		address := freeAddress(ipv4)
		startRping(t, address, 300, "-s").awaitListener(address)
		proxy, front := startProxy(t, "", address, "--fault", "split=3")
		// siw 6.12 misreads a CRC that arrives in pieces.
		run(t, "iwarpd", "ping", front, "--count=1", "--size=300", "--crc=false", "--timeout", patience.String())
		contains(t, proxy.stop(), "<- Write: 300 bytes")
	})
	for fault, want := range map[string]string{"bad-crc": "2/0/2", "bad-stag": "1/1/0"} {
		t.Run("siw refuses "+fault, func(t *testing.T) {
			address := freeAddress(ipv4)
			startRping(t, address, 64, "-s").awaitListener(address)
			proxy, front := startProxy(t, "", address, "--fault", fault+",kind=read-response")
			if status := start(t, "iwarpd", "ping", front, "--timeout", patience.String()).wait(); status != 1 {
				t.Errorf("ping's exit status is %d", status)
			}
			contains(t, proxy.stop(), "<- Terminate: "+want)
		})
	}
	t.Run("kernel SCTP", func(t *testing.T) {
		address := freeAddress(ipv4)
		start(t, "iwarpd", "serve", "--listen", "sctp://"+address.String()).awaitOutput("listening")
		_, front := startProxy(t, "sctp://", address, "--fault", "bad-msn,from=server,kind=send,at=3")
		ping := start(t, "iwarpd", "ping", front, "--count=2", "--size=60000", "--timeout", patience.String())
		ping.wait()
		contains(t, ping.output(), "ping 1: ", "Terminate 1/2/3")
	})
}
