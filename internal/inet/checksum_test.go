package inet

import (
	"math/rand/v2"
	"testing"

	"github.com/gopacket/gopacket"
)

func TestChecksumAgreesWithGopacket(t *testing.T) {
	b := make([]byte, 200)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // never fails
	for size := range b {
		if got, want := Checksum(Sum(b[:size])), gopacket.FoldChecksum(gopacket.ComputeChecksum(b[:size], 0)); got != want {
			t.Errorf("%d bytes: got %#x, want %#x", size, got, want)
		}
	}
}
