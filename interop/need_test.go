package interop

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

// guestBin is where the guest has everything that was built for it. It leads PATH there.
const guestBin = "/tmp/bin"

// need is a file or folder that the host builds for the guest, if a selected test asks for it.
type need struct {
	name  string
	build func(path string) error

	once sync.Once
	err  error
}

// path is where it is, on either side.
func (n *need) path() string {
	if isGuest {
		return filepath.Join(guestBin, n.name)
	}
	return filepath.Join(job, "bin", n.name)
}

func (n *need) provide() error {
	n.once.Do(func() { n.err = n.build(n.path()) })
	return n.err
}

// goProgram is a main package, linked statically.
func goProgram(name, pkg string) *need {
	return &need{name: name, build: func(path string) error { return goTool("build", "-o", path, pkg) }}
}

// cProgram is what gcc makes of the sources and flags.
func cProgram(name string, args ...string) *need {
	return &need{name: name, build: func(path string) error {
		return execute(exec.Command("gcc", append([]string{"-O2", "-Wall", "-Wextra", "-Werror", "-o", path}, args...)...))
	}}
}

// folder is a copy of one of the project's folders.
func folder(name, source string) *need {
	return &need{name: name, build: func(path string) error { return os.CopyFS(path, os.DirFS(source)) }}
}

func goTool(args ...string) error {
	cmd := exec.Command("go", args...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	return execute(cmd)
}
