package ddp

import (
	"errors"
	"runtime/debug"
)

// ErrUnmapped reports a foreign region whose memory is no longer there. It matches [ErrRevoked].
var ErrUnmapped error = unmappedError{}

type unmappedError struct{}

func (unmappedError) Error() string {
	return "its memory was unmapped or protected while it was registered"
}

func (unmappedError) Is(target error) bool { return errors.Is(target, ErrRevoked) }

// Touch runs access, which reads or writes the region's memory under a pin. Hardware would keep
// the pages of a foreign region alive. We cannot, so their loss is an error instead of a crash.
func (r *Region) Touch(access func()) error { return r.touch(access, catchFault) }

// touch takes catch as a parameter because the compiler then inlines it, and access with it.
func (r *Region) touch(access func(), catch func(func()) error) error {
	if r != nil && r.Foreign {
		return catch(access)
	}
	access()
	return nil
}

func catchFault(access func()) (err error) {
	before := debug.SetPanicOnFault(true)
	defer func() {
		debug.SetPanicOnFault(before)
		switch failure := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = ErrUnmapped
		default:
			panic(failure)
		}
	}()
	access()
	return nil
}
