package dissect

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/capture"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

var (
	ulpduLength = spec{MPA, "ULPDU length", "RFC 5044 4.1", 2, 0, decimal, "It gives the size of the DDP segment, and with that where the next FPDU starts in TCP's byte stream."}
	padding     = spec{layer: MPA, name: "Padding", section: "RFC 5044 4.1", purpose: "These zeros make the FPDU a multiple of four bytes long."}
	crc         = spec{MPA, "CRC", "RFC 5044 4.4", 4, 0, nil, "This CRC32c of the FPDU catches the errors that TCP's weak checksum lets through, before any byte is placed."}
	marker      = []spec{
		{MPA, "Marker: reserved", "RFC 5044 4.2", 2, 0, decimal, reservedPurpose},
		{MPA, "Marker: FPDU pointer", "RFC 5044 4.3", 2, 0, decimal, "It points back to the FPDU's length field, so that a receiver can place segments that arrive out of order."},
	}

	control = []spec{
		{DDP, "Tagged (T)", "RFC 5041 4.1", 1, 0x80, flag("untagged", "tagged"), "A tagged segment names the memory that it goes to; an untagged one goes to the next buffer of a queue."},
		{DDP, "Last (L)", "RFC 5041 4.1", 1, 0x40, flag("more follow", "last"), "It marks the final segment of a message."},
		{DDP, "Reserved", "RFC 5041 4.1", 1, 0x3c, decimal, reservedPurpose},
		{DDP, "DDP version", "RFC 5041 4.1", 1, 0x03, decimal, "It is 1 for the DDP of RFC 5041."},
		{RDMAP, "RDMAP version", "RFC 5040 4.1", 1, 0xc0, decimal, "It is 1 for the RDMAP of RFC 5040."},
		{RDMAP, "Reserved", "RFC 5040 4.1", 1, 0x30, decimal, reservedPurpose},
		{RDMAP, "Opcode", "RFC 5040 4.1", 1, 0x0f, opcode, "It says what kind of message the segment belongs to."},
	}
	tagged = []spec{
		{DDP, "STag", "RFC 5041 4.2", 4, 0, hex32, "The steering tag names the region of the receiver's memory that the payload goes to."},
		{DDP, "Tagged offset (TO)", "RFC 5041 4.2", 8, 0, hex64, "It says where in that region the payload's first byte belongs."},
	}
	untagged = []spec{
		{RDMAP, "Invalidate STag", "RFC 5040 4.1", 4, 0, hex32, "A Send with Invalidate names here the STag that its receiver is to revoke; other messages have 0."},
		{DDP, "Queue number (QN)", "RFC 5041 4.3", 4, 0, queue, "It picks the receiver's queue of buffers, of which RDMAP has one for each class of message."},
		{DDP, "Message sequence number (MSN)", "RFC 5041 4.3", 4, 0, decimal, "It counts the queue's messages from 1, and so picks the buffer."},
		{DDP, "Message offset (MO)", "RFC 5041 4.3", 4, 0, decimal, "It says where in the message, and so in the buffer, the payload's first byte belongs."},
	}
	payload = spec{
		layer: Data, name: "Payload", section: "RFC 5041 4.4",
		purpose: "These are the message's own bytes, which DDP places directly in the receiver's memory.",
	}
)

func opcode(v uint64) string { return fmt.Sprintf("%d (%v)", v, rdmap.Opcode(v)) }

func queue(v uint64) string {
	names := []string{"Sends", "Read and atomic requests", "Terminate", "atomic responses"}
	if v >= uint64(len(names)) {
		return decimal(v)
	}
	return fmt.Sprintf("%d (%s)", v, names[v])
}

// Segment gives the fields of s.Raw: an FPDU, or the payload of an SCTP chunk.
func Segment(s *follow.Segment) []Field {
	siw := s.Message != nil && s.Message.Terminate != nil && s.Message.Terminate.SiwLayout
	if s.Conn.Transport != capture.TCP {
		return chunk(s.Raw[:s.Captured], len(s.Raw), siw)
	}
	return fpdu(s, siw)
}

