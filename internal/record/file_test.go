package record_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/iwarp/iwarp/internal/record"
	"github.com/iwarp/iwarp/verbs"
)

const childVariable = "RECORD_TEST_CHILD"

// As a child, the test binary records a text, says so, and waits to be killed.
func TestMain(m *testing.M) {
	if text := os.Getenv(childVariable); text != "" {
		say(must(record.Open("")), text)
		fmt.Println("recorded")
		must(io.Copy(io.Discard, os.Stdin))
		return
	}
	m.Run()
}

func say(r *record.Recorder, text string) {
	r.Stream(clientAddr, serverAddr, record.Initiator).Sending([]byte(text))
}

func wantTexts(t *testing.T, path, want string) {
	t.Helper()
	if got := bytes.Join(payloads(must(os.ReadFile(path))), []byte(" ")); string(got) != want {
		t.Errorf("%s has %q, want %q", filepath.Base(path), got, want)
	}
	if mode := must(os.Stat(path)).Mode(); mode != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("%s has mode %v", filepath.Base(path), mode)
	}
}

func startChild(t *testing.T, path, text string) (pid int, kill func()) {
	cmd := exec.CommandContext(t.Context(), must(os.Executable()))
	cmd.Env = append(os.Environ(), record.Variable+"="+path, childVariable+"="+text)
	must(cmd.StdinPipe())
	stdout := must(cmd.StdoutPipe())
	check(cmd.Start())
	must(bufio.NewReader(stdout).ReadString('\n'))
	return cmd.Process.Pid, func() {
		check(cmd.Process.Kill())
		_ = cmd.Wait() // reports the kill
	}
}

func TestFileIsReplacedAndThenShared(t *testing.T) {
	path := tempFile(t)
	check(os.WriteFile(path, bytes.Repeat([]byte("old"), 1000), 0o644))
	first := must(record.Open(path))
	t.Chdir(filepath.Dir(path))
	second := must(record.Open(filepath.Base(path)))
	say(first, "one")
	check(first.Close())
	say(second, "two")
	check(second.Close())
	later := must(record.Open(path))
	say(later, "three")
	check(later.Close())
	wantTexts(t, path, "one two three")
}

func TestProcessesKeepEachOthersRecordings(t *testing.T) {
	path := tempFile(t)
	beside := func(pid int) string { return strings.Replace(path, ".pcapng", fmt.Sprintf(".%d.pcapng", pid), 1) }
	_, killFirst := startChild(t, path, "first")
	second, killSecond := startChild(t, path, "second")
	if _, err := record.Open(path); err == nil || !strings.Contains(err.Error(), "another process") {
		t.Errorf("naming a file that is in use gave %v", err)
	}
	killFirst()
	killSecond()
	_, killThird := startChild(t, path, "third")
	killThird()
	wantTexts(t, path, "first third")
	wantTexts(t, beside(second), "second")

	// Packets behind a torn one could not be read.
	check(os.Truncate(path, must(os.Stat(path)).Size()-6))
	fourth, killFourth := startChild(t, path, "fourth")
	killFourth()
	wantTexts(t, beside(fourth), "fourth")
}

func TestBadFileIsRefusedAtOnce(t *testing.T) {
	paths := []string{t.TempDir(), filepath.Join(t.TempDir(), "absent", "file")}
	if runtime.GOOS == "linux" {
		paths = append(paths, "/dev/full")
	}
	for _, path := range paths {
		if _, err := verbs.Open(verbs.DeviceOptions{PcapFile: path}); err == nil || !strings.Contains(err.Error(), fmt.Sprintf("cannot record to %q", path)) {
			t.Errorf("%s gave %v", path, err)
		}
	}
}

func TestWriteErrorIsReported(t *testing.T) {
	reader, writer := io.Pipe()
	go func() {
		must(reader.Read(make([]byte, 4096)))
		check(reader.Close())
	}()
	r := record.New(writer)
	say(r, "lost")
	if err := r.Close(); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("Close gave %v", err)
	}
}

func TestDeviceReportsWriteError(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs /dev/fd")
	}
	reader, writer, err := os.Pipe()
	check(err)
	defer writer.Close()
	device := must(verbs.Open(verbs.DeviceOptions{PcapFile: fmt.Sprint("/dev/fd/", writer.Fd())}))
	check(reader.Close())
	say(record.Of(device), "lost")
	if err := device.Close(); err == nil || !strings.Contains(err.Error(), "the recording is incomplete") {
		t.Errorf("Close gave %v", err)
	}
}
