package follow

import (
	"errors"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

// maxHunt is how far into a connection iWARP is looked for without a start-up frame.
const maxHunt = 4 << 20

// trust is how sure the framer is of being in step. A payload may itself hold FPDUs with good
// CRCs, but these neither line up with TCP's segments nor go on for longer than an FPDU does.
type trust struct {
	confirmed bool
	// run counts the bytes framed since step was found, and aligned the segment boundaries met.
	run, aligned int
	// shaky: the last FPDU was faulty, and its length may have been. erratic: markers were.
	shaky, erratic bool
	// opened: the first bytes behind the start-up frame have been checked. fresh: the hunt has
	// just proven the next FPDU.
	opened, fresh bool
	stag          ddp.STag
}

func (f *framer) unsure() bool { return !f.confirmed || !f.markersKnown || f.shaky || f.erratic }

func (f *framer) gainTrust(s *Segment) {
	// Where markers are not in their places, one may have been read as a part of the headers.
	s.Assumed = f.erratic && s.Err != nil && toMarker(s.Offset) < headSize && s.Length < headSize
	if f.confirmed && f.markersKnown {
		return
	}
	if f.run == 0 && f.aligned == 0 && f.spans.boundary(f.at) {
		f.aligned++
	}
	ended := f.spans.boundary(f.at + int64(len(s.Raw)))
	if f.run += len(s.Raw); ended {
		f.aligned++
	}
	f.confirmed = f.confirmed || f.aligned >= 2 || f.run > maxFPDU
	s.Assumed = s.Assumed || !f.confirmed || !f.markersKnown && (f.ambiguous || s.Format.Markers || !s.Whole() && !ended)
	// Markers would have shown by now.
	f.markersKnown = f.markersKnown || f.confirmed && f.run > 2*MarkerInterval && s.Whole()
	f.half().Format = f.decoder.Format
}

func (f *framer) suspect(s *Segment) {
	faulty := s.Err != nil || len(s.ULPDU) >= 2 && !plausibleControl(s.ULPDU) || s.Length < ddp.TaggedHeaderSize
	// Markers that were cut off may not have been in their places, and then it ends elsewhere.
	unseen := s.Format.Markers && !s.Whole()
	f.shaky = (unseen || faulty && (s.Err != nil || !s.Format.CRC)) && !f.spans.boundary(f.at+int64(len(s.Raw)))
	f.erratic = f.erratic || s.Err != nil && errors.Is(s.Err, rule.MarkerPointer)
	if len(s.ULPDU) >= ddp.TaggedHeaderSize && s.Header.Tagged {
		f.stag = s.Header.STag
	}
}

// plausibleControl reports whether b opens with the control bytes of a well-formed segment.
func plausibleControl(b []byte) bool {
	const ddpFlags, ddpTagged = 0xc0, 0x80
	if b[0]&^ddpFlags != ddp.Version {
		return false
	}
	op, _ := rdmap.ParseControl(b[1])
	return b[1] == op.Control() && op.Defined() && op.Tagged() == (b[0]&ddpTagged != 0)
}

// hunt skips to the next FPDU in b that starts before limit, or as far as is safe.
func (f *framer) hunt(b []byte, limit int, final bool) int {
	const controlEnd = LengthSize + 2
	if f.session.conn == nil && f.at > maxHunt {
		return limit
	}
	// With the start-up frame known, so are the places where FPDUs can start.
	start, step := 0, 1
	if f.startup() != nil {
		start, step = int(-(uint64(f.at)+f.shift)&3), 4
	}
	for ; start < limit; start += step {
		if start+controlEnd > len(b) {
			return start
		}
		from := start
		if f.markersKnown && f.decoder.Markers && toMarker(uint64(f.at)+uint64(start)+f.shift) == 0 {
			if from += MarkerSize; from+controlEnd > len(b) {
				return start
			}
		}
		if !plausibleControl(b[from+LengthSize:]) {
			continue
		}
		switch result, e := f.vet(b[start:], f.at+int64(start), final); result {
		case undecided:
			return start
		case proven:
			f.found(e)
			return start
		}
	}
	return limit
}

// found puts the framer in step, and says how.
func (f *framer) found(e evidence) {
	if f.session.conn == nil {
		f.session.openMidStream()
	}
	c, at := f.session.conn, f.session.last
	f.inStep, f.trust = true, trust{erratic: f.erratic, stag: f.stag, fresh: true}
	if c.Rejected() && !f.blind {
		return
	}
	f.doubt()
	sign := "consistent headers"
	if e.crcs > 0 {
		sign = "a matching CRC"
	} else if e.markers > 0 {
		sign = "markers"
	}
	if f.framed || f.startup() != nil {
		c.notice(Reframed, f.side, at, "found the %v's FPDUs again by %s; sequence numbers and Reads were not checked across the break", f.side, sign)
		return
	}
	c.notice(MidStream, f.side, at, "the capture lacks the %v's start-up frame, so its FPDUs were found by %s; "+
		"CRCs and markers are taken as they look, and the negotiation and Reads were not checked", f.side, sign)
}
