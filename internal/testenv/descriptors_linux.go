package testenv

import (
	"syscall"
	"testing"
)

// ExhaustDescriptors lets the whole process open no further descriptor, until restore is called
// or the test ends.
func ExhaustDescriptors(tb testing.TB) (restore func()) {
	tb.Helper()
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		tb.Fatal(err)
	}
	set := func(current uint64) {
		if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: current, Max: limit.Max}); err != nil {
			tb.Fatal(err)
		}
	}
	restore = func() { set(limit.Cur) }
	tb.Cleanup(restore)
	set(0)
	return restore
}
