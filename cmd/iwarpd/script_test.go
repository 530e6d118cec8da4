package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"iwarpd": main}) }

type scriptCommand = func(ts *testscript.TestScript, negated bool, args []string)

// scriptCommands are what the scripts have beyond testscript's own. Other files add to them.
var scriptCommands = map[string]scriptCommand{"exits": exits, "json": jsonHas, "start": start, "finish": finish}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script", Cmds: scriptCommands, RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0") // or each process lingers for a second
			env.Values[started{}] = map[string]*process{}
			return nil
		},
	})
}

// exits STATUS PROGRAM ARG... is exec for a program that must end with that status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	checkStatus(ts, args[0], ts.Exec(args[1], args[2:]...))
}

func checkStatus(ts *testscript.TestScript, want string, err error) {
	status := 0
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	if ts.Check(err); strconv.Itoa(status) != want {
		ts.Fatalf("the exit status is %d, want %s", status, want)
	}
}

// jsonHas is "json PATH=REGEXP...": stdout is one document, in which the value at each path,
// such as results.0.size, matches whole. A missing value reads as <nil>.
func jsonHas(ts *testscript.TestScript, _ bool, args []string) {
	stdout := ts.ReadFile("stdout")
	if !json.Valid([]byte(stdout)) {
		ts.Fatalf("stdout is not one JSON document")
	}
	decoder := json.NewDecoder(strings.NewReader(stdout))
	decoder.UseNumber()
	var document any
	ts.Check(decoder.Decode(&document))
	for _, arg := range args {
		path, pattern, _ := strings.Cut(arg, "=")
		if got := fmt.Sprint(valueAt(document, path)); !regexp.MustCompile("^(?s:" + pattern + ")$").MatchString(got) {
			ts.Fatalf("%s is %q, want %q", path, got, pattern)
		}
	}
}

func valueAt(value any, path string) any {
	for step := range strings.SplitSeq(path, ".") {
		list, _ := value.([]any)
		object, _ := value.(map[string]any)
		value = object[step]
		if index, err := strconv.Atoi(step); err == nil && index < len(list) {
			value = list[index]
		}
	}
	return value
}

// started is the key of a script's processes.
type started struct{}

type process struct {
	cmd            *exec.Cmd
	stdout, stderr bytes.Buffer
	drained        chan struct{}
}

// start NAME REGEXP ARG... runs iwarpd in the background until a line of its stdout matches, and
// sets $NAME to the pattern's last group.
func start(ts *testscript.TestScript, _ bool, args []string) {
	p := &process{cmd: exec.Command("iwarpd", args[2:]...), drained: make(chan struct{})}
	p.cmd.Dir, p.cmd.Stderr, p.cmd.Env = ts.MkAbs("."), &p.stderr, append(os.Environ(), "GORACE="+ts.Getenv("GORACE"))
	pipe, err := p.cmd.StdoutPipe()
	ts.Check(err)
	ts.Check(p.cmd.Start())
	ts.Value(started{}).(map[string]*process)[args[0]] = p
	ts.Defer(func() {
		_ = p.cmd.Process.Kill() // both fail after finish
		_ = p.cmd.Wait()
	})
	stdout, pattern := io.TeeReader(pipe, &p.stdout), regexp.MustCompile(args[1])
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if match := pattern.FindStringSubmatch(lines.Text()); match != nil {
			ts.Setenv(args[0], match[len(match)-1])
			go func() {
				defer close(p.drained)
				_, _ = io.Copy(io.Discard, stdout)
			}()
			return
		}
	}
	ts.Fatalf("it ended first (%v):\n%s", p.cmd.Wait(), &p.stderr)
}

// finish NAME INT|TERM|none STATUS signals what start started, and waits for that exit status.
// stdout and stderr are then the process's.
func finish(ts *testscript.TestScript, _ bool, args []string) {
	p := ts.Value(started{}).(map[string]*process)[args[0]]
	if args[1] != "none" {
		ts.Check(p.cmd.Process.Signal(map[string]os.Signal{"INT": os.Interrupt, "TERM": syscall.SIGTERM}[args[1]]))
	}
	<-p.drained
	err := p.cmd.Wait()
	fmt.Fprint(ts.Stdout(), &p.stdout)
	fmt.Fprint(ts.Stderr(), &p.stderr)
	checkStatus(ts, args[2], err)
}
