package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/capture"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/rdmap"
)

const (
	// A region's picture is columns wide, and has at most maxStrips strips.
	columns              = 256
	minStrips, maxStrips = 4, 96
)

var allFilled = slices.Repeat([]bool{true}, columns)

// regionKey names the memory behind an STag, or else the receive queue, of a side.
type regionKey struct {
	owner  follow.Side
	tagged bool
	stag   ddp.STag
}

// regionOf gives where a segment's payload goes, if that is the application's memory.
func regionOf(s *follow.Segment) (key regionKey, ok bool) {
	if key = (regionKey{owner: s.From.Peer(), tagged: s.Header.Tagged}); key.tagged {
		key.stag = s.Header.STag
	}
	return key, s.Size() > 0 && (key.tagged || s.Header.Queue == rdmap.QueueSend)
}

// extent is the range from low to high in which segments fell.
type extent struct {
	order, segments  int
	low, high, bytes uint64
}

func (e *extent) add(s *follow.Segment) {
	low, high := reach(s)
	if e.segments++; e.segments == 1 {
		e.low = low
	}
	e.low, e.high, e.bytes = min(e.low, low), max(e.high, high), e.bytes+uint64(s.Size())
}

// reach stops at the top of the offsets, should a segment wrap around.
func reach(s *follow.Segment) (low, high uint64) {
	low = s.Header.Offset
	return low, low + min(uint64(s.Size()), math.MaxUint64-low)
}

// region is the picture of what was placed in one region: a strip for each few segments.
type region struct {
	Owner int `json:"owner"`
	// STag is empty for the receive queue.
	STag string `json:"stag"`
	// Base is the offset of the left edge, in hexadecimal since JavaScript's numbers are too short.
	Base     string   `json:"base"`
	Width    uint64   `json:"width"`
	Bytes    uint64   `json:"bytes"`
	Segments int      `json:"segments"`
	PerStrip int      `json:"perStrip"`
	Strips   []*strip `json:"strips"`

	extent *extent
	placed int
}

// strip has the time, frame, row and MSN of its first segment. Low and High count from the base.
type strip struct {
	Time  float64 `json:"time"`
	Frame int     `json:"frame"`
	Row   int     `json:"row,omitempty"`
	MSN   uint32  `json:"msn,omitempty"`
	Class string  `json:"class"`
	Low   uint64  `json:"low"`
	High  uint64  `json:"high"`
	// Runs are the ranges of columns that were filled.
	Runs [][2]int `json:"runs"`
	// Late tells that a segment sent after it came before it.
	Late bool `json:"late,omitempty"`
	// Refused tells that it is corrupt, or belongs to a Terminate's cause or to what followed that.
	Refused bool `json:"refused,omitempty"`

	filled [columns]bool
}

// placement draws the regions of a connection.
type placement struct {
	outline    *outline
	regions    map[regionKey]*region
	unpictured int
}

func newPlacement(o *outline, regions, strips int) placement {
	p := placement{outline: o, regions: map[regionKey]*region{}}
	strips = min(max(strips/max(min(regions, len(o.extents)), 1), minStrips), maxStrips)
	for key, e := range o.extents {
		if e.order >= regions {
			continue
		}
		r := &region{Owner: int(key.owner), Bytes: e.bytes, Segments: e.segments, PerStrip: (e.segments-1)/strips + 1, extent: e}
		if key.tagged {
			r.STag = key.stag.String()
		} else {
			e.low = 0
		}
		r.Base, r.Width, p.regions[key] = fmt.Sprintf("%#x", e.low), max(e.high-e.low, 1), r
	}
	return p
}

func (p *placement) add(s *follow.Segment, row int, at float64) {
	key, ok := regionOf(s)
	if !ok {
		return
	}
	r := p.regions[key]
	if r == nil {
		p.unpictured++
		return
	}
	low, high := reach(s)
	low, high = low-r.extent.low, high-r.extent.low
	if r.placed%r.PerStrip == 0 {
		r.Strips = append(r.Strips, &strip{
			Time: at, Frame: s.Frame, Row: row, MSN: s.Header.MSN, Class: classOf(s.Message.Op), Low: low, Refused: p.refuses(s),
		})
	}
	r.placed++
	last := r.Strips[len(r.Strips)-1]
	last.Low, last.High = min(last.Low, low), max(last.High, high)
	from := min(r.column(low), columns-1)
	copy(last.filled[from:max(r.column(high), from+1)], allFilled)
}

func (r *region) column(offset uint64) int {
	return int(math.Round(min(float64(offset)/float64(r.Width), 1) * columns))
}

func (p *placement) refuses(s *follow.Segment) bool {
	t := p.outline.Terminate
	return s.Err != nil || t != nil && t.Cause != nil && t.Cause.From == s.From && s.Message.Number >= t.Cause.Number
}

// finish gives the regions in the order of their first use.
func (p *placement) finish() []*region {
	regions := []*region{}
	for _, r := range p.regions {
		r.arrange(p.outline.Transport != capture.TCP)
		regions = append(regions, r)
	}
	slices.SortFunc(regions, func(a, b *region) int { return cmp.Compare(a.extent.order, b.extent.order) })
	return regions
}

// arrange puts the strips in the order of placement. Over SCTP that is the order of arrival,
// whereas TCP holds back what follows a lost packet.
func (r *region) arrange(onArrival bool) {
	earliest := math.MaxInt
	for _, s := range slices.Backward(r.Strips) {
		s.Late, earliest = s.Frame > earliest, min(earliest, s.Frame)
		s.findRuns()
	}
	if onArrival {
		slices.SortStableFunc(r.Strips, func(a, b *strip) int { return cmp.Compare(a.Frame, b.Frame) })
		return
	}
	for i := 1; i < len(r.Strips); i++ {
		r.Strips[i].Time = max(r.Strips[i].Time, r.Strips[i-1].Time)
	}
}

func (s *strip) findRuns() {
	for column, filled := range s.filled {
		switch {
		case !filled:
		case column > 0 && s.filled[column-1]:
			s.Runs[len(s.Runs)-1][1]++
		default:
			s.Runs = append(s.Runs, [2]int{column, column + 1})
		}
	}
}