// FPDU gives the fields of an FPDU that starts at an offset behind the start-up frame. It may be
// cut short, and any bytes behind it are left out.
func FPDU(raw []byte, format mpa.Format, offset uint64) []Field {
	s := follow.Segment{Format: format, Offset: offset, Origin: follow.Origin{Raw: raw}}
	decoder := mpa.Decoder{Format: format, Offset: offset}
	if _, size, err := decoder.Next(slices.Clone(raw)); size > 0 {
		s.Raw, s.Err = raw[:size], err
	}
	s.Captured = len(s.Raw)
	return fpdu(&s, false)
}

// Chunk gives the fields of the payload of an SCTP chunk that holds a DDP segment.
func Chunk(raw []byte) []Field { return chunk(raw, len(raw), false) }

// ULPDU gives the fields of a bare DDP segment.
func ULPDU(raw []byte) []Field {
	c := newCursor(raw, len(raw))
	c.within(len(raw), func() { c.segment(false) })
	return c.fields
}

func chunk(raw []byte, size int, siw bool) []Field {
	c := newCursor(raw, size)
	c.within(size, func() {
		if c.read(ssn) {
			c.segment(siw)
		}
	})
	return c.fields
}

func fpdu(s *follow.Segment, siw bool) []Field {
	markers := slices.Collect(s.Markers())
	bare, size := slices.Clone(s.Raw[:s.Captured]), len(s.Raw)
	var markerFields []Field
	for _, at := range slices.Backward(markers) {
		end := min(at+follow.MarkerSize, len(s.Raw))
		bare, size = slices.Delete(bare, min(at, len(bare)), min(end, len(bare))), size-(end-at)
		m := newCursor(s.Raw[:s.Captured], len(s.Raw))
		m.at = at
		m.within(follow.MarkerSize, func() { m.read(marker...) })
		markerFields = append(markerFields, m.fields...)
	}
	c := newCursor(bare, size)
	c.within(size, func() {
		if !c.read(ulpduLength) {
			return
		}
		c.within(int(binary.BigEndian.Uint16(bare)), func() { c.segment(siw) })
		c.bytes(padding, -c.at&3)
		judged := crc
		judged.show = func(v uint64) string { return hex32(uint64(bits.ReverseBytes32(uint32(v)))) + crcState(s) }
		c.read(judged)
	})
	if len(markers) == 0 {
		return c.fields
	}
	fields := append(spread(c.fields, markers[0]), markerFields...)
	slices.SortStableFunc(fields, func(a, b Field) int { return cmp.Compare(a.Start, b.Start) })
	return fields
}

func crcState(s *follow.Segment) string {
	switch {
	case !s.Format.CRC:
		return " (not in use)"
	case errors.Is(s.Err, rule.CRC):
		return " (wrong)"
	}
	return " (good)"
}

// header reads a DDP header, with the RDMAP fields in it.
func (c *cursor) header() (h ddp.Header, ok bool) {
	if b := c.rest(); !h.Parse(b) {
		h.Tagged = len(b) > 0 && b[0]&0x80 != 0
	}
	if h.Tagged {
		return h, c.read(control...) && c.read(tagged...)
	}
	return h, c.read(control...) && c.read(untagged...)
}

func (c *cursor) segment(siw bool) {
	h, ok := c.header()
	if !ok {
		return
	}
	op, _ := rdmap.ParseControl(h.ULP)
	switch body, hasBody := bodies[op]; {
	case h.Tagged || h.Offset > 0 || !hasBody && op != rdmap.OpTerminate:
		c.bytes(payload, c.left())
	case op == rdmap.OpTerminate:
		c.terminate(siw)
	default:
		c.read(body...)
	}
}
