package follow

import (
	"encoding/binary"
	"errors"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

// Each sign of an FPDU weighs roughly the bits by which it is unlikely in other data.
const (
	weightTagged   = 14
	weightUntagged = 24
	weightBoundary = 8
	weightMarker   = 16
	weightCRC      = 32
	weightSTag     = 24
	// weightKnown is for a connection that carries iWARP, and weightInStep for the place where
	// the FPDU before ended.
	weightKnown  = 16
	weightInStep = 32
	convincing   = 46

	// maxChain is how many FPDUs in a row are weighed.
	maxChain = 4
	// maxHunt is how far into a connection iWARP is looked for without a start-up frame.
	maxHunt = 4 << 20
)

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
	if s.Assumed = false; f.confirmed && f.markersKnown {
		return
	}
	if f.run == 0 && f.spans.boundary(f.at) {
		f.aligned++
	}
	ended := f.spans.boundary(f.at + int64(len(s.Raw)))
	if f.run += len(s.Raw); ended {
		f.aligned++
	}
	f.confirmed = f.confirmed || f.aligned >= 2 || f.run > maxFPDU
	s.Assumed = !f.confirmed || !f.markersKnown && !s.Whole() && !ended
	// Markers would have shown by now.
	f.markersKnown = f.markersKnown || f.confirmed && f.run > 2*MarkerInterval && s.Whole()
	f.half().Format = f.decoder.Format
}

