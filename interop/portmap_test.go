package interop

import (
	"errors"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/iwarp/iwarp/internal/testenv"
	"github.com/iwarp/iwarp/portmap"
)

// TestPortMapper has rdma-core's iwpmd answer our queries, and ask ours.
func TestPortMapper(t *testing.T) {
	if !inGuest(t, iwarpd) {
		return
	}
	iwpmd := start(t, testenv.Program(t, "iwpmd", "rdma-core"), "--systemd")
	iwpmd.await("iwpmd's sockets", func() bool { return strings.Contains(string(must(os.ReadFile("/proc/net/udp6"))), ":0F5F ") })

	for name, host := range map[string]netip.Addr{"IPv4": ipv4, "IPv6": ipv6} {
		t.Run("we ask over "+name, func(t *testing.T) {
			address := freeAddress(host)
			lookUp := func() (uint16, error) { return portmap.Lookup(t.Context(), address, portmap.Port) }
			if _, err := lookUp(); !errors.Is(err, portmap.ErrNotMapped) {
				t.Errorf("before anything listens: %v", err)
			}
			startRping(t, address, 64, "-s").awaitListener(address)
			// siw's listeners are known to iwpmd, but keep their port.
			if port, err := lookUp(); port != address.Port() || err != nil {
				t.Errorf("got port %d, %v", port, err)
			}
			run(t, "iwarpd", "ping", address.String(), "--port-mapper", "--count", "1")
		})
	}

	t.Run("it asks", func(t *testing.T) {
		// iwpmd has the port on every address, so our server needs a network of its own.
		t.Cleanup(func() {
			noError(t, execute(exec.Command("sh", "-c", "rdma link delete siwmapped; ip link delete near; ip netns delete far")))
		})
		run(t, "sh", "-ec", `ip netns add far
			ip link add near type veth peer name far netns far
			ip address add 198.51.100.1/24 dev near; ip link set near up
			ip -n far address add 198.51.100.2/24 dev far; ip -n far link set far up
			rdma link add siwmapped type siw netdev near`)
		address := netip.MustParseAddrPort("198.51.100.2:7174")
		start(t, "ip", "netns", "exec", "far", "iwarpd", "serve", "--listen", address.String(), "--port-mapper").awaitOutput("listening on")
		// iwpmd sends an Ack only for an Accept that it has matched to its Request.
		ack := start(t, "tcpdump", "-i", "near", "-n", "-Z", "root", "--immediate-mode", "-c", "1", "udp dst port 3935 and udp[8] = 0x24")
		ack.awaitOutput("listening on")
		startRping(t, address, 64, "-c", "-V", "-C", "1").succeed()
		ack.succeed()
	})
}
