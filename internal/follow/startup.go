package follow

import (
	"bytes"
	"encoding/binary"

	"github.com/iwarp/iwarp/internal/text"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rule"
)

const (
	keySize = 16
	// keyStem opens both keys.
	keyStem    = "MPA ID Re"
	requestKey = keyStem + "q Frame"
	replyKey   = keyStem + "p Frame"
)

// startupSearch is the state of the search for a direction's start-up frame.
type startupSearch struct {
	// searched is the position before which no frame starts.
	searched int64
	// stray is the direction's first bytes, which strayAt brought.
	stray   string
	strayAt moment
}

// search consumes bytes up to the start-up frame or the first FPDU, whichever is due.
func (f *framer) search(b []byte, final bool) int {
	if f.at == 0 && f.stray == "" {
		f.stray, f.strayAt = string(b[:min(len(b), keySize)]), f.session.last
	}
	limit := len(b)
	if !f.framed && f.startup() == nil {
		start, size := f.findStartup(b)
		if size > 0 {
			f.takeStartup(b[start:start+size], f.at+int64(start))
			return start + size
		}
		limit = start
	}
	if !f.hunting {
		if f.spans.captured(f.at, len(b)) == len(b) {
			return limit
		}
		f.loseStep()
	}
	return f.hunt(b, limit, final)
}

// findStartup gives where in b a start-up frame lies, or with size 0, where one may yet start.
func (f *framer) findStartup(b []byte) (start, size int) {
	for start = int(max(f.searched-f.at, 0)); ; start++ {
		i := bytes.Index(b[start:], []byte(keyStem))
		if i < 0 {
			for start = max(start, len(b)-len(keyStem)); !bytes.HasPrefix([]byte(keyStem), b[start:]); {
				start++
			}
			break
		}
		start += i
		if n, found := f.startupSize(b[start:], f.at+int64(start)); found {
			size = n
			break
		}
	}
	f.searched = f.at + int64(start)
	return start, size
}

func kindOf(b []byte) mpa.Kind {
	if len(b) > len(keyStem) && b[len(keyStem)] == replyKey[len(keyStem)] {
		return mpa.Reply
	}
	return mpa.Request
}

// startupSize judges a candidate. It gives size 0 for one that is incomplete.
func (f *framer) startupSize(b []byte, at int64) (size int, found bool) {
	key := b[:min(len(b), keySize)]
	if !bytes.HasPrefix([]byte(requestKey), key) && !bytes.HasPrefix([]byte(replyKey), key) {
		return 0, false
	}
	if len(b) < mpa.FrameHeaderSize {
		return 0, true
	}
	if f.spans.captured(at, mpa.FrameHeaderSize) < mpa.FrameHeaderSize {
		return 0, false
	}
	// The key may be a quotation. Behind plain traffic, a well-formed frame must end its segment.
	// Where the capture may be among FPDUs, it must also start one.
	c := f.session.conn
	if f.blind && !f.spans.boundary(at) || c != nil && c.RolesAssumed && Side(kindOf(b)) != f.side {
		return 0, false
	}
	expected := at == 0 || c != nil && !f.blind
	frame, size, err := mpa.ParseFrame(b, kindOf(b))
	switch {
	case err != nil:
		return mpa.FrameHeaderSize, expected
	case size > len(b):
		return 0, true
	case frame.Terms != nil && f.spans.captured(at, size) < mpa.FrameHeaderSize+llp.TermsSize:
		return 0, false
	}
	if expected && f.blind {
		marked, bare := opensFPDU(b[size:])
		expected = marked || bare || len(b) == size
	}
	return size, expected || frame.Revision <= 2 && f.spans.boundary(at+int64(size))
}

// openingSize is enough to tell whether an FPDU starts, with or without a marker before it.
const openingSize = MarkerSize + LengthSize + 2

func opensFPDU(b []byte) (marked, bare bool) {
	if len(b) < openingSize {
		return false, false
	}
	return binary.BigEndian.Uint32(b) == 0 && plausibleControl(b[MarkerSize+LengthSize:]), plausibleControl(b[LengthSize:])
}

func (f *framer) takeStartup(raw []byte, at int64) {
	raw = bytes.Clone(raw)
	kind := kindOf(raw)
	if f.session.conn == nil {
		f.session.open(f.end^int(kind), false)
	}
	c := f.session.conn
	s := &Startup{From: f.side}
	f.spans.locate(&s.Origin, raw, at)
	s.MPA, _, s.Err = mpa.ParseFrame(raw, kind)
	s.MPA.Kind, s.Reject = kind, s.MPA.Reject
	s.MPA.PrivateData = s.MPA.PrivateData[:len(s.MPA.PrivateData)-(len(raw)-s.Captured)]

	end := at + int64(len(raw))
	f.half().Preamble, f.shift = at, uint64(-end)
	f.fromStart()
	f.inStep, f.trust = true, trust{confirmed: true}
	c.startup(s)
	if peer := f.peer; kind == mpa.Reply && peer.startup() == nil {
		if peer.hunting = true; !peer.blind && peer.stray == "" {
			c.breach(rule.WaitForRequest, f.side, f.session.last, "sent its MPA Reply before it had received a Request")
		}
	}
	f.session.negotiate()
	if s.Err != nil || Side(kind) != f.side {
		f.loseStep()
		f.crcKnown, f.markersKnown, f.peer.crcKnown, f.peer.markersKnown = false, false, false, false
	}
}

// opening checks how the bytes behind the start-up frame begin. It reports whether they can be
// decoded now.
func (f *framer) opening(b []byte, final bool) bool {
	c, at := f.session.conn, f.session.last
	if f.startup() == nil || uint64(f.at)+f.shift != 0 || f.opened {
		return true
	}
	captured := f.spans.captured(f.at, min(len(b), openingSize))
	early := f.side == Initiator && f.peer.startup() == nil && !f.peer.blind
	if captured == len(b) && len(b) < openingSize && !final {
		return false
	}
	f.opened = true
	marked, bare := opensFPDU(b[:captured])
	switch {
	case early && (marked || bare):
		c.breach(rule.WaitForReply, f.side, at, "sent an FPDU before it had received the MPA Reply")
	case early && captured > 0:
		c.breach(rule.PrivateDataLength, f.side, at, "sent more private data than its MPA Request announces")
	case !f.markersKnown:
	case f.decoder.Markers && bare:
		c.breach(rule.MarkersAsAsked, f.side, at, "sent its first FPDU without a marker, but the %v asked for markers", f.side.Peer())
		f.decoder.Markers = false
	case !f.decoder.Markers && marked:
		c.breach(rule.MarkersAsAsked, f.side, at, "sent a marker, but the %v asked for none", f.side.Peer())
		f.decoder.Markers = true
	}
	return true
}

// startupCut reports a start-up frame inside which its sender closed the connection.
func (f *framer) startupCut(at moment) {
	if f.framed || f.blind || f.at != 0 || len(f.pending) < mpa.FrameHeaderSize || f.startup() != nil {
		return
	}
	kind := kindOf(f.pending)
	if f.session.conn == nil {
		f.session.open(f.end^int(kind), false)
	}
	f.stray = ""
	f.session.conn.breach(rule.PrivateDataLength, f.side, at, "closed the connection after %s of private data, but its MPA %v announces %d",
		text.Count(len(f.pending)-mpa.FrameHeaderSize, "byte"), kind, binary.BigEndian.Uint16(f.pending[mpa.FrameHeaderSize-2:]))
}
