package interop

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/iwarp/iwarp/internal/testenv"
)

var (
	useGuest = flag.Bool("guest", false, "boot the Linux guest, and run the tests that need it")
	keep     = flag.String("guest.keep", "", "keep the guest's programs, logs and captures under this `folder`")

	// isGuest tells that this process runs inside the guest.
	isGuest = os.Getenv("SIWLAB_GUEST") != ""
	// job is the folder that the host and the guest share.
	job = "/job"

	testBinary = &need{name: "interop.test", build: func(path string) error { return goTool("test", "-c", "-vet=off", "-o", path) }}
	iwarpd     = goProgram("iwarpd", "../cmd/iwarpd")

	// guestTests is complete before boot runs.
	guestTests []string
)

func TestMain(m *testing.M) {
	flag.Parse()
	if *useGuest {
		temporary, err := os.MkdirTemp("", "iwarp-interop")
		if err != nil {
			log.Fatal(err)
		}
		defer os.RemoveAll(temporary)
		job = filepath.Join(cmp.Or(*keep, temporary), "iwarp-guest") // prepare empties it
	}
	m.Run()
}

// top-level one, reports the result, and returns false if that was a pass.
func inGuest(t *testing.T, needs ...*need) bool {
	t.Helper()
	if isGuest {
		return true
	}
	if !*useGuest {
		t.Skip("needs the Linux guest: run 'make interop', or add -guest")
	}
	if err := prepare(); err != nil {
		testenv.Missing(t, "%v", err)
	}
	for _, n := range append(needs, testBinary) {
		if err := n.provide(); err != nil {
			t.Fatalf("building %s: %v", n.name, err)
		}
	}
	guestTests = append(guestTests, t.Name())
	t.Parallel() // returns when every selected test has come this far
	bootErr := boot()
	output, err := os.ReadFile(filepath.Join(job, "results", t.Name()))
	if err == nil {
		var result *result
		if result, err = parseResult(output, t.Name()); err == nil {
			result.report(t)
		}
	}
	if err != nil || t.Failed() && bootErr != nil {
		t.Fatal(errors.Join(err, bootErr))
	}
	if t.Failed() {
		t.FailNow()
	}
	return false
}

// shared is the path of a file that the guest hands back to the host, on either side.
func shared(name string) string { return filepath.Join(job, "shared", name) }

var prepare = sync.OnceValue(func() error {
	if err := execute(exec.Command("lab/siwlab", "check")); err != nil {
		return err
	}
	for _, name := range []string{"bin", "results", "shared"} {
		dir := filepath.Join(job, name)
		if err := cmp.Or(os.RemoveAll(dir), os.MkdirAll(dir, 0o755)); err != nil {
			return err
		}
	}
	return nil
})

// Programs start faster from the guest's own memory than from the shared folder.
const guestScript = `
cp -a bin ` + guestBin + `
export PATH=` + guestBin + `:$PATH ` + testenv.RequireVariable + `=$1
subtests=$2
shift 2
for test; do
  interop.test -test.v=test2json -test.timeout=8m -test.run="^$test\$/$subtests" >"results/$test" 2>&1
done
dmesg >results/dmesg
`

var boot = sync.OnceValue(func() error {
	_, subtests, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
	args := []string{"run", job, "bash", "-c", guestScript, "guest", os.Getenv(testenv.RequireVariable), subtests}
	return execute(exec.Command("lab/siwlab", append(args, guestTests...)...))
})

// execute runs a command on the host. Its output becomes part of the error.
func execute(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd.Args[0], err, output)
	}
	return nil
}
