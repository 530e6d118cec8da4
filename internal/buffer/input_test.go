package buffer

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestInputsKeepTheirBytesAndFewLargeBuffers(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	inputs, waiting := make([]Input, 4*maxParked), make([][]byte, 4*maxParked)
	mostLarge := 0
	for range 5000 {
		i := random.IntN(len(inputs))
		in := &inputs[i]
		if read := in.Room()[:random.IntN(2)*random.IntN(4*minParked)]; len(read) > 0 {
			_, _ = source.Read(read)
			want, got := append(waiting[i], read...), in.Grow(len(read)) //nolint:gocritic // waiting[i] is replaced below
			if !bytes.Equal(got, want) {
				t.Fatalf("%d bytes waited and %d came, but the %d given are others", len(waiting[i]), len(read), len(got))
			}
			taken := random.IntN(len(got) + 1)
			in.Retain(got[taken:])
			waiting[i] = want[taken:]
		}
		if in.Rest(); in.Len() != len(waiting[i]) || in.small != nil && cap(in.small.Bytes) > max(2*in.Len(), 1<<minShift) {
			t.Fatalf("%d bytes wait, want %d; or their slab is too large", in.Len(), len(waiting[i]))
		}
		large := 0
		for _, in := range inputs {
			if in.large != nil {
				large++
			}
		}
		mostLarge = max(mostLarge, large)
	}
	for i := range inputs {
		inputs[i].Reset()
	}
	if mostLarge != maxParked || parked.Load() != 0 {
		t.Errorf("%d large buffers were held at once, and %d still count as parked", mostLarge, parked.Load())
	}
}
