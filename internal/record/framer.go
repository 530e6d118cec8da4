package record

import (
	"github.com/iwarp/iwarp/mpa"
)

// framer finds where the start-up frames and FPDUs of a connection end, so that each gets a
// packet to itself. Wireshark loses the framing at some other cuts.
type framer [2]struct {
	started bool // the start-up frame has passed
	decoder mpa.Decoder
}

// next gives the size of the packet at the start of b, or 0 if more bytes belong in it. What
// is not MPA passes as it comes.
func (f *framer) next(from Role, b []byte) int {
	half := &f[from]
	if half.started {
		size := half.decoder.Measure(b)
		half.decoder.Offset += uint64(size)
		return size
	}
	// Either end of a TCP connection may be the one that starts MPA.
	frame, size, err := mpa.ParseFrame(b, mpa.Request)
	if err != nil {
		frame, size, err = mpa.ParseFrame(b, mpa.Reply)
	}
	switch {
	case err != nil:
		return len(b)
	case size > len(b):
		return 0
	case frame.Reject:
		*f = framer{}
	default:
		half.started, f[from.other()].decoder.Markers = true, frame.Markers
	}
	return size
}
