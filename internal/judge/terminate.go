package judge

import (
	"encoding/binary"
	"slices"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/dissect"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/text"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

const (
	terminateControlSize = 4
	terminateReserved    = 0x1fff

	// The error types of RDMAP (RFC 5040 4.8).
	typeLocal      = 0
	typeProtection = 1
)

func (c *connection) terminate(m *follow.Message) {
	t, head := m.Terminate, m.Head()
	switch {
	case m.TerminateErr != nil:
		c.codecError(m.TerminateErr)
		return
	case t == nil:
		return
	case t.SiwLayout && m.HasHead():
		c.broke(rule.TerminateLayout, "sent the control word % x, which is how Linux's siw writes %v (%s); the RFC's is % x",
			head[:terminateControlSize], t.Code, dissect.Cause(t.Code), t.Append(nil)[:terminateControlSize])
		return
	case !m.HasHead(): // without the rest, siw's layout cannot be told from the RFC's
		return
	}
	if !t.Code.Defined() {
		c.broke(rule.TerminateCode, "sent Terminate %v", t.Code)
	}
	if bits := binary.BigEndian.Uint16(head[2:]) & terminateReserved; bits != 0 {
		c.broke(rule.TerminateReserved, "set the reserved bits %#04x of a Terminate", bits)
	}
	var h ddp.Header
	h.Parse(t.DDPHeader)
	op, _ := rdmap.ParseControl(h.ULP)
	// RFC 7306 8.1 does not say how long an enclosed Atomic Request is.
	if size := uint64(len(t.Append(nil))); m.Size > size && !op.Extended() {
		c.broke(rule.TerminateHeader, "sent %s behind the headers that its Terminate announces", text.Count(m.Size-size, "byte"))
	}
	if fault := enclosureFault(t, op); fault != "" {
		c.broke(rule.TerminateEncloses, "sent Terminate %v %s", t.Code, fault)
	}
}

// enclosureFault holds a Terminate against figure 10 of RFC 5040. op is that of the enclosed header.
func enclosureFault(t *rdmap.Terminate, op rdmap.Opcode) string {
	inRDMAP := t.Code.Layer == rule.LayerRDMAP
	protection := inRDMAP && t.Code.Type == typeProtection
	switch {
	case (t.Code.Layer == rule.LayerLLP || inRDMAP && t.Code.Type == typeLocal) && says(t.DDPHeader):
		return "with a DDP header"
	case t.Code.Layer == rule.LayerDDP && t.Code.Type != typeLocal && t.DDPHeader == nil:
		return "without the DDP header of the segment at fault"
	case protection && op == rdmap.OpReadRequest && t.RDMAPHeader == nil:
		return "without the Read Request at fault"
	case says(t.RDMAPHeader) && op != rdmap.OpReadRequest && !op.Extended():
		return "with a Read Request, although none is at fault"
	}
	return ""
}

// says reports whether a header is enclosed. RFC 5040 7.1 lets zeros stand for none.
func says(header []byte) bool {
	return slices.ContainsFunc(header, func(b byte) bool { return b != 0 })
}
