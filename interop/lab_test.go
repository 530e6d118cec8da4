package interop

import (
	"os"
	"strconv"
	"testing"
)

var labScripts = folder("lab", "lab")

// TestLab has siw talk to itself, so that a fault of the guest is not taken for one of ours.
func TestLab(t *testing.T) {
	if !inGuest(t, labScripts) {
		if info, err := os.Stat(shared("siw-to-siw.pcap")); err != nil || info.Size() < 1000 {
			t.Errorf("the capture did not come back: %v, %v", info, err)
		}
		return
	}
	must(os.Stat(labScripts.path() + "/start"))
	setMTU(t, 1500)
	setSiw(t, "peer_to_peer", "1")
	netem(t, "delay 1ms")
	capture(t, "siw-to-siw.pcap")
	address := freeAddress(ipv4)
	args := []string{"-a", address.Addr().String(), "-p", strconv.Itoa(int(address.Port())), "-C", "3", "-V"}
	start(t, "rping", append(args, "-s")...).awaitListener(address)
	run(t, "rping", append(args, "-c")...)
}
