//go:build linux

package shipping

import (
	"bufio"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/iwarp/iwarp/internal/testenv"
)

// installUnderWine gives the command that runs the Windows archive's program.
func installUnderWine(t *testing.T, checkout string) []string {
	t.Helper()
	testenv.Program(t, "wine", "wine")
	compiler := testenv.Program(t, "x86_64-w64-mingw32-gcc", "gcc-mingw-w64-x86-64-win32")
	run(t, checkout+"/tools/dist", ".", "windows/amd64")
	run(t, "unzip", "-q", only(t, "*.zip"))

	here, _ := os.Getwd()
	t.Setenv("WINEPREFIX", here+"/wine")
	t.Setenv("WINEDEBUG", "-all")
	t.Setenv("WINEDLLOVERRIDES", "mscoree,mshtml=") // or it offers to download them
	t.Cleanup(func() {
		_ = exec.Command("wineserver", "--kill").Run() // that of our prefix
		_ = exec.Command("wineserver", "--wait").Run()
	})
	// Wine's services keep the output of whatever starts them open, so they get none.
	for _, args := range [][]string{{"mkdir", "wine"}, {"wineserver", "--persistent"}, {"wine", "wineboot", "--init"}} {
		if err := exec.CommandContext(t.Context(), args[0], args[1:]...).Run(); err != nil {
			t.Fatalf("%q: %v", args, err)
		}
	}
	run(t, compiler, "-shared", "-o", "wine/drive_c/windows/system32/bcryptprimitives.dll",
		checkout+"/interop/shipping/testdata/bcryptprimitives.c", "-ladvapi32")
	return []string{"wine", only(t, "iwarp_*/bin/iwarpd.exe")}
}

// serve starts a server, and gives its address.
func serve(t *testing.T, iwarpd []string) string {
	t.Helper()
	server := exec.CommandContext(t.Context(), iwarpd[0], slices.Concat(iwarpd[1:], []string{"serve", "--listen", "127.0.0.1:0"})...)
	out, err := server.StdoutPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	line, err := bufio.NewReader(out).ReadString('\n')
	address, listens := strings.CutPrefix(strings.TrimSpace(line), "listening on ")
	if !listens {
		t.Fatalf("the server said %q: %v", line, err)
	}
	return address
}

// Only TCP can be tried: Wine 8 refuses an option that Go sets on every UDP socket.
func TestWindowsTalksToLinux(t *testing.T) {
	checkout := begin(t)
	windows, linux := installUnderWine(t, checkout), []string{"./iwarpd"}
	here, _ := os.Getwd()
	run(t, "go", "-C", checkout, "build", "-o", here, "./cmd/iwarpd")
	on := func(t *testing.T, iwarpd []string, args ...string) string {
		t.Helper()
		return run(t, iwarpd[0], slices.Concat(iwarpd[1:], args)...)
	}
	for role, ends := range map[string][2][]string{"client": {windows, linux}, "server": {linux, windows}} {
		t.Run(role, func(t *testing.T) {
			client, address := ends[0], serve(t, ends[1])
			wantText(t, on(t, client, "ping", address, "--count", "10", "--size", "60000", "--json"), `"verified": 10`)
			for _, op := range []string{"send", "write", "read"} {
				on(t, client, "bench", address, "--op", op, "--size", "300001", "--depth", "4", "--verify", "--wait", "event", "--duration", "50ms")
			}
		})
	}
	t.Run("alone", func(t *testing.T) {
		wantText(t, on(t, windows, "demo", "--pcap", "demo.pcapng"), "Read Response")
		wantText(t, on(t, windows, "check", "--json", "demo.pcapng"), `"read-request"`)
	})
}
