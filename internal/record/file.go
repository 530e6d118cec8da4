package record

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// Variable names the environment variable that names a file to record to.
const Variable = "IWARP_PCAP"

var (
	errBusy = errors.New("another process is recording to it; give each its own file")
	errTorn = errors.New("it holds a recording that ends within a packet")
)

// files has the recorders that are open, and what earlier ones have written to.
var files struct {
	sync.Mutex
	open    []*Recorder
	written map[string]bool
}

// file is a capture file that this process has locked.
type file struct {
	*os.File
	asked string // the absolute path that was asked for
	info  fs.FileInfo
	size  int64
	users int
}

// Open records to the file at path, or if that is "" to the one that [Variable] names, or else
// returns nil. Only its owner can read the file. All who open it in one process share it.
//
// A file that path names is replaced, unless this process has written it. Many processes may
// inherit the variable, so a recording in its file is continued, and a process that finds the
// file in use writes beside it, with its ID in the name.
func Open(path string) (*Recorder, error) {
	inherited := path == ""
	if path = cmp.Or(path, os.Getenv(Variable)); path == "" {
		return nil, nil
	}
	r, err := share(path, inherited)
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	switch {
	case err == nil:
		return r, nil
	case inherited:
		return nil, fmt.Errorf("cannot record to %q, which %s names: %w", path, Variable, err)
	}
	return nil, fmt.Errorf("cannot record to %q: %w", path, err)
}

// Inherited is Open("") for a caller that has no moment at which to close the recorder. The file
// stays open until the process ends.
func Inherited() (*Recorder, error) { return Open("") }

func share(path string, inherited bool) (*Recorder, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	files.Lock()
	defer files.Unlock()
	info, _ := os.Stat(path) // nil is the same as no other file
	for _, r := range files.open {
		if r.file.asked == path || os.SameFile(r.file.info, info) {
			r.file.users++
			return r, nil
		}
	}
	f, err := openFile(path, inherited || files.written[path])
	if inherited && (errors.Is(err, errBusy) || errors.Is(err, errTorn)) {
		extension := filepath.Ext(path)
		f, err = openFile(fmt.Sprintf("%s.%d%s", strings.TrimSuffix(path, extension), os.Getpid(), extension), true)
	}
	if err != nil {
		return nil, err
	}
	f.asked, f.users = path, 1
	r := newRecorder(f)
	// Every connection has more bytes than this, so a file that is continued repeats no address.
	r.file, r.invented = f, uint32(f.size/256)
	if files.open = append(files.open, r); files.written == nil {
		files.written = map[string]bool{}
	}
	files.written[path] = true
	return r, nil
}

func (r *Recorder) release() error {
	files.Lock()
	defer files.Unlock()
	if r.file.users--; r.file.users != 0 {
		return r.failure()
	}
	r.finish()
	files.open = slices.DeleteFunc(files.open, func(other *Recorder) bool { return other == r })
	unclaim(r.file.File)
	return errors.Join(r.failure(), r.file.Close())
}

func openFile(path string, resume bool) (*file, error) {
	opened, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	f := &file{File: opened}
	if err := f.prepare(resume); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// prepare makes the file ready for packets. A pipe or a device is only written to.
func (f *file) prepare(resume bool) (err error) {
	if f.info, err = f.Stat(); err != nil {
		return err
	}
	if f.info.Mode().IsRegular() {
		if err := claim(f.File); err != nil {
			return err
		}
		if resume {
			if f.size, err = recorded(f.Name()); err != nil {
				return err
			}
		}
		if err := f.rewind(); err != nil || f.size > 0 {
			return err
		}
	}
	n, err := f.File.Write(fileHeader)
	f.size = int64(n)
	return err
}

// rewind drops all that follows the last whole block.
func (f *file) rewind() error {
	_, err := f.Seek(f.size, io.SeekStart)
	return cmp.Or(err, f.Truncate(f.size))
}

// Write reports a failure at once too, since the recorder's Close may be days away, or never come.
func (f *file) Write(blocks []byte) (int, error) {
	n, err := f.File.Write(blocks)
	if err != nil {
		slog.Error("the recording has stopped", "error", err)
		_ = f.rewind() // only spares readers a warning
		return n, err
	}
	f.size += int64(n)
	return n, nil
}

// recorded gives the size of the recording at path, or 0 if the file is something else.
func recorded(path string) (int64, error) {
	f, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	read := func(offset int64, n int) []byte {
		b := make([]byte, n)
		_, _ = f.ReadAt(b, offset) // what is missing stays zero, and matches nothing
		return b
	}
	if err != nil || !bytes.Equal(read(0, len(fileHeader)), fileHeader) {
		return 0, err
	}
	length := little.Uint32(read(size-4, 4))
	if length == 0 || little.Uint32(read(size-int64(length)+4, 4)) != length {
		return 0, errTorn
	}
	return size, nil
}
