package interop

import (
	"os"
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
	netem(t, "delay 100ms") // siw does not nudge, so its first Send must not overtake the accept
	capture(t, "siw-to-siw.pcap")
	address := freeAddress(ipv4)
	startRping(t, address, 64, "-s").awaitListener(address)
	startRping(t, address, 64, "-c", "-V", "-C", "1").succeed()
}
