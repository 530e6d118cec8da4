//go:build linux

// Package shipping tests what users install, away from the checkout. Its tests take a minute or
// two, and so run only with -shipping, as in `make shipping`.
package shipping

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/iwarp/iwarp/internal/testenv"
)

const module = "github.com/iwarp/iwarp"

var enabled = flag.Bool("shipping", false, "build, install and run what is shipped")

// begin gives the checkout's path, and moves to an empty folder.
func begin(t *testing.T) (checkout string) {
	t.Helper()
	if !*enabled {
		t.Skip("runs only with -shipping")
	}
	checkout, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	return checkout
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
	return string(out)
}

func wantText(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%q is not in:\n%s", want, got)
		}
	}
}

// only gives the one file that matches a pattern.
func only(t *testing.T, pattern string) string {
	t.Helper()
	files, _ := filepath.Glob(pattern)
	if len(files) != 1 {
		t.Fatalf("%s matches %q", pattern, files)
	}
	return files[0]
}

func doesItsMainJob(t *testing.T, iwarpd string) {
	t.Helper()
	wantText(t, run(t, iwarpd, "demo"), "MPA Request", "Read Response")
	wantText(t, run(t, iwarpd, "ping", "--count", "3", "--json", "--pcap", "ping.pcapng"), `"verified": 3`)
	wantText(t, run(t, iwarpd, "check", "--json", "ping.pcapng"), `"read-request": 3`)
}

func TestDebianPackage(t *testing.T) {
	checkout := begin(t)
	testenv.Program(t, "ibv_devinfo", "ibverbs-utils")
	run(t, checkout+"/tools/dist", ".", "deb")
	run(t, "dpkg", "--extract", only(t, "iwarp_*.deb"), ".")

	doesItsMainJob(t, "usr/bin/iwarpd")
	wantText(t, run(t, "usr/bin/iwarpd", "run", "--", "ibv_devinfo"), "iWARP", "PORT_ACTIVE")
	wantText(t, run(t, "zcat", "usr/share/man/man1/iwarpd.1.gz", "usr/share/man/man1/iwarpd-serve.1.gz"), "iwarpd-check(1)", "--listen")
	wantText(t, run(t, "bash", "-c", ". usr/share/bash-completion/completions/iwarpd && complete -p iwarpd"), "iwarpd")
}

func TestGoInstallFromAGitURL(t *testing.T) {
	checkout := begin(t)
	commit := strings.TrimSpace(run(t, "git", "-C", checkout, "rev-parse", "HEAD"))
	// A clone whose branch is the commit under test, which need not be on any branch here.
	run(t, "git", "init", "--quiet", "--bare", "--initial-branch=main", "origin")
	run(t, "git", "-C", "origin", "fetch", "--quiet", "--update-shallow", checkout, "HEAD:main")
	here, _ := os.Getwd()
	for name, value := range map[string]string{
		"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "url.file://" + here + "/origin.insteadOf", "GIT_CONFIG_VALUE_0": "https://" + module,
		"GOPRIVATE": module, "GONOPROXY": module, "GONOSUMDB": "*", "GOBIN": here,
	} {
		t.Setenv(name, value)
	}
	run(t, "go", "install", module+"/cmd/iwarpd@"+commit)

	wantText(t, run(t, "./iwarpd", "--version"), commit[:12])
	doesItsMainJob(t, "./iwarpd")
}

func TestAnotherModuleGetsNoDependencyOfTheTools(t *testing.T) {
	checkout := begin(t)
	run(t, "cp", checkout+"/verbs/example_test.go", checkout+"/go.mod", checkout+"/go.sum", ".")
	run(t, "go", "mod", "edit", "-module=example.test/user", "-require="+module+"@v0.0.0", "-replace="+module+"="+checkout)
	wantText(t, run(t, "go", "test", "-v", "."), "--- PASS: Example")

	var library []string
	for name := range strings.FieldsSeq(run(t, "go", "list", module+"/...")) {
		if !strings.Contains(name, "/internal/") && !strings.Contains(name, "/cmd/") {
			library = append(library, name)
		}
	}
	modules := run(t, "go", append([]string{"list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}"}, library...)...)
	wantText(t, modules, "github.com/pion/sctp")
	for name := range strings.FieldsSeq(modules) {
		if name != module && name != "github.com/ishidawataru/sctp" &&
			!strings.HasPrefix(name, "github.com/pion/") && !strings.HasPrefix(name, "golang.org/x/") {
			t.Errorf("the library packages need %s", name)
		}
	}
}
