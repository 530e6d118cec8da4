package interop

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"
)

// patience bounds every wait. Only a failing test uses it up.
const patience = 90 * time.Second

// process is a program that runs beside a test. It is killed when the test ends, and its output
// is logged if the test has failed.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	exited chan struct{}
	err    error

	mu  sync.Mutex
	log strings.Builder
}

// run runs a program to its end, which must be a success, and returns its output.
func run(t *testing.T, name string, args ...string) string {
	t.Helper()
	return start(t, name, args...).succeed()
}

func start(t *testing.T, name string, args ...string) *process {
	t.Helper()
	return startCommand(t, exec.Command(name, args...))
}

// startCommand is start for a command with its own input or environment.
func startCommand(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{t: t, cmd: cmd, exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = p
	}
	cmd.Stderr, cmd.WaitDelay = p, patience
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // fails if it has exited
		<-p.exited
		if output := p.output(); t.Failed() && output != "" {
			t.Logf("%v printed:\n%s", cmd, output[max(0, len(output)-8000):])
		}
	})
	return p
}

func (p *process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.Write(b)
}

// output is what it has printed so far, on standard output and standard error.
func (p *process) output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.String()
}

// wait returns the exit status.
func (p *process) wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("%v did not end within %v", p.cmd, patience)
	}
	return p.cmd.ProcessState.ExitCode()
}

// succeed waits for exit status 0, and returns the output.
func (p *process) succeed() string {
	p.t.Helper()
	if p.wait() != 0 {
		p.t.Fatalf("%v: %v", p.cmd, p.err)
	}
	return p.output()
}

// stop interrupts it, waits for exit status 0, and returns the output.
func (p *process) stop() string {
	p.t.Helper()
	_ = p.cmd.Process.Signal(os.Interrupt) // succeed reports an earlier death
	return p.succeed()
}

// await waits for a condition that the process is to bring about before it exits.
func (p *process) await(what string, holds func() bool) *process {
	p.t.Helper()
	eventually(p.t, what, func() bool {
		select {
		case <-p.exited:
			if !holds() {
				p.t.Fatalf("%v ended (%v) while we waited for %s", p.cmd, p.cmd.ProcessState, what)
			}
			return true
		default:
			return holds()
		}
	})
	return p
}

func (p *process) awaitOutput(text string) *process {
	p.t.Helper()
	return p.await(fmt.Sprintf("the output %q", text), func() bool { return strings.Contains(p.output(), text) })
}

// awaitListener waits, without connecting, until the TCP port listens. It sees siw's ports too.
func (p *process) awaitListener(address netip.AddrPort) *process {
	p.t.Helper()
	table := "/proc/net/tcp"
	if address.Addr().Is6() {
		table += "6"
	}
	listening := regexp.MustCompile(fmt.Sprintf(`:%04X 0+:0000 0A `, address.Port()))
	return p.await("a listener on "+address.String(), func() bool { return listening.Match(must(os.ReadFile(table))) })
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", patience, what)
		}
	}
}

// must is for calls that fail only if the guest itself is broken.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
