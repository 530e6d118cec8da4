package mpa

import "github.com/iwarp/iwarp/internal/buffer"

const (
	// maxBatch is the most that one system call is given, and so the most that can wait for a peer.
	maxBatch = 1 << 20
	// fullBatch leaves room for one more FPDU.
	fullBatch = maxBatch - 66<<10
	// maxLoans keeps a batch's pieces below the system's limit of 1024.
	maxLoans = 256
)

// batch is the FPDUs for one write: bytes of our own, and lent payloads that go between them.
type batch struct {
	copied *buffer.Slab
	loans  []loan
	lent   int
	pieces [][]byte
}

type loan struct {
	gap     int // where in copied it belongs
	payload []byte
}

func (b *batch) size() int { return len(b.copied.Bytes) + b.lent }

func (b *batch) full() bool { return b.size() >= fullBatch || len(b.loans) >= maxLoans }

func (b *batch) interleave() [][]byte {
	start := 0
	for _, l := range b.loans {
		b.pieces = append(b.pieces, b.copied.Bytes[start:l.gap], l.payload)
		start = l.gap
	}
	b.pieces = append(b.pieces, b.copied.Bytes[start:])
	return b.pieces
}

func (b *batch) reset() {
	buffer.Drop(&b.copied)
	clear(b.loans)
	clear(b.pieces)
	b.loans, b.pieces, b.lent = b.loans[:0], b.pieces[:0], 0
}

// MaxSegment is the MULPDU for TCP's current segment size.
func (s *Stream) MaxSegment() int { return s.mulpdu }

// Digests reports whether FPDUs carry a CRC.
func (s *Stream) Digests() bool { return s.encoder.CRC }

// Send frames one segment. A responder has no room until it has received an FPDU.
func (s *Stream) Send(header []byte, payload [][]byte, lend bool) bool {
	b := &s.batch
	switch {
	case s.mute || s.blocked:
		return false
	case b.copied == nil:
		b.copied = buffer.GetSlab(maxBatch)
	case b.full():
		return false
	}
	if !lend || s.encoder.Markers {
		b.copied.Bytes = s.encoder.Append(b.copied.Bytes, header, payload...)
		return true
	}
	var gap int
	b.copied.Bytes, gap = s.encoder.appendAround(b.copied.Bytes, header, payload)
	for _, piece := range payload {
		b.loans = append(b.loans, loan{gap, piece})
		b.lent += len(piece)
	}
	return true
}

// Flush writes the batch with one system call, or goes on with what an earlier one left.
func (s *Stream) Flush() (drained bool, err error) {
	b := &s.batch
	switch {
	case b.copied != nil:
		drained, err = s.conn.Write(b.interleave())
		// RFC 5044 4.5: MULPDU follows the MSS, which matters only once FPDUs come near it.
		if b.size() >= s.mulpdu {
			s.mulpdu = s.encoder.MULPDU(s.conn.MSS())
		}
		b.reset()
	case s.blocked:
		drained, err = s.conn.Flush()
	default:
		return true, nil
	}
	s.blocked = !drained
	return drained, s.lost(err)
}
