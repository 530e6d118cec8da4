package judge

import (
	"encoding/binary"
	"math"

	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/text"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

func (c *connection) readRequest(m *follow.Message) {
	var r rdmap.ReadRequest
	if m.Size != rdmap.ReadRequestSize {
		c.broke(rule.ReadRequestHeader, "sent a Read Request of %s", text.Count(m.Size, "byte"))
	}
	if !r.Parse(m.Head()) {
		return
	}
	if wraps(r.SourceOffset, uint64(r.Size)) {
		c.broke(rule.SourceWrap, "asked for %s from offset %#x", text.Count(r.Size, "byte"), r.SourceOffset)
	}
	c.uses(m, r.SourceSTag, uint64(r.Size))
	c.depth(m)
}

// depth holds a request against what the responder's terms allow its sender (RFC 6581 9.1).
func (c *connection) depth(m *follow.Message) {
	_, reply := c.exchange()
	if reply == nil || reply.MPA.Terms == nil || !m.Certain {
		return
	}
	limit, outstanding := reply.MPA.Terms.IRD, m.Outstanding
	if m.From == follow.Responder {
		limit = reply.MPA.Terms.ORD
	}
	if c.senders[m.From].awaitsRTR {
		outstanding--
	}
	if outstanding > limit && limit != llp.Unnegotiated {
		c.seems(rule.ReadDepth, c.orderDoubt(), "has %s outstanding with this %v, but the depth agreed is %d", text.Count(outstanding, "request"), m.Op, limit)
	}
}

func (c *connection) readResponse(m *follow.Message) {
	c.senders[m.From.Peer()].awaitsRTR = false
	if !m.Certain {
		return
	}
	if m.Request == nil {
		c.seems(rule.ReadResponseRange, c.orderDoubt(), "sent a Read Response, but no Read Request was outstanding")
		return
	}
	r := &m.Request.Read
	elsewhere := m.Header.STag != r.SinkSTag || m.Low != r.SinkOffset
	switch {
	case m.Size != uint64(r.Size) || elsewhere && m.Size > 0:
		c.broke(rule.ReadResponseRange, "answered with %s to STag %v at %#x, but the Read Request in frame %d asks for %d to STag %v at %#x",
			text.Count(m.Size, "byte"), m.Header.STag, m.Low, m.Request.Frame, r.Size, r.SinkSTag, r.SinkOffset)
	case elsewhere:
		c.report(siwEmptyResponse, c.subject()+"answered to STag %v at %#x, but the zero-length Read Request in frame %d names STag %v at %#x",
			m.Header.STag, m.Low, m.Request.Frame, r.SinkSTag, r.SinkOffset)
	}
}

func (c *connection) atomicRequest(m *follow.Message) {
	var r rdmap.AtomicRequest
	if m.Size != rdmap.AtomicRequestSize {
		c.broke(rule.AtomicRequestHeader, "sent an Atomic Request of %s", text.Count(m.Size, "byte"))
	}
	if !r.Parse(m.Head()) {
		return
	}
	switch reserved := binary.BigEndian.Uint32(m.Head()) &^ uint32(r.Op); {
	case !r.Op.Defined():
		c.broke(rule.AtomicOpcode, "asked for %v", r.Op)
	case reserved != 0:
		c.broke(rule.AtomicUnused, "set the reserved bits %#08x of an Atomic Request", reserved)
	case r.Op == rdmap.FetchAdd && (r.Compare != 0 || r.CompareMask != math.MaxUint64):
		c.broke(rule.AtomicUnused, "sent a FetchAdd with compare data %#x and compare mask %#x", r.Compare, r.CompareMask)
	}
	if r.Offset%rdmap.AtomicSize != 0 {
		c.seems(rule.AtomicAlignment, "the region's own address may make up for that", "named offset %#x in a %v", r.Offset, r.Op)
	}
	c.uses(m, r.STag, rdmap.AtomicSize)
	c.depth(m)
}

func (c *connection) atomicResponse(m *follow.Message) {
	var r rdmap.AtomicResponse
	switch {
	case m.Size != rdmap.AtomicResponseSize:
		c.broke(rule.AtomicResponse, "sent an Atomic Response of %s", text.Count(m.Size, "byte"))
	case !m.Certain:
	case m.Request == nil:
		c.seems(rule.AtomicResponse, c.orderDoubt(), "sent an Atomic Response, but no Atomic Request was outstanding")
	case r.Parse(m.Head()) && r.ID != m.Request.Atomic.ID:
		c.broke(rule.AtomicResponse, "answered request %d, but the next is request %d of frame %d", r.ID, m.Request.Atomic.ID, m.Request.Frame)
	}
}
