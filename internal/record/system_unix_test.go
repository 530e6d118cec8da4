//go:build unix

package record

import (
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAChildThatIsStartingDoesNotKeepTheLock(t *testing.T) {
	path := filepath.Join(t.TempDir(), "capture.pcapng")
	for range 2 {
		r, err := Open(path)
		if err != nil {
			t.Fatal(err)
		}
		inherited, err := unix.FcntlInt(r.file.Fd(), unix.F_DUPFD_CLOEXEC, 0) // as between fork and exec
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = unix.Close(inherited) })
		if err := r.Close(); err != nil {
			t.Fatal(err)
		}
	}
}
