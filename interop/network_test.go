package interop

import (
	"bytes"
	"errors"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

// The addresses of the guest's siw0. Both are local, so their traffic crosses lo.
var (
	ipv4 = netip.MustParseAddr("192.0.2.1")
	ipv6 = netip.MustParseAddr("2001:db8::1")
)

var portsUsed atomic.Uint32

// freeAddress gives a port that this process has not used. Each process starts elsewhere below the
// ephemeral range, so as not to meet an earlier one's closing connections.
func freeAddress(host netip.Addr) netip.AddrPort {
	return netip.AddrPortFrom(host, uint16(10000+(uint32(os.Getpid())*100+portsUsed.Add(1))%22000))
}

// setKernel changes a file under /proc/sys or /sys until the test ends.
func setKernel(t *testing.T, path, value string) {
	t.Helper()
	if !isGuest {
		t.Fatalf("%s may be changed only in the guest", path)
	}
	set := func(value []byte) {
		if err := os.WriteFile(path, value, 0); err != nil {
			t.Fatal(err)
		}
	}
	old := must(os.ReadFile(path))
	if _, choice, isList := bytes.Cut(old, []byte("(")); isList { // as in "none (voluntary) full"
		old, _, _ = bytes.Cut(choice, []byte(")"))
	}
	set([]byte(value))
	t.Cleanup(func() { set(old) })
}

// setSiw changes one of siw's switches until the test ends: mpa_crc_required, mpa_crc_strict,
// peer_to_peer and try_gso take 0 or 1, and mpa_version 1 or 2.
func setSiw(t *testing.T, name, value string) {
	t.Helper()
	setKernel(t, "/sys/module/siw/parameters/"+name, value)
}

// setMTU changes the path's MTU until the test ends.
func setMTU(t *testing.T, mtu int) {
	t.Helper()
	setKernel(t, "/sys/class/net/lo/mtu", strconv.Itoa(mtu))
}

// netem impairs the path until the test ends, as in netem(t, "loss 5%").
func netem(t *testing.T, impairments string) {
	t.Helper()
	if !isGuest {
		t.Fatal("the path may be impaired only in the guest")
	}
	run(t, "tc", strings.Fields("qdisc add dev lo root netem "+impairments)...)
	t.Cleanup(func() {
		if err := execute(exec.Command("tc", "qdisc", "del", "dev", "lo", "root")); err != nil {
			t.Error(err)
		}
	})
}

// capture records the guest's traffic in shared(name) until the test ends. The last packet is a
// UDP datagram to the discard port, whose arrival shows that tcpdump has written all the others.
func capture(t *testing.T, name string) {
	t.Helper()
	if !isGuest {
		t.Fatal("traffic may be captured only in the guest")
	}
	local := t.TempDir() + "/capture"
	tcpdump := start(t, "tcpdump", "-i", "lo", "-n", "-Z", "root", "-B", "65536", "--immediate-mode", "-U", "-w", local)
	tcpdump.awaitOutput("listening on")
	t.Cleanup(func() {
		last := []byte("the end of the capture")
		discard := must(net.ListenPacket("udp", "127.0.0.1:9"))
		defer discard.Close()
		tcpdump.await("the capture's last packet", func() bool {
			must(discard.WriteTo(last, discard.LocalAddr()))
			return bytes.Contains(must(os.ReadFile(local)), last)
		})
		var err error
		if !strings.Contains(tcpdump.stop(), "\n0 packets dropped by kernel") {
			err = errors.New("tcpdump lost packets")
		}
		if err := errors.Join(err, os.WriteFile(shared(name), must(os.ReadFile(local)), 0o644)); err != nil {
			t.Error(err)
		}
	})
}
