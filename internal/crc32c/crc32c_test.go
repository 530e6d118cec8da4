package crc32c

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"testing"
)

func TestAgreesWithTheStandardLibrary(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	data := make([]byte, 70_000)
	_, _ = random.Read(data)
	sizes := []int{4095, 4096, 64768, 65535}
	for size := range 1400 {
		sizes = append(sizes, size)
	}
	for _, size := range sizes {
		start, before := int(random.Uint64()%64), uint32(random.Uint64())
		src := data[start:][:size]
		want := crc32.Update(before, crc32.MakeTable(crc32.Castagnoli), src)
		if got := Update(before, src); got != want {
			t.Fatalf("Update of %d bytes gives %#x, want %#x", size, got, want)
		}
		guarded := make([]byte, size+128)
		if got := Copy(before, guarded[61:], src); got != want {
			t.Fatalf("Copy of %d bytes gives %#x, want %#x", size, got, want)
		}
		if !bytes.Equal(guarded, bytes.Join([][]byte{make([]byte, 61), src, make([]byte, 67)}, nil)) {
			t.Fatalf("Copy of %d bytes stored something else", size)
		}
	}
}

func Benchmark(b *testing.B) {
	for _, size := range []int{256, 1448, 64768} {
		src, dst := make([]byte, size), make([]byte, size)
		for name, run := range map[string]func(){
			"hash/crc32": func() { crc32.Update(0, castagnoli, src) },
			"Update":     func() { Update(0, src) },
			"Copy":       func() { Copy(0, dst, src) },
		} {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				b.SetBytes(int64(size))
				for b.Loop() {
					run()
				}
			})
		}
	}
}
