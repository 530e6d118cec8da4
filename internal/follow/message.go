package follow

import (
	"bytes"
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rdmap"
)

// The sizes of the parts of an FPDU (RFC 5044 4.1, 4.3).
const (
	LengthSize     = 2
	CRCSize        = 4
	MarkerSize     = 4
	MarkerInterval = 512
)

// headSize holds the longest RDMAP header: a Terminate with all that it can enclose.
const headSize = 96

// Segment is one DDP segment, in its FPDU or SCTP chunk.
type Segment struct {
	Conn *Connection
	From Side
	Origin
	// Message is nil if the segment is too short for a header, or the capture lacks that.
	Message *Message
	Header  ddp.Header
	// Length is the segment's, header included, and ULPDU as much of it as was captured.
	Length int
	ULPDU  []byte

	// Format, Offset and Padding are the FPDU's. Offset counts the bytes behind the start-up
	// frame; without that in the capture, it only says where markers fall.
	Format  mpa.Format
	Offset  uint64
	Padding []byte
	// Err is the FPDU's wrong CRC or marker, if any.
	Err error
	// SSN is an SCTP chunk's DDP-SSN.
	SSN uint16

	// AfterGap tells that segments may be missing just before this one, and Assumed that its
	// place in the stream is a guess that nothing has confirmed yet.
	AfterGap, Assumed bool
}

// Size is that of the payload behind the header.
func (s *Segment) Size() int { return s.Length - s.Header.Size() }

// Payload is as much of that as was captured.
func (s *Segment) Payload() []byte { return s.ULPDU[min(s.Header.Size(), len(s.ULPDU)):] }

// Markers gives the position in Raw of each marker.
func (s *Segment) Markers() iter.Seq[int] {
	return func(yield func(int) bool) {
		for at := toMarker(s.Offset); s.Format.Markers && at < len(s.Raw) && yield(at); {
			at += MarkerInterval
		}
	}
}

func toMarker(offset uint64) int { return int(-offset % MarkerInterval) }

func (s *Segment) clone() *Segment {
	c := *s
	c.Raw, c.Pieces, c.Padding = bytes.Clone(s.Raw), slices.Clone(s.Pieces), bytes.Clone(s.Padding)
	if s.Format.Markers {
		c.ULPDU = bytes.Clone(s.ULPDU)
	} else { // an FPDU's length and a chunk's DDP-SSN are of one size
		c.ULPDU = c.Raw[LengthSize:][:len(s.ULPDU)]
	}
	return &c
}

// Ref names a message.
type Ref struct {
	// Number counts the capture's messages from 1, in the order that they begin.
	Number int
	From   Side
	Op     rdmap.Opcode
	// Frame is that of its last segment so far.
	Frame int
}

// Message is one RDMAP message.
type Message struct {
	Conn *Connection
	Ref
	Time       time.Time
	FirstFrame int
	// Header is that of its first segment.
	Header ddp.Header
	// Size sums the payloads of its Count segments, which reach from offset Low to High.
	Size      uint64
	Count     int
	Low, High uint64
	// End is where its latest segment ends.
	End uint64
	// Unordered tells that a segment did not start where the one before it ended.
	Unordered bool
	// Segments needs [Options.Keep], and stops at [MaxKept].
	Segments []*Segment

	// Partial tells that segments may be missing from the capture, Snapped that payload is, or
	// was not kept, and Unfinished that no segment had the last flag.
	Partial, Snapped, Unfinished bool
	// Assumed tells that this holds for one of its segments.
	Assumed bool

	// Request is what a Read Response or Atomic Response answers, or nil if none is known.
	Request *Request
	// Outstanding counts, for a request, those of its sender that are unanswered, itself included.
	Outstanding int
	// Certain tells that the capture lacks nothing on which Request and Outstanding depend.
	Certain bool

	// Terminate is the body of a Terminate, with TerminateErr if that is malformed, and Cause the
	// message that it blames. Either may be nil.
	Terminate    *rdmap.Terminate
	TerminateErr error
	Cause        *Ref

	head     [headSize]byte
	headSize int
	kept     int
}

// Head is the first bytes of the payload, enough for any RDMAP header, as far as they were
// captured. It needs no [Options.Keep].
func (m *Message) Head() []byte { return m.head[:m.headSize] }

// Whole reports whether the capture holds all of the message.
func (m *Message) Whole() bool { return !m.Partial && !m.Snapped && !m.Unfinished }

// Payload joins the payloads of Segments in the order of their offsets. Bytes that the snap
// length cut off are zero.
func (m *Message) Payload() []byte {
	var payload []byte
	for _, s := range slices.SortedStableFunc(slices.Values(m.Segments), func(a, b *Segment) int {
		return cmp.Compare(a.Header.Offset, b.Header.Offset)
	}) {
		payload = append(payload, s.Payload()...)
		payload = append(payload, make([]byte, s.Size()-len(s.Payload()))...)
	}
	return payload
}
