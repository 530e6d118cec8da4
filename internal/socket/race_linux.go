//go:build race

package socket

import "syscall"

// The race detector learns from syscall.Write and syscall.Read that what precedes a write
// happens before the read that receives it. These empty calls say the same of our raw ones.

func raceRelease()       { _, _ = syscall.Write(-1, nil) }
func raceAcquire(fd int) { _, _ = syscall.Read(fd, nil) }
