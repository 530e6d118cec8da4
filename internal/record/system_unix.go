//go:build unix

package record

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

const errnoReset = unix.ECONNRESET

// claim keeps other recorders out of f until it is closed, and other users for good.
func claim(f *os.File) error {
	// A file system that has no locks can still be recorded to.
	if err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return errBusy
	}
	return f.Chmod(0o600)
}

// unclaim does not leave it to Close: a child that is being started shares the lock until its exec.
func unclaim(f *os.File) { _ = unix.Flock(int(f.Fd()), unix.LOCK_UN) }
