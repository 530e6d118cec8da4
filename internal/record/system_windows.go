package record

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"
)

const errnoReset = windows.WSAECONNRESET

// ownerOnly is an access list that inherits nothing, and gives all rights to the owner.
const ownerOnly = "D:P(A;;FA;;;OW)"

// claim keeps other recorders out of f until it is closed, and other users for good.
func claim(f *os.File) error {
	// A lock also stops readers, so it is on a byte that the file never reaches.
	err := windows.LockFileEx(windows.Handle(f.Fd()), windows.LOCKFILE_EXCLUSIVE_LOCK|windows.LOCKFILE_FAIL_IMMEDIATELY,
		0, 1, 0, &windows.Overlapped{OffsetHigh: 1 << 30})
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return errBusy
	}
	descriptor, err := windows.SecurityDescriptorFromString(ownerOnly)
	if err != nil {
		return err
	}
	list, _, err := descriptor.DACL()
	if err != nil {
		return err
	}
	return windows.SetNamedSecurityInfo(f.Name(), windows.SE_FILE_OBJECT,
		windows.DACL_SECURITY_INFORMATION|windows.PROTECTED_DACL_SECURITY_INFORMATION, nil, nil, list, nil)
}

// unclaim has nothing to do, since no child inherits the file.
func unclaim(*os.File) {}
