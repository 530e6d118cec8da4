//go:build cabi

package main

// #include "calls.h"
import "C"

import (
	"sync"
	"syscall"
	"unsafe"

	"github.com/iwarp/iwarp/verbs"
)

// lists turns the scatter and gather lists of one post into Go's. Each queue has one.
type lists struct {
	sync.Mutex
	pd       *domain
	recent   *region
	elements []verbs.SGE
}

// nowhere stands for memory that a request must not touch.
var nowhere [8]byte

func elementsOf(first *C.struct_ibv_sge, count C.int) ([]C.struct_ibv_sge, error) {
	if count < 0 || count > 0 && first == nil {
		return nil, refuse(syscall.EINVAL, "sg_list does not have %d elements", count)
	}
	return unsafe.Slice(first, count), nil
}

// convert gives a list, or why one of its elements may not be used.
func (l *lists) convert(list []C.struct_ibv_sge, written bool) (converted []verbs.SGE, problem string) {
	start := len(l.elements)
	for i := range list {
		var element verbs.SGE
		if sge := &list[i]; sge.length > 0 {
			r := l.find(sge.lkey)
			if r == nil || r.pd != l.pd {
				return nil, "has an lkey that is not of a region in the queue's PD"
			}
			memory, inside := r.slice(uint64(sge.addr), uint64(sge.length))
			switch {
			case !inside:
				return nil, "is not inside the region of its lkey"
			case written && r.access&C.IBV_ACCESS_LOCAL_WRITE == 0:
				return nil, "is in a region without IBV_ACCESS_LOCAL_WRITE"
			}
			element = verbs.SGE{Buf: memory, MR: r.MR}
		}
		l.elements = append(l.elements, element)
	}
	return l.elements[start:], ""
}

func (l *lists) find(key C.uint32_t) *region {
	if r := l.recent; r == nil || r.key != key || r.closed.Load() {
		found, _ := regionsByKey.Load(key)
		l.recent, _ = found.(*region)
	}
	return l.recent
}

// inline gives a list whose memory needs no region.
func (l *lists) inline(list []C.struct_ibv_sge) []verbs.SGE {
	start := len(l.elements)
	for i := range list {
		if sge := &list[i]; sge.length > 0 {
			l.elements = append(l.elements, verbs.SGE{Buf: unsafe.Slice(pointerAt[byte](&sge.addr), sge.length)})
		}
	}
	return l.elements[start:]
}

// pointerAt reads one of C's addresses that the ABI keeps in a 64-bit integer.
func pointerAt[T any, Address ~uint64](field *Address) *T {
	address := uintptr(*field)
	return *(**T)(unsafe.Pointer(&address))
}

// unusable gives a list that fails its request with a protection error, as hardware would.
func unusable(id C.uint64_t, problem string, size int) []verbs.SGE {
	say("request %#x will fail: an element of its list %s", id, problem)
	return []verbs.SGE{{Buf: unsafe.Slice(&nowhere[0], size), MR: verbs.UnusableMR}}
}
