//go:build cabi

// Cabi is libiwarp-rnic.so, the Go half of what `iwarpd run` gives a C program. It translates
// libibverbs' calls for package verbs, and the kernel's connection manager commands for package
// cm. The other half, in front/, loads it. docs/libibverbs.md is the manual.
package main

// #cgo LDFLAGS: -Wl,--wrap=sigaction -Wl,--wrap=pthread_create
// #include "calls.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"

	"github.com/iwarp/iwarp/internal/runenv"
	"github.com/iwarp/iwarp/internal/text"
	"github.com/iwarp/iwarp/verbs"
)

var (
	settings runenv.Settings
	// device is behind all of the process's contexts.
	device  *verbs.Device
	auditor *verbs.Auditor
	// control orders everything but posting, polling and taking events. Nobody holds it while
	// waiting for a peer.
	control sync.Mutex
)

func main() {}

//export iwarp_start
func iwarp_start(forks C.uint) C.int {
	generation = uint8(forks)
	err := start()
	if err != nil {
		say("cannot open the device: %v", err)
	}
	return status(err)
}

func start() (err error) {
	if settings, err = runenv.Parse(os.Getenv); err != nil {
		return err
	}
	if settings.Check {
		auditor = &verbs.Auditor{Report: sayMistake}
	}
	device, err = verbs.Open(verbs.DeviceOptions{
		ForeignMemory: true, Auditor: auditor, Profile: settings.Profile, ReceiveWait: settings.ReceiveWait,
	})
	if err == nil {
		settings.Options.Device = device
		go relayAsyncEvents()
	}
	return err
}

//export iwarp_attach
func iwarp_attach() C.int { return 0 }

// iwarp_finish does at exit what the kernel would: it ends the connections, but loses nothing
// that has completed.
//
//export iwarp_finish
func iwarp_finish() C.int {
	control.Lock()
	if auditor != nil {
		for _, leak := range auditor.Leaks() {
			sayMistake(leak)
		}
	}
	for id := range ids.all {
		id.destroy()
	}
	destroyObjects(nil)
	control.Unlock()
	if err := device.Close(); err != nil {
		say("%v", err)
	}
	return 0
}

// say tells the user what the program cannot learn from a status code.
func say(format string, args ...any) {
	if !settings.Quiet {
		// os.Stderr would raise SIGPIPE on a thread of Go's.
		_, _ = syscall.Write(syscall.Stderr, []byte("iwarp: "+text.Safe(fmt.Sprintf(format, args...))+"\n"))
	}
}

// sayTolerated tells of a program's fault that we let pass, and that hardware would not.
func sayTolerated(format string, args ...any) { say("warning: "+format, args...) }

func sayMistake(m *verbs.Mistake) { say("mistake: %v", m) }

// refusal is an errno with its cause in words.
type refusal struct {
	errno syscall.Errno
	cause string
}

func (r *refusal) Error() string { return r.cause }
func (r *refusal) Unwrap() error { return r.errno }

func refuse(errno syscall.Errno, format string, args ...any) error {
	return &refusal{errno, fmt.Sprintf(format, args...)}
}

func errnoOf(err error) syscall.Errno {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	switch {
	case errors.Is(err, verbs.ErrQueueFull):
		return syscall.ENOMEM
	case errors.Is(err, verbs.ErrInUse):
		return syscall.EBUSY
	case errors.Is(err, errors.ErrUnsupported):
		return syscall.EOPNOTSUPP
	default:
		return syscall.EINVAL
	}
}

// status is what a call returns to C.
func status(err error) C.int {
	if err == nil {
		return 0
	}
	return C.int(errnoOf(err))
}

// explained is status for a call whose errno has too many causes. A full queue is routine.
func explained(call string, err error) C.int {
	if err != nil && !errors.Is(err, verbs.ErrQueueFull) {
		say("%s: %v", call, err)
	}
	return status(err)
}

// controlled runs a call on an object under the control lock.
func controlled[T any](objects *table[T], handle C.uint32_t, call func(*T) error) error {
	control.Lock()
	defer control.Unlock()
	object, err := objects.get(handle)
	if err != nil {
		return err
	}
	return call(object)
}
