package follow

import (
	"cmp"
	"slices"
)

// span is the stretch of a byte stream that one TCP segment carried, or that a gap hides.
type span struct {
	moment
	start int64
	// The first captured of size bytes are in the capture. old counts the bytes before them in
	// the segment that had come already.
	size, captured, old int
}

func (s *span) end() int64 { return s.start + int64(s.size) }

// spans covers the bytes of a stream that are not consumed yet, without holes.
type spans []span

// from gives the spans that end behind a position.
func (s spans) from(at int64) spans {
	if len(s) == 0 || s[0].end() > at {
		return s
	}
	if s[len(s)-1].end() <= at {
		return nil
	}
	i, _ := slices.BinarySearchFunc(s, at+1, func(s span, at int64) int { return cmp.Compare(s.end(), at) })
	return s[i:]
}

// captured counts how many of size bytes from a position on are in the capture, up to the first
// that is not.
func (s spans) captured(at int64, size int) int {
	rest := s.from(at)
	for i := 0; i < len(rest) && rest[i].start < at+int64(size); i++ {
		if span := &rest[i]; span.captured < span.size {
			return int(min(max(span.start+int64(span.captured)-at, 0), int64(size)))
		}
	}
	return size
}

// boundary reports whether a TCP segment starts or ends at a position.
func (s spans) boundary(at int64) bool {
	rest := s.from(at - 1)
	return len(rest) > 0 && (rest[0].end() == at || rest[0].start == at)
}

// locate fills in where raw, which starts at a position, came from.
func (s spans) locate(o *Origin, raw []byte, at int64) {
	o.Raw, o.Captured, o.Pieces = raw, s.captured(at, len(raw)), o.Pieces[:0]
	rest, end := s.from(at), at+int64(len(raw))
	for i := 0; i < len(rest) && rest[i].start < end; i++ {
		span := &rest[i]
		start := max(at, span.start)
		o.Pieces = append(o.Pieces, Piece{
			span.frame, span.time, span.old + int(start-span.start), int(min(end, span.end()) - start), span.old + span.size,
		})
		if span.frame > 0 {
			o.Frame, o.Time = span.frame, span.time
		}
	}
}
