package ddp

import "errors"

// ErrRevoked reports that a posted buffer lies in a region that is no longer valid.
var ErrRevoked = errors.New("its memory region was deregistered or invalidated")

// Span is a run of bytes inside a region. Region is nil for memory that is the stack's own.
type Span struct {
	Region *Region
	Bytes  []byte
}

// AsideSize is the most that can be set aside; see [SetAside].
const AsideSize = 8

// Buffer is the memory of one message: a scatter or gather list.
type Buffer struct {
	// ID is for the layer above.
	ID    uint64
	Spans []Span
	Size  uint32
	// Aside has the bytes of a message that took the buffer's turn, but not its memory.
	Aside [AsideSize]byte

	placed       coverage
	begun, aside bool
}

// Reset empties the buffer and keeps its storage.
func (b *Buffer) Reset() {
	for i := range b.Spans {
		b.Spans[i].Region, b.Spans[i].Bytes = nil, nil // clear would cost three calls
	}
	b.Spans, b.Size, b.begun = b.Spans[:0], 0, false
	b.placed.reset()
}

// Add extends the buffer by a span. The whole must stay below 2^32 bytes (RFC 5041 5.2).
func (b *Buffer) Add(span Span) {
	if len(span.Bytes) > 0 {
		b.Spans = append(b.Spans, span)
		b.Size += uint32(len(span.Bytes))
	}
}

// Write copies payload to an offset in the buffer, which must have room for it.
func (b *Buffer) Write(offset uint64, payload []byte) error {
	for i := 0; len(payload) > 0; i++ {
		span := &b.Spans[i]
		if size := uint64(len(span.Bytes)); offset >= size {
			offset -= size
			continue
		}
		target := span.Bytes[offset:]
		span.Region.Announce(target[:min(len(target), len(payload))], false)
		if !span.Region.Pin() {
			return ErrRevoked
		}
		err := span.Region.Touch(func() { payload = payload[copy(target, payload):] })
		if span.Region.Unpin(); err != nil {
			return err
		}
		offset = 0
	}
	return nil
}
