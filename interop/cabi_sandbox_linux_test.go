package interop

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/iwarp/iwarp/internal/testenv"
)

var (
	withPrograms = flag.Bool("programs", false, "run C programs on the drop-in libibverbs (as root, which they do not get)")
	condaPrefix  = flag.String("programs.conda", "", "the `folder` that testdata/cabi/install-conda has filled")
)

const nobody = 65534

// TestPrograms runs unmodified programs under `iwarpd run`, outside the guest.
func TestPrograms(t *testing.T) {
	if !*withPrograms {
		t.Skip("needs -programs")
	}
	if os.Getuid() != 0 {
		testenv.Missing(t, "only root can give the programs a network and a user of their own")
	}
	root := openFolder(t)
	if err := buildDropIn(root); err != nil {
		t.Fatal(err)
	}
	in := installation(root)
	for name, test := range map[string]func(*testing.T){
		"checks": in.checks, "command": in.command, "pairs": in.pairs, "options": in.options,
		"libfabric": in.libfabricAddress, "conda": in.conda, "qperf": in.qperf, "QEMU": in.qemu, "pyverbs": in.pyverbs, "agent": in.agent,
	} {
		t.Run(name, test)
	}
}

// openFolder is a temporary folder that nobody can use too.
func openFolder(t *testing.T) string {
	t.Helper()
	folder := t.TempDir()
	for _, path := range []string{folder, filepath.Dir(folder)} {
		if err := os.Chmod(path, 0o777); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

// installation is the folder of bin/iwarpd.
type installation string

// sandbox is what a container gives: a user without rights, and a network with only loopback,
// in which every port is free and a server may listen on every address.
type sandbox struct {
	t      *testing.T
	iwarpd string
	folder string
	flags  []string
	env    []string
}

// sandbox moves the test's thread, and so all that it starts, into a new network. The thread
// ends with the test.
func (in installation) sandbox(t *testing.T, flags ...string) *sandbox {
	t.Helper()
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		t.Fatalf("make a network namespace: %v", err)
	}
	run(t, testenv.Program(t, "ip", "iproute2"), "link", "set", "lo", "up")
	return &sandbox{t: t, iwarpd: filepath.Join(string(in), "bin", "iwarpd"), folder: openFolder(t), flags: flags}
}

// command is a program under `iwarpd run`.
func (s *sandbox) command(words ...string) *exec.Cmd {
	s.t.Helper()
	testenv.Program(s.t, words[0], "of testdata/cabi/packages")
	return s.plain(slices.Concat([]string{s.iwarpd, "run"}, s.flags, []string{"--"}, words)...)
}

func (s *sandbox) plain(words ...string) *exec.Cmd {
	cmd := commandOf(words)
	cmd.Dir, cmd.Env = s.folder, append([]string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + s.folder}, s.env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	return cmd
}

func (s *sandbox) start(words ...string) *process {
	s.t.Helper()
	return startCommand(s.t, s.command(words...))
}

func (s *sandbox) converse(c conversation) {
	s.t.Helper()
	server, client := c.commands("127.0.0.1")
	holdConversation(s.t, c, s.command(server...), s.command(client...))
}

func (s *sandbox) write(name, content string) string {
	s.t.Helper()
	path := filepath.Join(s.folder, name)
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		s.t.Fatal(err)
	}
	return path
}
