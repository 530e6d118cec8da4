package rdmap

import (
	"encoding/binary"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/rule"
)

const (
	terminateControlSize = 4
	segmentLengthSize    = 2

	flagLength, flagDDP, flagRDMAP          = 0x80, 0x40, 0x20
	siwFlagLength, siwFlagDDP, siwFlagRDMAP = 0x01, 0x02, 0x04
)

// Terminate is the body of a Terminate message (RFC 5040 4.8).
type Terminate struct {
	Code rule.Code
	// SegmentLength is that of the segment at fault, if HasLength is set.
	SegmentLength uint16
	HasLength     bool
	// DDPHeader is the encoded header of the segment at fault, or nil.
	DDPHeader []byte
	// RDMAPHeader is the encoded Read Request at fault, or nil.
	RDMAPHeader []byte
	// SiwLayout reports that the message came in the layout of Linux's siw, which exchanges
	// layer and type and misplaces the header flags. The other fields are what siw meant.
	SiwLayout bool
}

// Append encodes the message onto b, always as the RFC has it.
func (t *Terminate) Append(b []byte) []byte {
	var flags byte
	if t.HasLength {
		flags |= flagLength
	}
	if t.DDPHeader != nil {
		flags |= flagDDP
	}
	if t.RDMAPHeader != nil {
		flags |= flagRDMAP
	}
	b = append(b, t.Code.Layer<<4|t.Code.Type&0x0f, t.Code.Number, flags, 0)
	if flags&(flagLength|flagDDP) != 0 {
		b = binary.BigEndian.AppendUint16(b, t.SegmentLength)
	}
	return append(append(b, t.DDPHeader...), t.RDMAPHeader...)
}

// ParseTerminate decodes a Terminate, whose headers share b. If b ends before a header that its
// flags announce, the error comes with all that stood before.
//
// startup tells that the message is the first from an initiator. siw's layout turns RDMAP's
// operation errors into start-up errors and the reverse, and only that separates them.
func ParseTerminate(b []byte, startup bool) (Terminate, error) {
	if len(b) < terminateControlSize {
		return Terminate{}, rule.TerminateHeader.Errorf("peer ended the connection with a %d-byte Terminate, too short to give a cause", len(b))
	}
	t := Terminate{Code: rule.Code{Layer: b[0] >> 4, Type: b[0] & 0x0f, Number: b[1]}}
	flags, rest := b[2], b[terminateControlSize:]
	hasLength, hasDDP, hasRDMAP := flags&flagLength != 0, flags&flagDDP != 0, flags&flagRDMAP != 0
	if t.SiwLayout = inSiwLayout(t.Code, flags, len(rest), startup); t.SiwLayout {
		t.Code = swapped(t.Code)
		hasLength, hasDDP, hasRDMAP = flags&siwFlagLength != 0, flags&siwFlagDDP != 0, flags&siwFlagRDMAP != 0
	}
	cut := func() (Terminate, error) {
		return t, rule.TerminateHeader.Errorf("peer's Terminate %v ends before a header that it announces", t.Code)
	}
	if hasLength || hasDDP {
		if len(rest) < segmentLengthSize {
			return cut()
		}
		t.SegmentLength, t.HasLength, rest = binary.BigEndian.Uint16(rest), hasLength, rest[segmentLengthSize:]
	}
	if hasDDP {
		var h ddp.Header
		if !h.Parse(rest) {
			return cut()
		}
		t.DDPHeader, rest = rest[:h.Size()], rest[h.Size():]
	}
	if hasRDMAP {
		if len(rest) < ReadRequestSize {
			return cut()
		}
		t.RDMAPHeader = rest[:ReadRequestSize]
	}
	return t, nil
}

func swapped(c rule.Code) rule.Code { return rule.Code{Layer: c.Type, Type: c.Layer, Number: c.Number} }

func inSiwLayout(code rule.Code, flags byte, attached int, startup bool) bool {
	switch {
	case flags&(flagLength|flagDDP|flagRDMAP) != 0:
		return false
	case attached > 0:
		return flags&(siwFlagLength|siwFlagDDP|siwFlagRDMAP) != 0
	case !swapped(code).Defined():
		return false
	case !code.Defined():
		return true
	case startup:
		return swapped(code).Layer == rule.LayerLLP
	default:
		// siw attaches no header to its 0/2/6, but always one to its 0/2/7.
		return code == rule.InsufficientIRD.Code
	}
}
