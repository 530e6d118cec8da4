package explain

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/annotate"
	"github.com/iwarp/iwarp/internal/dissect"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/text"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/sctpadapt"
)

// reading collects what bytes turn out to be. Nothing says how they are framed, so a CRC decides
// where there is one, and otherwise the look of the headers.
type reading struct {
	found      []Explanation
	recognised bool
}

func (r *reading) add(e Explanation) {
	e.Kind = Bytes
	r.found, r.recognised = append(r.found, e), true
}

func (r *reading) last() *Explanation { return &r.found[len(r.found)-1] }

func (r *reading) unit(id, form, name string, b []byte, fields []dissect.Field) {
	r.add(Explanation{ID: id, Title: fmt.Sprintf("%s of %s: %s", form, text.Count(len(b), "byte"), name), Unit: annotate.Unit{Bytes: b, Fields: fields}})
}

func (r *reading) stray(b []byte) {
	r.found = append(r.found, Explanation{
		Kind: Bytes, ID: "unknown", Title: fmt.Sprintf("%s that start no frame: %s", text.Count(len(b), "byte"), dissect.Preview(b, len(b))),
		Meaning: "They may go on from an earlier packet, or be no iWARP at all.",
	})
}

// broken explains the rule that a codec has found broken, if any.
func (r *reading) broken(err error) {
	if e, ok := errors.AsType[*rule.Error](err); ok {
		r.found = append(r.found, explainRule(e.Rule.ID).noting("Here: %s.", e.Detail))
	}
}

// bare reads bytes that are no whole packet.
func (r *reading) bare(b []byte) bool {
	var h ddp.Header
	switch f := frameFPDU(b); {
	case !f.sure && looksLikeSegment(b) && h.Parse(b):
		r.segment("segment", "A DDP segment", b, b, dissect.ULPDU(b))
	case !f.sure && len(b) > sctpadapt.SSNSize && looksLikeSegment(b[sctpadapt.SSNSize:]) && h.Parse(b[sctpadapt.SSNSize:]) && b[0] == 0 && int(b[1]) < h.Size():
		r.chunk(sctpadapt.PPIDSegment, b) // as a length, its first field would be too small
	default:
		return r.stream(b) || r.terminateBody(b)
	}
	return true
}

// stream reads a start-up frame, FPDUs, or both.
func (r *reading) stream(b []byte) bool {
	rest := r.frame(b)
	for len(rest) > 0 && len(r.found) <= maxExplained {
		f := frameFPDU(rest)
		if f.size == 0 {
			break
		}
		raw := rest[:min(f.size, len(rest))]
		rest = rest[len(raw):]
		at := len(r.found)
		r.segment("fpdu", "An FPDU", raw, f.segment, dissect.FPDU(raw, f.Format, f.Offset))
		switch {
		case len(raw) < f.size:
			r.found[at].Note = fmt.Sprintf("It is cut short: by its length field, it has %d bytes.", f.size)
		case errors.Is(f.err, rule.CRC):
			r.found[at].Note = "The CRC is wrong, unless both ends had agreed to do without CRCs. Then the field means nothing."
			r.broken(f.err)
		}
	}
	if len(rest) > 0 && len(rest) < len(b) {
		r.stray(rest)
	}
	return len(rest) < len(b)
}

// frame reads a start-up frame if there is one, and gives the rest.
func (r *reading) frame(b []byte) (rest []byte) {
	if !bytes.HasPrefix(b, []byte("MPA ID Re")) {
		return b
	}
	kind := mpa.Request
	if bytes.HasPrefix(b, []byte("MPA ID Rep")) {
		kind = mpa.Reply
	}
	frame, size, err := mpa.ParseFrame(b, kind)
	whole := err == nil && size > 0 && size <= len(b)
	if !whole {
		size = len(b)
	}
	r.unit("frame", "A start-up frame", "MPA "+kind.String(), b[:size], dissect.Frame(b[:size]))
	switch {
	case whole:
		startup := &follow.Startup{Conn: new(follow.Connection), MPA: frame, Reject: frame.Reject && kind == mpa.Reply}
		r.last().Meaning = "In short: " + dissect.StartupSummary(startup) + "."
	case err == nil:
		r.last().Note = "It is cut short."
	}
	r.broken(err)
	return b[size:]
}

