package follow

import (
	"encoding/binary"
	"errors"

	"github.com/iwarp/iwarp/internal/text"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rule"
)

// maxFPDU exceeds the size of any FPDU, markers included.
const maxFPDU = 1<<16 + 1<<10

// unknown stands in for bytes that the capture lacks.
var unknown [maxFPDU]byte

// framer cuts one direction of a TCP connection into a start-up frame and FPDUs.
type framer struct {
	session *mpaSession
	peer    *framer
	end     int
	side    Side

	// pending holds the bytes from position at on, where they cannot be consumed yet; need is
	// how many that will take, if known.
	at      int64
	pending []byte
	need    int
	spans   spans
	held    int

	// seen: the capture has a packet of this direction. blind: it may lack FPDUs.
	seen, blind bool
	// inStep: an FPDU starts at position at. hunting: if not, one is looked for.
	inStep, hunting bool
	// framed: an FPDU has been found.
	framed, snapped bool
	startupSearch
	trust
	damage damage

	// decoder has the format, and its offset is position at plus shift.
	decoder                           mpa.Decoder
	shift                             uint64
	markersKnown, crcKnown, crcAgreed bool
	// ambiguous: the next FPDU is taken to have no markers, although it seems to have one.
	ambiguous bool

	segment Segment
	scratch []byte
}

func (f *framer) half() *Half { return &f.session.conn.Sides[f.side] }

func (f *framer) startup() *Startup {
	if f.session.conn == nil {
		return nil
	}
	return f.half().Startup
}

// fromStart tells that the first bytes to come are the connection's first.
func (f *framer) fromStart() {
	if f.blind, f.hunting = false, false; f.session.conn != nil {
		f.half().Blind = false
	}
}

// doubt notes that FPDUs may be missing, or come too late.
func (f *framer) doubt() {
	if f.blind = true; f.session.conn != nil {
		f.session.conn.lose(f.side)
	}
}

// loseStep starts the hunt for the next FPDU.
func (f *framer) loseStep() {
	f.doubt()
	f.inStep, f.hunting, f.trust = false, true, trust{erratic: f.erratic, stag: f.stag}
}

// take takes the next size bytes, of which the capture has data.
func (f *framer) take(at moment, data []byte, size, old int) {
	f.session.last = at
	f.spans = append(f.spans, span{at, f.at + int64(len(f.pending)), size, len(data), old})
	f.feed(data)
	f.feedUnknown(int64(size - len(data)))
	if c := f.session.conn; c != nil && size > len(data) && !f.snapped {
		f.snapped = true
		c.notice(Snapped, f.side, at, "the snap length cut packets of the %v (this one to %d of %s of payload), "+
			"so the CRCs and padding of those FPDUs could not be checked", f.side, old+len(data), text.Count(old+size, "byte"))
	}
	f.tidy()
}

// skip takes a gap of size bytes, which a packet has shown.
func (f *framer) skip(at moment, size int64) {
	if c := f.session.conn; c != nil && f.seen {
		c.notice(Gap, f.side, at, "the capture lacks %s of the %v before this frame; what they held could not be checked",
			text.Count(size, "byte"), f.side)
	}
	f.spans = append(f.spans, span{start: f.at + int64(len(f.pending)), size: int(size)})
	f.feedUnknown(size)
	f.tidy()
}

// feedUnknown lets an FPDU whose length is known run through missing bytes.
func (f *framer) feedUnknown(size int64) {
	if size > 0 && len(f.pending) > 0 {
		n := min(size, maxFPDU)
		f.feed(unknown[:n])
		size -= n
	}
	if size > 0 {
		f.flush()
		f.loseStep()
		f.at, f.pending = f.at+int64(len(f.pending))+size, f.pending[:0]
	}
}

// feed copies only what it must: most FPDUs are consumed where they lie in the packet.
func (f *framer) feed(data []byte) {
	for len(f.pending) > 0 && len(data) > 0 {
		n := len(data)
		if f.need > len(f.pending) {
			n = min(n, f.need-len(f.pending))
		}
		if f.pending, data = append(f.pending, data[:n]...), data[n:]; len(f.pending) >= f.need {
			f.consumePending(false)
		}
	}
	if len(data) > 0 {
		f.pending = append(f.pending, f.consume(data, false)...)
	}
}

