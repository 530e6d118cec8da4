package interop

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// dropIn is a folder with bin/iwarpd and what its `run` loads, laid out as a package would.
var dropIn = &need{name: "drop-in", build: buildDropIn}

func buildDropIn(path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	if err := goTool("build", "-o", filepath.Join(path, "bin", "iwarpd"), "../cmd/iwarpd"); err != nil {
		return err
	}
	cmd := exec.Command("make", "-C", "../verbs/cabi", "OUT="+filepath.Join(path, "lib", "iwarp"))
	cmd.Env = append(os.Environ(), "CFLAGS=-Werror")
	return execute(cmd)
}

// conversation is a server's and a client's command line, and what the client must print.
// HOST stands for the server's address. A server has its port open before the client starts.
type conversation struct {
	name, server, client, prints string
}

func (c conversation) commands(host string) (server, client []string) {
	words := func(line string) []string { return strings.Fields(strings.ReplaceAll(line, "HOST", host)) }
	if c.client == "" {
		return words(c.server), words(c.server + " HOST")
	}
	return words(c.server), words(c.client)
}

func perftest(program, flags string) conversation {
	line := strings.TrimSpace(program + " " + flags)
	return conversation{name: line, server: line + " -F -n 100", prints: `(?m)^ \d+ +100 +[\d.]+`}
}

var (
	rpingPair  = conversation{"rping", "rping -s -a HOST -C 20 -V", "rping -c -a HOST -C 20 -Vv", "rdma-ping-19: "}
	fiPingpong = conversation{"fi_pingpong", "fi_pingpong -p verbs -e msg -c -I 10", "", `(?m)^1m +10 +=10 `}
)

// siw knows none of the atomics, so those are not here.
func TestRunAgainstSiw(t *testing.T) {
	if !inGuest(t, dropIn) {
		return
	}
	// perftest's client races its server's second rdma_listen. Without the reset, TCP tries again.
	run(t, "tc", "qdisc", "add", "dev", "lo", "clsact")
	defer run(t, "tc", "qdisc", "del", "dev", "lo", "clsact")
	run(t, "tc", strings.Fields("filter add dev lo egress protocol ip u32 match ip sport 18515 0xffff match u32 0 0xffffffff at 24 "+
		"match u8 0x14 0xff at 33 action drop")...)
	onUs := []string{filepath.Join(dropIn.path(), "bin", "iwarpd"), "run", "--"}
	t.Run("rping over the kernel's SCTP", func(t *testing.T) {
		t.Setenv("IWARP_TRANSPORT", "sctp")
		server, client := rpingPair.commands(ipv4.String())
		holdConversation(t, rpingPair, commandOf(onUs, server), commandOf(onUs, client))
	})
	fabric := fiPingpong
	fabric.server, fabric.prints = "fi_pingpong -p verbs -e msg -c -I 10 -S 65536", `(?m)^64k +10 +=10 `
	conversations := []conversation{rpingPair, fabric}
	for _, program := range []string{"ib_send_bw", "ib_write_bw", "ib_read_bw"} {
		conversations = append(conversations, perftest(program, "-R -s 4096"))
	}
	for _, c := range conversations {
		for _, role := range []string{"server", "client"} {
			t.Run(c.name+"/our "+role, func(t *testing.T) {
				server, client := c.commands(ipv4.String())
				if role == "server" {
					holdConversation(t, c, commandOf(onUs, server), commandOf(client))
				} else {
					holdConversation(t, c, commandOf(server), commandOf(onUs, client))
				}
			})
		}
	}
}

func commandOf(parts ...[]string) *exec.Cmd {
	words := slices.Concat(parts...)
	return exec.Command(words[0], words[1:]...)
}

func holdConversation(t *testing.T, c conversation, server, client *exec.Cmd) {
	t.Helper()
	serving := startServer(t, server)
	wantOutput(t, startCommand(t, client).succeed(), c.prints)
	serving.succeed()
}

// sctpListener is a one-to-one socket in the state LISTENING.
var sctpListener = regexp.MustCompile(`(?m)^ *\w+ +\w+ +2 +10 `)

// startServer waits for one more socket than before that listens, or is bound for UDP.
func startServer(t *testing.T, server *exec.Cmd) *process {
	t.Helper()
	count := func() (n int) {
		for table, state := range map[string]string{"tcp": "0A", "tcp6": "0A", "udp": "07"} {
			content, _ := os.ReadFile("/proc/thread-self/net/" + table) // not every kernel has each
			n += strings.Count(string(content), ":0000 "+state+" ")
		}
		content, _ := os.ReadFile("/proc/thread-self/net/sctp/eps")
		n += len(sctpListener.FindAll(content, -1))
		return n
	}
	before := count()
	return startCommand(t, server).await("a listener", func() bool { return count() > before })
}

func wantOutput(t *testing.T, output, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(output) {
		t.Errorf("the output does not match %q:\n%s", pattern, output)
	}
}
