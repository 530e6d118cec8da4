package report

import (
	"bytes"
	"math"
	"slices"

	"github.com/iwarp/iwarp/internal/dissect"
	"github.com/iwarp/iwarp/internal/follow"
)

const (
	// minBytes holds any header, and the start of a payload.
	minBytes = 128
	// maxParts is about as many segments as the picture of a message has pixels for.
	maxParts = 1024
	// Only markers make more fields than minFields, and only tiny packets more than maxPieces.
	minFields = 32
	maxPieces = 64
	// These weigh a part's fields, and each of its packets, against its bytes.
	partCost, pieceCost = 256, 16
)

// cost is about the room that size bytes of a part take on the page.
func cost(o *follow.Origin, size int) int {
	return size + partCost + pieceCost*min(len(o.Pieces), maxPieces)
}

// details keeps the bytes and fields of rows.
type details struct {
	// share is the cost that a row may have, and vitalShare that of a vital one.
	share, vitalShare int
	kinds             []fieldKind
	kindIndex         map[fieldKind]int
	// abridged counts the rows that lack bytes which the capture has.
	abridged int
}

func newDetails(plans []*plan, room int) details {
	total, rows, vital := int64(0), 1, 1
	for _, p := range plans {
		total, rows, vital = total+p.cost, rows+p.head+p.tail, vital+len(p.vital)
	}
	d := details{share: math.MaxInt32, vitalShare: math.MaxInt32, kindIndex: map[fieldKind]int{}}
	if total > int64(room) {
		d.share, d.vitalShare = room/rows, max(room/rows, room/max(vital, 16))
	}
	return d
}

// draft is the row of a message whose segments are still coming.
type draft struct {
	*row
	room     int
	segments []keptSegment
}

type keptSegment struct {
	follow.Segment
	index, bytes int
	faulty       bool
}

func (d *details) draft(r *row, vital bool) *draft {
	if vital {
		return &draft{row: r, room: d.vitalShare}
	}
	return &draft{row: r, room: d.share}
}

// add keeps segments while there is room, and then only the last and those at fault.
func (d *draft) add(s *follow.Segment, faulty bool) {
	d.span(&s.Origin)
	full := d.room <= 0 && len(d.segments) > 0 || len(d.segments) >= maxParts
	if full && !faulty && !s.Header.Last {
		return
	}
	kept := keptSegment{Segment: *s, index: s.Message.Count, bytes: min(s.Captured, max(d.room, minBytes)), faulty: faulty}
	kept.Raw, kept.Pieces = bytes.Clone(s.Raw), slices.Clone(s.Pieces)
	d.segments, d.room = append(d.segments, kept), d.room-cost(&s.Origin, len(s.Raw))
}

// span widens a row's frames to take in a part.
func (r *row) span(o *follow.Origin) {
	for _, p := range o.Pieces {
		if p.Frame > 0 {
			r.Frames = [2]int{min(r.Frames[0], p.Frame), max(r.Frames[1], p.Frame)}
		}
	}
}

// finish comes at the message's end, since only that tells how to read a Terminate.
func (d *details) finish(m *draft) {
	abridged := len(m.segments) < m.Count
	for _, s := range m.segments {
		p := d.part(&s.Origin, dissect.Segment(&s.Segment), s.bytes)
		p.Index, p.Faulty = s.index, s.faulty
		m.Parts, abridged = append(m.Parts, p), abridged || s.bytes < s.Captured
	}
	if m.segments = nil; abridged {
		d.abridged++
	}
}

// single fills in a row that has one part.
func (d *details) single(r *row, o *follow.Origin, fields []dissect.Field) {
	size := min(o.Captured, max(d.share, minBytes))
	if r.span(o); size < o.Captured {
		d.abridged++
	}
	r.Size, r.Count, r.Parts = uint64(len(o.Raw)), 1, []*part{d.part(o, fields, size)}
}

func (d *details) part(o *follow.Origin, fields []dissect.Field, size int) *part {
	p := &part{
		Index: 1, Size: len(o.Raw), Captured: o.Captured, Bytes: append([]byte{}, o.Raw[:size]...),
		Pieces: [][4]int{}, Fields: [][5]any{},
	}
	for _, piece := range o.Pieces[:min(len(o.Pieces), maxPieces)] {
		p.Pieces = append(p.Pieces, [4]int{piece.Frame, piece.Offset, piece.Size, piece.Total})
	}
	for i, f := range fields {
		// Markers among bytes that are left out go with them, but the CRC stays.
		if f.Start >= size && i >= minFields && i < len(fields)-1 {
			continue
		}
		kind := fieldKind{f.Layer, f.Name, f.Purpose, f.Section}
		if _, known := d.kindIndex[kind]; !known {
			d.kindIndex[kind], d.kinds = len(d.kinds), append(d.kinds, kind)
		}
		p.Fields = append(p.Fields, [5]any{d.kindIndex[kind], f.Start, f.End, f.Mask, f.Value})
	}
	return p
}