func (f *framer) consumePending(final bool) {
	if rest := f.consume(f.pending, final); len(rest) < len(f.pending) {
		f.pending = append(f.pending[:0], rest...)
	}
}

// flush consumes what it can, given that no more bytes follow.
func (f *framer) flush() { f.consumePending(true) }

// consume takes all that it can from the start of b, and gives the rest.
func (f *framer) consume(b []byte, final bool) []byte {
	for f.need = 0; len(b) > 0; {
		var used int
		wasInStep := f.inStep
		if wasInStep {
			used = f.next(b, final)
		} else {
			used = f.search(b, final)
		}
		if used == 0 && f.inStep == wasInStep {
			break
		}
		f.at, b = f.at+int64(used), b[used:]
	}
	return b
}

// tidy drops the spans that are consumed, and accounts for what waits.
func (f *framer) tidy() {
	if rest := f.spans.from(f.at); len(rest) < len(f.spans) {
		f.spans = append(f.spans[:0], rest...)
	}
	held := cap(f.pending) + len(f.spans)*packetCost
	f.session.follower.held += held - f.held
	f.held = held
}

func (f *framer) release() {
	f.session.follower.held -= f.held
	f.held = 0
}

// next consumes the FPDU at the start of b. It returns 0 if that is incomplete, or if it loses step.
func (f *framer) next(b []byte, final bool) int {
	if !f.framed && !f.opening(b, final) {
		return 0
	}
	if f.unsure() {
		switch f.vetHere(b, final) {
		case undecided:
			return 0
		case refuted:
			f.loseStep()
			return 0
		}
	}
	f.decoder.Offset = uint64(f.at) + f.shift
	lengthEnd := LengthSize
	if f.decoder.Markers && toMarker(f.decoder.Offset) == 0 {
		lengthEnd += MarkerSize
	}
	switch have := min(len(b), lengthEnd); {
	case f.spans.captured(f.at, have) < have:
		f.loseStep()
		return 0
	case have < lengthEnd:
		return 0
	}
	length := int(binary.BigEndian.Uint16(b[lengthEnd-LengthSize:]))
	size := f.decoder.WireSize(f.decoder.Offset, length)
	if len(b) < size {
		f.need = size
		return 0
	}
	f.emit(b[:size], length)
	return size
}

// emit verifies an FPDU with the stack's own decoder, and passes it on.
func (f *framer) emit(fpdu []byte, length int) {
	s := &f.segment
	f.spans.locate(&s.Origin, fpdu, f.at)
	s.From, s.Length, s.Format, s.Offset = f.side, length, f.decoder.Format, f.decoder.Offset
	decoder := f.decoder
	decoder.CRC = decoder.CRC && s.Whole()
	if decoder.Markers { // the decoder overwrites them
		f.scratch = append(f.scratch[:0], fpdu...)
		fpdu = f.scratch
	}
	s.ULPDU, _, s.Err = decoder.Next(fpdu)
	s.Padding = fpdu[LengthSize+length:][:-(LengthSize+length)&3]
	if !s.Whole() {
		known := s.Captured - LengthSize
		for at := range s.Markers() {
			known -= min(max(s.Captured-at, 0), MarkerSize)
		}
		s.ULPDU, s.Padding, s.Err = s.ULPDU[:min(max(known, 0), length)], nil, nil
	}
	if s.Err != nil && !f.crcAgreed && errors.Is(s.Err, rule.CRC) {
		// The CRCs seen so far may have been a courtesy (RFC 5044 4.4).
		s.Err, f.decoder.CRC = nil, false
	}
	if s.Err == nil && f.decoder.CRC && s.Whole() {
		f.vouch(len(fpdu))
	}
	f.framed = true
	f.gainTrust(s)
	f.session.conn.segment(s)
	f.suspect(s)
}

// close takes the direction's FIN.
func (f *framer) close(at moment) {
	f.flush()
	if f.startupCut(at); f.session.conn == nil {
		return
	}
	c, peer := f.session.conn, f.peer.half()
	// A side that has been told to stop may stop anywhere.
	told := c.Terminate != nil || peer.Closed || peer.Blind || f.session.resetAt.frame > 0
	if len(f.pending) > 0 && f.inStep && !f.unsure() && !told {
		c.breach(rule.ClosedMidway, f.side, at, "closed the connection %s into an FPDU", text.Count(len(f.pending), "byte"))
	}
	c.end(Closed, f.side, at, "TCP FIN")
}
