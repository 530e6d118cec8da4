package report

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
)

func put(t *testing.T, path string, content []byte) string {
	t.Helper()
	if err := os.WriteFile(path, content, 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func checkOnly(t *testing.T, path string, start []byte) {
	t.Helper()
	content, _ := os.ReadFile(path)
	if files, _ := os.ReadDir(filepath.Dir(path)); len(files) != 1 || !bytes.HasPrefix(content, start) {
		t.Errorf("the folder has %v, and the file starts with %.20q", files, content)
	}
}

func TestPageIsPrivateEvenInPlaceOfAPublicOne(t *testing.T) {
	path := put(t, filepath.Join(t.TempDir(), "page.html"), []byte("old"))
	if _, err := Save(path, "a.pcap", Bytes(corpus(t, "siw/rping.pcap"))); err != nil {
		t.Fatal(err)
	}
	checkOnly(t, path, []byte("<!doctype html>"))
	if info, _ := os.Stat(path); runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the mode is %v", info.Mode())
	}
}

func TestCaptureIsNeverReplaced(t *testing.T) {
	for _, name := range []string{"siw/rping.pcap", "siw/nvme.pcap.gz", "own/sctp.pcapng"} {
		capture := corpus(t, name)
		path := put(t, filepath.Join(t.TempDir(), "page.html"), capture)
		if _, err := Save(path, name, Bytes(capture)); err == nil || !strings.Contains(err.Error(), "it is a capture") {
			t.Errorf("%s: got %v", name, err)
		}
		checkOnly(t, path, capture)
	}
}

// inTurn is a source that gives each reader once.
func inTurn(readers ...io.Reader) Source {
	return func(read func(io.Reader) error) error {
		next := readers[0]
		readers = readers[1:]
		return read(next)
	}
}

func TestFailureLeavesTheOldPage(t *testing.T) {
	capture := corpus(t, "siw/rping.pcap")
	path := put(t, filepath.Join(t.TempDir(), "page.html"), []byte("old"))
	if _, err := Save(path, "a.pcap", inTurn(bytes.NewReader(capture), iotest.ErrReader(io.ErrClosedPipe))); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a read error gave %v", err)
	}
	if _, err := Save(path, "a.pcap", inTurn(bytes.NewReader(capture), bytes.NewReader(capture[:len(capture)/2]))); !errors.Is(err, errChanged) {
		t.Errorf("a file that shrank gave %v", err)
	}
	halfWritable := explained(t, capture, defaultLimits)
	halfWritable.data.Connections = append(halfWritable.data.Connections, nil)
	if err := halfWritable.replace(path); err == nil {
		t.Error("a page that fails halfway gave no error")
	}
	checkOnly(t, path, []byte("old"))
}

func TestGrowingCaptureIsTakenAsItWas(t *testing.T) {
	capture := corpus(t, "siw/rping.pcap")
	p, err := Read("a.pcap", inTurn(bytes.NewReader(capture[:len(capture)/2]), bytes.NewReader(capture)))
	if err != nil || !strings.Contains(p.Headline, "still open") {
		t.Errorf("got %+v, %v", p, err)
	}
}

func TestSpoolReadsAPipeOnceAndLeavesNoCopy(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("TMPDIR", folder)
	source, remove, err := Spool(inTurn(bytes.NewReader(corpus(t, "siw/nvme.pcap.gz"))))
	if err != nil {
		t.Fatal(err)
	}
	p, err := Read("pipe", source)
	remove()
	if files, _ := os.ReadDir(folder); err != nil || len(p.data.Connections) != 2 || len(files) > 0 {
		t.Errorf("got %v, and left %v", err, files)
	}
}
