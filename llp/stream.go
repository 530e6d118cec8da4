// Package llp is what DDP needs from a lower-layer protocol (RFC 5041 3), and the start-up
// negotiation that all lower layers share (RFC 6581 9).
package llp

// Sink takes the segments that a [Stream] has received and verified.
type Sink interface {
	// Segment takes one DDP segment, borrowed until it returns. seq counts the segments from 0
	// in the order that the peer sent them. They may arrive in any order, each once.
	Segment(seq uint64, segment []byte) error
}

// Digester is a [Stream] that may do without a digest of its segments.
type Digester interface {
	// Digests reports whether it takes one. If not, lent bytes may change before they have gone.
	Digests() bool
}

// Lingerer is a [Stream] whose last bytes would be lost if the process ended right after Close.
type Lingerer interface {
	// Linger follows Close, and waits for a bounded time until the peer has those bytes.
	Linger()
}

// Monitor is a [Stream] that can tell of a failure while its segments are left unread.
type Monitor interface {
	// Failure gives the error that Receive would end with, if that is known and is not io.EOF.
	// It counts as an error from Receive.
	Failure() error
}

// Stream is one reliable, bidirectional stream of DDP segments. No method blocks, and the
// caller makes one call at a time.
type Stream interface {
	// Receive passes one batch of segments to sink and returns how many bytes it took from the
	// network, 0 if none were waiting. It returns io.EOF after the last segment of a stream
	// that the peer closed gracefully, and rule.ConnectionLost if the transport failed. It stops
	// at sink's first error. After any error it passes nothing more: further calls discard
	// input until the stream ends with io.EOF.
	Receive(sink Sink) (int, error)

	// MaxSegment is the size of the largest segment to send now, header included (MULPDU).
	MaxSegment() int

	// Send adds a segment to the outgoing batch, or returns false if there is no room until a
	// Flush has drained it. With lend, the stream may refer to payload's bytes until the next
	// Flush returns; otherwise it copies them at once.
	Send(header []byte, payload [][]byte, lend bool) bool

	// Flush hands the batch to the transport and copies what that does not take. drained
	// reports that the transport has all of it, and will deliver it or fail.
	Flush() (drained bool, err error)

	// Descriptor is a file descriptor whose readiness shows when Receive and Flush can go on,
	// or -1 if the stream calls the function given to Notify instead.
	Descriptor() int

	// Notify names the function to call when Receive or Flush can go on. The stream calls it
	// on goroutines of its own, with no lock held, and not at all if it has a Descriptor.
	Notify(ready func())

	// CloseWrite tells the peer that nothing more follows. The batch must be drained.
	CloseWrite() error

	// Close releases the stream. With abort, the peer learns of a failure, not of a graceful end.
	Close(abort bool)
}
