package report

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/iwarp/iwarp/internal/capture"
)

// Save reads a capture and writes its page to path. The page holds payloads, so only its owner
// can read it. It appears whole or not at all, and never in place of a capture.
func Save(path, name string, source Source) (*Page, error) {
	store, err := destination(path)
	if err != nil {
		return nil, cannotWrite(path, err)
	}
	p, err := Read(name, source)
	if err != nil {
		return nil, err
	}
	if err := store(p); err != nil {
		return nil, cannotWrite(path, err)
	}
	return p, nil
}

func cannotWrite(path string, err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	return fmt.Errorf("cannot write the page to %q: %w", path, err)
}

// destination finds out how to write to path, before a long capture is read in vain.
func destination(path string) (store func(*Page) error, err error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		_, err = os.Stat(filepath.Dir(path))
	case err != nil:
	case info.IsDir():
		err = errors.New("it is a folder")
	case !info.Mode().IsRegular():
		return func(p *Page) error { return p.pour(path) }, nil
	default:
		if err = refuseCapture(path); err == nil {
			path, err = filepath.EvalSymlinks(path)
		}
	}
	return func(p *Page) error { return p.replace(path) }, err
}

func refuseCapture(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := capture.NewReader(file); err == nil {
		return errors.New("it is a capture, which would be lost")
	}
	return nil
}

// pour writes to a pipe or a device.
func (p *Page) pour(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(p.Write(file), file.Close())
}

func (p *Page) replace(path string) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".report-*")
	if err != nil {
		return err
	}
	if err = errors.Join(p.Write(file), file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}