func (f *framer) suspect(s *Segment) {
	faulty := s.Err != nil || len(s.ULPDU) >= 2 && !plausibleControl(s.ULPDU) || s.Length < ddp.TaggedHeaderSize
	f.shaky = faulty && !f.spans.boundary(f.at+int64(len(s.Raw))) && (s.Err != nil || !s.Format.CRC)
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

type outcome uint8

const (
	refuted outcome = iota
	undecided
	proven
)

// evidence is what speaks for one way to read the bytes at a position.
type evidence struct {
	weight, crcs, markers int
}

// vetHere weighs the FPDU that should start at b.
func (f *framer) vetHere(b []byte, final bool) outcome {
	if f.fresh {
		f.fresh = false
		return proven
	}
	result, _ := f.vet(b, f.at, final)
	return result
}

// vet tries each format in which an FPDU could start at b, and adopts the first that is proven.
func (f *framer) vet(b []byte, at int64, final bool) (result outcome, e evidence) {
	try := func(markers bool, offset uint64, needsMarker bool) bool {
		var r outcome
		r, e = f.weigh(b, at, mpa.Decoder{Format: mpa.Format{Markers: markers}, Offset: offset})
		if r == undecided && final || r == proven && needsMarker && e.markers == 0 {
			r = refuted
		}
		if result = max(result, r); r == proven {
			f.decoder.Markers, f.markersKnown = markers, f.markersKnown || markers
			f.decoder.CRC = f.decoder.CRC || !f.crcKnown && e.crcs > 0
			if markers {
				f.shift = offset - uint64(at)
			}
		}
		return r == proven
	}
	if f.markersKnown && (try(f.decoder.Markers, uint64(at)+f.shift, false) || !f.erratic) {
		return result, e
	}
	for first := 0; first < min(MarkerInterval, len(b)-MarkerSize+1); first += MarkerSize {
		// Zeros before a header may as well be the unused CRC of the FPDU before.
		pointsBack := binary.BigEndian.Uint32(b[first:]) == uint32(first) && (first > 0 || f.inStep)
		if (pointsBack || f.erratic && first > 0) && try(true, uint64(-first), !f.erratic) {
			return result, e
		}
	}
	if !f.markersKnown {
		try(false, 0, false)
	}
	return result, e
}

// weigh follows a chain of FPDUs until it convinces, and the first one's end is borne out.
func (f *framer) weigh(b []byte, at int64, decoder mpa.Decoder) (outcome, evidence) {
	var e evidence
	e.weight = weigh(f.session.conn != nil, weightKnown) + weigh(f.inStep, weightInStep) + weigh(f.spans.boundary(at), weightBoundary)
	for n := range maxChain {
		var buffer [LengthSize + ddp.UntaggedHeaderSize]byte
		head, size := peek(buffer[:0], b, decoder)
		if n > 0 && !f.markersKnown && !decoder.Markers && len(b) >= MarkerSize && binary.BigEndian.Uint32(b) == 0 {
			head, size = peek(buffer[:0], b, mpa.Decoder{Format: mpa.Format{Markers: true}})
			decoder = mpa.Decoder{Format: mpa.Format{Markers: true}}
		}
		if f.spans.captured(at, size) < size { // the capture can tell no more
			return verdict(n > 0 && e.weight >= convincing), e
		}
		if len(head) < len(buffer) {
			return undecided, e
		}
		length, weight := int(binary.BigEndian.Uint16(head)), f.weighHeader(head)
		if e.weight += weight; weight == 0 || n > 0 && e.weight >= convincing {
			return verdict(weight > 0), e
		}
		if size = decoder.WireSize(decoder.Offset, length); len(b) < size {
			return undecided, e
		}
		sound, hasCRC := f.weighBody(b[:size], f.spans.captured(at, size), decoder, &e)
		b, at, decoder.Offset = b[size:], at+int64(size), decoder.Offset+uint64(size)
		ended := f.spans.boundary(at)
		if e.weight += weigh(ended, weightBoundary); !sound || (ended || hasCRC) && e.weight >= convincing {
			return verdict(sound), e
		}
	}
	return refuted, e
}

func weigh(sign bool, weight int) int {
	if sign {
		return weight
	}
	return 0
}

func verdict(holds bool) outcome {
	if holds {
		return proven
	}
	return refuted
}

// peek fills head with the first bytes of b that are no markers, and gives how many it read.
func peek(head, b []byte, decoder mpa.Decoder) (filled []byte, read int) {
	marker := toMarker(decoder.Offset)
	for ; read < len(b) && len(head) < cap(head); read++ {
		if !decoder.Markers || read < marker || read >= marker+MarkerSize {
			head = append(head, b[read])
		}
	}
	return head, read
}

// weighHeader gives 0 for a length and header that no stack would send.
func (f *framer) weighHeader(head []byte) int {
	var h ddp.Header
	h.Parse(head[LengthSize:])
	op, _ := rdmap.ParseControl(h.ULP)
	switch {
	case !plausibleControl(head[LengthSize:]) || int(binary.BigEndian.Uint16(head)) < h.Size():
		return 0
	case h.Tagged:
		return weightTagged + weigh(h.STag == f.stag && h.STag != 0, weightSTag)
	}
	return weigh(h.Queue == op.Queue() && (h.ULPWord == 0 || op.Invalidates()), weightUntagged)
}

// weighBody adds an FPDU's markers and CRC, and reports whether they allow it.
func (f *framer) weighBody(fpdu []byte, captured int, decoder mpa.Decoder, e *evidence) (sound, hasCRC bool) {
	first := toMarker(decoder.Offset)
	for at := first; decoder.Markers && !f.erratic && at+MarkerSize <= captured; at += MarkerInterval {
		if int(binary.BigEndian.Uint16(fpdu[at+2:])) != max(at-weigh(first == 0, MarkerSize), 0) {
			return false, false
		}
		e.weight, e.markers = e.weight+weightMarker, e.markers+1
	}
	if captured < len(fpdu) || f.crcKnown && !f.crcAgreed {
		return true, false
	}
	f.scratch, decoder.CRC = append(f.scratch[:0], fpdu...), true
	if _, _, err := decoder.Next(f.scratch); errors.Is(err, rule.CRC) {
		return f.inStep || !f.crcAgreed, false
	}
	e.weight, e.crcs = e.weight+weightCRC, e.crcs+1
	return true, true
}
