package interop

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// lossy is a bad path, in netem's words.
const lossy = "delay 2ms 1ms loss 2% reorder 25% duplicate 1%"

// rpingCase is one run of rdma-core's rping against iwarpd.
type rpingCase struct {
	host                       netip.Addr
	mtu, size, count, revision int
	peerToPeer, ourCRC, siwCRC bool
	netem                      string
}

func (c rpingCase) String() string {
	name := fmt.Sprintf("IPv%d,MTU=%d,size=%d,rev=%d", map[bool]int{true: 4, false: 6}[c.host.Is4()], c.mtu, c.size, c.revision)
	for i, on := range []bool{c.peerToPeer, c.ourCRC, c.siwCRC, c.netem != ""} {
		if on {
			name += []string{",p2p", ",our-crc", ",siw-crc", ",netem"}[i]
		}
	}
	return name
}

// rpingCases has every start-up on one path, and one start-up on every path.
func rpingCases() (cases []rpingCase) {
	for _, c := range []rpingCase{{revision: 1}, {revision: 2}, {revision: 2, peerToPeer: true}} {
		c.host, c.mtu, c.size, c.count = ipv4, 1500, 4000, 3
		for crcs := range 4 {
			c.ourCRC, c.siwCRC = crcs&1 != 0, crcs&2 != 0
			cases = append(cases, c)
		}
	}
	for _, host := range []netip.Addr{ipv4, ipv6} {
		c := rpingCase{host: host, count: 3, revision: 2, ourCRC: true}
		for _, c.mtu = range []int{65536, 1500} {
			for _, c.size = range []int{23, 65535} { // all that rping allows
				cases = append(cases, c)
			}
		}
		c.count, c.netem = 10, lossy
		cases = append(cases, c)
	}
	return cases
}

func (c rpingCase) setUp(t *testing.T) netip.AddrPort {
	onOff := map[bool]string{true: "1", false: "0"}
	setMTU(t, c.mtu)
	setSiw(t, "mpa_version", strconv.Itoa(c.revision))
	setSiw(t, "peer_to_peer", onOff[c.peerToPeer])
	setSiw(t, "mpa_crc_required", onOff[c.siwCRC])
	if c.netem != "" {
		netem(t, c.netem)
	}
	return freeAddress(c.host)
}

func startRping(t *testing.T, address netip.AddrPort, size int, args ...string) *process {
	t.Helper()
	return start(t, "stdbuf", append([]string{
		"-oL", "rping", "-a", address.Addr().String(), "-p", fmt.Sprint(address.Port()), "-S", fmt.Sprint(size),
	}, args...)...)
}

func TestRpingClient(t *testing.T) {
	if !inGuest(t, iwarpd) {
		return
	}
	for _, c := range rpingCases() {
		t.Run(c.String(), func(t *testing.T) {
			address := c.setUp(t)
			server := start(t, "iwarpd", "serve", "-v", "--listen", address.String(), fmt.Sprint("--crc=", c.ourCRC)).awaitListener(address)
			// With -V it compares each echo, and with -v it then prints it.
			output := startRping(t, address, c.size, "-c", "-V", "-v", "-C", fmt.Sprint(c.count)).succeed()
			if got := strings.Count(output, "ping data: rdma-ping-"); got != c.count {
				t.Errorf("rping verified %d pings, want %d", got, c.count)
			}
			log := server.awaitOutput(fmt.Sprint("pings=", c.count)).stop()
			want := fmt.Sprintf("MPA revision %d, %s, .*, %s", c.revision,
				map[bool]string{true: "CRC", false: "no CRC"}[c.ourCRC || c.siwCRC],
				map[bool]string{true: "peer-to-peer", false: "client-server"}[c.peerToPeer])
			if !regexp.MustCompile(want).MatchString(log) || strings.Contains(log, "error") {
				t.Errorf("the server's log should have %q, and no error", want)
			}
		})
	}
}

func TestRpingServer(t *testing.T) {
	if !inGuest(t, iwarpd) {
		return
	}
	for _, c := range rpingCases() {
		if c.peerToPeer {
			continue // that switch is the initiator's, and ours is on with revision 2
		}
		t.Run(c.String(), func(t *testing.T) {
			address := c.setUp(t)
			args := []string{"-s", "-v"}
			if c.revision == 1 {
				// Revision 1 tells no Read depths, so siw proposes 0, and only with -q does rping set its own.
				args = append(args, "-q")
			}
			server := startRping(t, address, c.size, args...).awaitListener(address)
			output := run(t, "iwarpd", "ping", address.String(), "--json", "--timeout", patience.String(),
				fmt.Sprint("--count=", c.count), fmt.Sprint("--size=", c.size), fmt.Sprint("--crc=", c.ourCRC), fmt.Sprint("--mpa-rev=", c.revision))
			var got struct {
				Verified   int
				Connection struct {
					Revision   int `json:"mpa_revision"`
					CRC        bool
					PeerToPeer bool `json:"peer_to_peer"`
				}
			}
			noError(t, json.Unmarshal([]byte(output), &got))
			// As a responder, siw mirrors our CRC flag whatever its own switch says.
			if k := got.Connection; got.Verified != c.count || k.Revision != c.revision || k.CRC != c.ourCRC || k.PeerToPeer != (c.revision == 2) {
				t.Errorf("ping reports %+v", got)
			}
			server.awaitOutput(fmt.Sprintf("server ping data: rdma-ping-%d: ", c.count-1))
		})
	}
}