// segment adds something that holds a DDP segment, and explains that further if it is a Terminate.
func (r *reading) segment(id, form string, raw, segment []byte, fields []dissect.Field) {
	var h ddp.Header
	if !h.Parse(segment) {
		r.unit(id, form, "less than a DDP header", raw, fields)
		return
	}
	op, version := rdmap.ParseControl(h.ULP)
	r.unit(id, form, op.String(), raw, fields)
	switch {
	case h.Version != 1 && h.Tagged:
		r.broken(rule.TaggedVersion.Errorf("the DDP version is %d", h.Version))
	case h.Version != 1:
		r.broken(rule.UntaggedVersion.Errorf("the DDP version is %d", h.Version))
	case version != 1:
		r.broken(rule.Version.Errorf("the RDMAP version is %d", version))
	case op > rdmap.OpAtomicResponse:
		r.broken(rule.Opcode.Errorf("the opcode is %d", op))
	case op == rdmap.OpTerminate && len(segment) >= h.Size()+controlSize:
		t, _ := rdmap.ParseTerminate(segment[h.Size():], false) // the code comes even if the rest is cut
		r.cause(&t)
	}
}

// controlSize is that of a Terminate's control word (RFC 5040 4.8).
const controlSize = 4

// terminateBody reads a Terminate that starts at its control word.
func (r *reading) terminateBody(b []byte) bool {
	const longest = controlSize + 2 + 18 + rdmap.ReadRequestSize
	t, _ := rdmap.ParseTerminate(b, false)
	if len(b) < controlSize || len(b) > longest || b[3] != 0 || !t.Code.Defined() || len(b) > controlSize && t.DDPHeader == nil {
		return false
	}
	r.unit("terminate-body", "The body of a message", rdmap.OpTerminate.String(), b, dissect.Terminate(b))
	r.cause(&t)
	return true
}

func (r *reading) cause(t *rdmap.Terminate) {
	e := terminate(t.Code)
	if t.Code.Defined() {
		e.Causes = Causes(t)
	}
	if t.SiwLayout {
		e.Note = siwSwaps + " These bytes are in its layout."
	}
	r.found = append(r.found, e)
}

// looksLikeSegment checks the versions and the reserved bits of the first two bytes.
func looksLikeSegment(b []byte) bool { return len(b) >= 2 && b[0]&0x3f == 0x01 && b[1]&0xf0 == 0x40 }

// framing is a way to read an FPDU. It has size 0 if there is none.
type framing struct {
	mpa.Decoder
	size    int
	segment []byte
	err     error
	// sure tells that a CRC, or the zeros in its place, bear it out.
	sure bool
}

func tryFraming(b []byte, decoder mpa.Decoder) framing {
	f := framing{Decoder: decoder}
	if size := decoder.Measure(b); size > 0 {
		f.segment, f.size, f.err = decoder.Next(slices.Clone(b[:size]))
		blank := bytes.Equal(b[size-follow.CRCSize:size], make([]byte, follow.CRCSize))
		f.sure = f.err == nil && (f.CRC || blank && looksLikeSegment(f.segment) && new(ddp.Header).Parse(f.segment))
	}
	return f
}

// frameFPDU tries each format, and each place for the markers.
func frameFPDU(b []byte) framing {
	for _, crc := range []bool{true, false} {
		f := tryFraming(b, mpa.Decoder{Format: mpa.Format{CRC: crc}})
		for offset := uint64(0); !f.sure && offset < follow.MarkerInterval; offset += follow.MarkerSize {
			f = tryFraming(b, mpa.Decoder{Format: mpa.Format{CRC: crc, Markers: true}, Offset: offset})
		}
		if f.sure {
			return f
		}
	}
	f := tryFraming(b, mpa.Decoder{Format: mpa.Format{CRC: true}})
	switch {
	case len(b) < follow.LengthSize || !looksLikeSegment(b[follow.LengthSize:]):
		return framing{}
	case f.size == 0:
		f.size, f.segment = f.WireSize(0, int(b[0])<<8|int(b[1])), b[follow.LengthSize:]
	}
	return f
}
