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
)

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
			f.adopt(markers, offset-uint64(at), e)
		}
		return r == proven
	}
	if f.markersKnown && (try(f.decoder.Markers, uint64(at)+f.shift, false) || !f.erratic) {
		return result, e
	}
	f.ambiguous = false
	if !f.markersKnown && f.decoder.Markers && try(true, uint64(at)+f.shift, false) {
		return result, e
	}
	// From the far end, so that a marker of unknown place is not taken out of the header.
	for first := min(MarkerInterval-1, len(b)-MarkerSize) &^ 3; first >= 0; first -= MarkerSize {
		// Zeros before a header may as well be the unused CRC of the FPDU before.
		pointsBack := binary.BigEndian.Uint32(b[first:]) == uint32(first) && (first > 0 || f.inStep)
		if (pointsBack || f.erratic && first > 0) && try(true, uint64(-first), !f.erratic) {
			return result, e
		}
		f.ambiguous = f.ambiguous || pointsBack
	}
	if !f.markersKnown {
		try(false, 0, false)
	}
	return result, e
}

// adopt takes on a format. One marker proves nothing: any field can hold its own position, and
// the CRC is the same wherever the marker is taken to be.
func (f *framer) adopt(markers bool, shift uint64, e evidence) {
	if !f.markersKnown && (markers != f.decoder.Markers || markers && (shift-f.shift)%MarkerInterval != 0) {
		f.run = 0
	}
	if f.decoder.Markers = markers; markers {
		f.shift = shift
	}
	f.markersKnown = f.markersKnown || e.markers > 1
	f.decoder.CRC = f.decoder.CRC || !f.crcKnown && e.crcs > 0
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
