package llptest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"iter"
	"slices"
)

const (
	guardSize = 64
	// Guard is the value of the bytes of an [Arena] that nobody may change, or read.
	Guard = 0xa5
	// FirstAlias stands in a script for the first of a test's STags, the next number for the second.
	FirstAlias = 0xfeed0000
)

// Arena hands out pieces of one slice, with guard bytes between them.
type Arena struct {
	memory []byte
	open   []bool
}

// NewArena makes an arena of size bytes, guards included.
func NewArena(size int) *Arena {
	return &Arena{memory: bytes.Repeat([]byte{Guard}, size)}
}

// Open gives zeros that may be changed. As in a real program, their capacity reaches further.
func (a *Arena) Open(size int) []byte {
	piece := a.take(size, true)
	clear(piece)
	return piece
}

// Closed gives guard bytes, for a region that the peer has no right to change.
func (a *Arena) Closed(size int) []byte { return a.take(size, false) }

func (a *Arena) take(size int, open bool) []byte {
	a.open = slices.Concat(a.open, make([]bool, guardSize), slices.Repeat([]bool{open}, size))
	return a.memory[len(a.open)-size : len(a.open)]
}

// Check reports the first guard byte that has changed.
func (a *Arena) Check() error {
	for i, b := range a.memory {
		if b != Guard && (i >= len(a.open) || !a.open[i]) {
			return fmt.Errorf("byte %d of the arena, which is in no open piece, has become %#x", i, b)
		}
	}
	return nil
}

// AppendStep adds to a fuzzer's script a segment of up to 255 bytes, and a byte for the test's own use.
func AppendStep(script []byte, control byte, segment []byte) []byte {
	return append(append(script, control, byte(len(segment))), segment...)
}

// Steps reads any bytes as a script. No fuzzer would guess an STag, so aliases become the real ones.
func Steps(script []byte, stags ...uint32) iter.Seq2[byte, []byte] {
	return func(yield func(byte, []byte) bool) {
		for rest := script; len(rest) >= 2; {
			control, end := rest[0], min(2+int(rest[1]), len(rest))
			segment := slices.Clone(rest[2:end])
			for i, stag := range stags {
				alias := binary.BigEndian.AppendUint32(nil, FirstAlias+uint32(i))
				segment = bytes.ReplaceAll(segment, alias, binary.BigEndian.AppendUint32(nil, stag))
			}
			if rest = rest[end:]; !yield(control, segment) {
				return
			}
		}
	}
}
