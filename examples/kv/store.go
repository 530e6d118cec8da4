package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/iwarp/iwarp/examples/internal/rnic"
	"github.com/iwarp/iwarp/verbs"
)

// The table is an array of slots: a lock word, then an entry. An entry is a key and a value, each
// a length byte and its text. A key that finds its slot taken goes to the next.
const (
	slots     = 64
	lockSize  = 8
	fieldSize = 28
	entrySize = 2 * fieldSize
	slotSize  = lockSize + entrySize

	unlocked, locked = 0, 1
)

var errFull = errors.New("the table is full")

// store is a client's view of the table. The end's memory holds a copy of one slot.
type store struct {
	*rnic.End
	table verbs.RemoteBuffer
}

// get gives a key's value, which is empty if it has none.
func (s store) get(ctx context.Context, key string) (value string, err error) {
	err = s.update(ctx, key, func(old string) string { value = old; return old })
	if errors.Is(err, errFull) {
		return "", nil
	}
	return value, err
}

// update changes a key's value while no other client can.
func (s store) update(ctx context.Context, key string, change func(old string) string) error {
	if key == "" || len(key) >= fieldSize {
		return fmt.Errorf("the key %q must have 1 to %d bytes", key, fieldSize-1)
	}
	home := int(crc32.ChecksumIEEE([]byte(key)) % slots)
	for probe := range slots {
		slot := s.table.At((home + probe) % slots * slotSize)
		if err := s.swapLock(ctx, slot, unlocked, locked); err != nil {
			return err
		}
		found, err := s.updateEntry(ctx, slot.At(lockSize), key, change)
		if err := errors.Join(err, s.swapLock(ctx, slot, locked, unlocked)); err != nil || found {
			return err
		}
	}
	return errFull
}

// swapLock tries until it has changed a lock word. A CmpSwap always brings back what it found.
func (s store) swapLock(ctx context.Context, lock verbs.RemoteBuffer, from, to uint64) error {
	found := s.MR.Slice(0, lockSize)
	for {
		err := s.Do(ctx, verbs.SendWR{Op: verbs.OpCmpSwap, Remote: lock, SGL: []verbs.SGE{found}, Atomic: &verbs.Atomic{Compare: from, Swap: to}})
		if err != nil || binary.NativeEndian.Uint64(found.Buf) == from {
			return err
		}
	}
}

// updateEntry needs the entry's lock, and returns false if the entry is another key's.
func (s store) updateEntry(ctx context.Context, at verbs.RemoteBuffer, key string, change func(string) string) (bool, error) {
	entry := s.MR.Slice(lockSize, slotSize)
	if err := s.Do(ctx, verbs.SendWR{Op: verbs.OpRead, Remote: at, SGL: []verbs.SGE{entry}}); err != nil {
		return false, err
	}
	keyField, valueField := entry.Buf[:fieldSize], entry.Buf[fieldSize:]
	if owner := textOf(keyField); owner != "" && owner != key {
		return false, nil
	}
	old := textOf(valueField)
	switch value := change(old); {
	case value == old:
		return true, nil
	case len(value) >= fieldSize:
		return true, fmt.Errorf("the value %q has more than %d bytes", value, fieldSize-1)
	default:
		setText(keyField, key)
		setText(valueField, value)
	}
	// The server's RNIC places this before it performs the CmpSwap that unlocks (RFC 7306 5.4).
	return true, s.Do(ctx, verbs.SendWR{Op: verbs.OpWrite, Remote: at, SGL: []verbs.SGE{entry}})
}

func textOf(field []byte) string { return string(field[1:][:min(field[0], fieldSize-1)]) }

func setText(field []byte, text string) { field[0] = byte(copy(field[1:], text)) }
