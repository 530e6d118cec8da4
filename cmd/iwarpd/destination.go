package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// checkOutput finds out before the work whether its file can be written, and changes nothing.
func checkOutput(flag, path string) error {
	if path == "" {
		return nil
	}
	info, err := os.Stat(path)
	absent := errors.Is(err, fs.ErrNotExist)
	if err == nil && !info.Mode().IsRegular() && !info.IsDir() {
		return nil // opening a pipe would disturb its reader
	}
	mode := os.O_WRONLY
	if absent {
		mode |= os.O_CREATE | os.O_EXCL
	}
	file, err := os.OpenFile(path, mode, 0o600)
	if err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	if err = file.Close(); absent {
		return os.Remove(path)
	}
	return err
}
