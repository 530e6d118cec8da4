package bench

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// ErrMismatch is in the chain of an error about bytes that arrived changed.
var ErrMismatch = errors.New("data mismatch")

// patternWord differs for each message and each position, so that stale and shifted bytes show.
func patternWord(seq uint64, offset int) (word [8]byte) {
	binary.LittleEndian.PutUint64(word[:], (seq+1)*0x9e3779b97f4a7c15+uint64(offset)*0xbf58476d1ce4e5b9)
	return word
}

func fillPattern(b []byte, seq uint64) {
	for offset := 0; offset < len(b); offset += 8 {
		word := patternWord(seq, offset)
		copy(b[offset:], word[:])
	}
}

func checkPattern(b []byte, seq uint64) error {
	for offset := 0; offset < len(b); offset += 8 {
		word := patternWord(seq, offset)
		if n := min(8, len(b)-offset); string(b[offset:offset+n]) != string(word[:n]) {
			return fmt.Errorf("%w: a message has % x at offset %d, but % x was sent", ErrMismatch, b[offset:offset+n], offset, word[:n])
		}
	}
	return nil
}

// checkCount checks the result of a QP's FetchAdd number seq.
func checkCount(b []byte, seq uint64) error {
	if got := binary.NativeEndian.Uint64(b); got != seq {
		return fmt.Errorf("%w: a counter stood at %d after %d additions", ErrMismatch, got, seq)
	}
	return nil
}
