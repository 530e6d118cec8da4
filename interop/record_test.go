package interop

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/iwarp/iwarp/internal/testenv"
)

// TestRecordKernelSCTP has tshark read a recording of both ends of the kernel's SCTP.
func TestRecordKernelSCTP(t *testing.T) {
	recording := shared("kernel-sctp.pcapng")
	if inGuest(t, iwarpd) {
		local, address := t.TempDir()+"/", "sctp://"+freeAddress(ipv4).String()
		server := start(t, "iwarpd", "serve", "--listen", address, "--pcap", local+"server").awaitOutput("listening on")
		run(t, "iwarpd", "ping", address, "--count", "1", "--pcap", local+"client")
		server.stop()
		noError(t, os.WriteFile(recording, append(must(os.ReadFile(local+"client")), must(os.ReadFile(local+"server"))...), 0o644))
		return
	}
	output := must(exec.Command(testenv.Program(t, "tshark", "tshark"), "-n", "-r", recording, "-o", "sctp.checksum:CRC-32C",
		"-Y", "sctp.checksum.status==1", "-T", "fields", "-e", "sctp.chunk_type", "-e", "sctp.adaptation_layer_indication",
		"-e", "sctp.data_payload_proto_id", "-e", "sctp.data_u_bit").Output())
	chunks := strings.ReplaceAll(strings.Join(strings.Fields(string(output)), " "), "True", "1") + " "
	// A ping is seven messages, after the ready-to-receive one. A shutdown that is slow becomes an ABORT.
	if !regexp.MustCompile(`^(1 0x00000001 2 0x00000001 10 11 (0 17 1 ){2}(0 16 1 ){8}(0 17 1 ){1,2}(7 8 14 |6 )?){2}$`).MatchString(chunks) {
		t.Errorf("the chunks are %s", chunks)
	}
}
