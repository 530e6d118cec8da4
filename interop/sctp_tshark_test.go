package interop

import (
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/iwarp/iwarp/internal/testenv"
)

// TestTsharkSeesDDPOverSCTP has tshark check the fields that RFC 5043 prescribes, on a connection
// of each back end.
func TestTsharkSeesDDPOverSCTP(t *testing.T) {
	const udpPort = "9900"
	if inGuest(t, iwarpd) {
		capture(t, "sctp.pcap")
		for _, address := range []string{"sctp://" + freeAddress(ipv4).String(), "sctp+udp://" + ipv4.String() + ":" + udpPort} {
			server := start(t, "iwarpd", "serve", "--listen", address).awaitOutput("listening on")
			run(t, "iwarpd", "ping", address, "--count", "2", "--size", "40000")
			server.stop()
		}
		return
	}
	for name, filter := range map[string]string{"kernel": "sctp && !udp && !icmp", "user space": "sctp && udp && !icmp"} {
		t.Run(name, func(t *testing.T) {
			want := map[string]string{
				"sctp.adaptation_layer_indication": "0x00000001",
				"sctp.data_payload_proto_id":       "16 17",
				"sctp.data_u_bit":                  "1",
				"sctp.data_b_bit":                  "1", // nothing is fragmented
				"sctp.data_e_bit":                  "1",
				"sctp.init_nr_in_streams":          "4096",
				"sctp.init_nr_out_streams":         "4096",
				"sctp.initack_nr_in_streams":       "4096",
				"sctp.initack_nr_out_streams":      "4096",
				"sctp.checksum.status":             "1",
				"_ws.malformed":                    "",
			}
			if name == "kernel" {
				delete(want, "sctp.checksum.status") // Linux leaves it out on loopback
			}
			fields := slices.Sorted(maps.Keys(want))
			tshark := exec.Command(testenv.Program(t, "tshark", "tshark"), "-n", "-r", shared("sctp.pcap"), "-Y", filter,
				"-d", "udp.port=="+udpPort+",sctp", "-o", "sctp.checksum:CRC-32C", "-o", "sctp.ulp_dissection:FALSE", "-T", "fields")
			for _, field := range fields {
				tshark.Args = append(tshark.Args, "-e", field)
			}
			var output strings.Builder
			tshark.Stdout = &output
			startCommand(t, tshark).succeed()

			seen := map[string][]string{}
			for line := range strings.Lines(strings.NewReplacer("True", "1", "False", "0", ",", " ").Replace(output.String())) {
				for i, values := range strings.Split(line, "\t") {
					seen[fields[i]] = append(seen[fields[i]], strings.Fields(values)...)
				}
			}
			if count := len(seen["sctp.adaptation_layer_indication"]); count < 2 {
				t.Errorf("%d chunks have the indication, want the INIT and the INIT ACK", count)
			}
			for _, field := range fields {
				if got := strings.Join(slices.Compact(slices.Sorted(slices.Values(seen[field]))), " "); got != want[field] {
					t.Errorf("%s is %q, want %q", field, got, want[field])
				}
			}
		})
	}
}
