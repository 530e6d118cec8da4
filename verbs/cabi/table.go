//go:build cabi

package main

// #include "calls.h"
import "C"

import (
	"slices"
	"sync/atomic"
	"syscall"
)

const indexBits = 24

// generation is the top byte of each handle. It tells the objects that a fork left behind.
var generation uint8

var (
	errInherited = refuse(syscall.EACCES, "the object was made before a fork, and only the parent can use it")
	errNoObject  = refuse(syscall.EINVAL, "the object has been destroyed")
)

// table gives Go's objects the handles that C keeps. A change needs the control lock; get needs none.
type table[T any] struct {
	slots atomic.Pointer[[]*atomic.Pointer[T]]
	free  []int // oldest first, so that a stale handle stays so for a while
}

func (t *table[T]) list() []*atomic.Pointer[T] {
	if slots := t.slots.Load(); slots != nil {
		return *slots
	}
	return nil
}

func (t *table[T]) add(object *T) C.uint32_t {
	if slots := t.list(); len(t.free) == 0 {
		t.free = append(t.free, len(slots))
		t.slots.Store(new(append(slots, new(atomic.Pointer[T]))))
	}
	index := t.free[0]
	t.free = t.free[1:]
	t.list()[index].Store(object)
	return C.uint32_t(generation)<<indexBits | C.uint32_t(index)
}

func indexOf(handle C.uint32_t) int { return int(handle & (1<<indexBits - 1)) }

func (t *table[T]) get(handle C.uint32_t) (*T, error) {
	if uint8(handle>>indexBits) != generation {
		return nil, errInherited
	}
	if slots := t.list(); indexOf(handle) < len(slots) {
		if object := slots[indexOf(handle)].Load(); object != nil {
			return object, nil
		}
	}
	return nil, errNoObject
}

func (t *table[T]) remove(handle C.uint32_t) {
	t.list()[indexOf(handle)].Store(nil)
	t.free = append(t.free, indexOf(handle))
}

func (t *table[T]) all(yield func(*T) bool) {
	for _, slot := range t.list() {
		if object := slot.Load(); object != nil && !yield(object) {
			return
		}
	}
}

func (t *table[T]) has(match func(*T) bool) bool {
	return slices.ContainsFunc(slices.Collect(t.all), match)
}

// object is what all objects of the verbs have.
type object struct {
	context *C.struct_ibv_context
	handle  C.uint32_t
}

func (o *object) owner() *C.struct_ibv_context { return o.context }

// release ends a destruction: it frees the handle, unless closing the object failed.
func (t *table[T]) release(handle C.uint32_t, closing error) error {
	if closing == nil {
		t.remove(handle)
	}
	return closing
}
