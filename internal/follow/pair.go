package follow

import (
	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/ring"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

const (
	// maxRequests is more than any Read depth that can be negotiated.
	maxRequests = llp.Unnegotiated + 1
	// maxUnpaired limits the requests that wait where their responses may be missing.
	maxUnpaired = 256
	// maxHistory is how many messages back a Terminate's cause is looked for.
	maxHistory = 512
)

// Request is a Read Request or an Atomic Request, as Op says.
type Request struct {
	Ref
	Read   rdmap.ReadRequest
	Atomic rdmap.AtomicRequest
}

func (c *Connection) certain() bool { return !c.assembly.unpaired && !c.Blind() }

// pair ties responses to requests. They come in the same order (RFC 5040 5.2.2, RFC 7306 5.2.2).
func (c *Connection) pair(m *Message) {
	own, peer := &c.assembly.sides[m.From], &c.assembly.sides[m.From.Peer()]
	switch m.Op {
	case rdmap.OpReadRequest:
		r := Request{Ref: m.Ref}
		c.ask(m, &own.reads, &r, r.Read.Parse(m.Head()))
	case rdmap.OpAtomicRequest:
		r := Request{Ref: m.Ref}
		c.ask(m, &own.atomics, &r, r.Atomic.Parse(m.Head()))
	case rdmap.OpReadResponse:
		c.answer(m, &peer.reads, func(r *Request) bool {
			return r.Read.SinkSTag == m.Header.STag && m.Low-r.Read.SinkOffset < uint64(max(r.Read.Size, 1))
		})
	case rdmap.OpAtomicResponse:
		var response rdmap.AtomicResponse
		known := response.Parse(m.Head())
		c.answer(m, &peer.atomics, func(r *Request) bool { return known && r.Atomic.ID == response.ID })
	}
}

func (c *Connection) ask(m *Message, requests *ring.Ring[Request], r *Request, legible bool) {
	if !legible || requests.Len() >= maxRequests {
		c.assembly.unpaired = true
	}
	m.Certain = c.certain()
	for !m.Certain && requests.Len() >= maxUnpaired {
		requests.Pop()
	}
	if legible {
		*requests.Push() = *r
	}
	own := &c.assembly.sides[m.From]
	m.Outstanding = own.reads.Len() + own.atomics.Len()
}

// answer takes the oldest request if that is certain to be the one, and else the first that fits.
func (c *Connection) answer(m *Message, requests *ring.Ring[Request], fits func(*Request) bool) {
	m.Certain = c.certain()
	for at := requests.Head(); at != requests.Tail(); at++ {
		if r := requests.At(at); m.Certain || fits(r) {
			if m.Request = r; c.follower.options.Keep {
				m.Request = new(*r)
			}
			// One wrong answer is reported; it must not make all that follow wrong too.
			c.assembly.unpaired = c.assembly.unpaired || !fits(r) && m.Size > 0
			for requests.Head() <= at {
				requests.Pop()
			}
			return
		}
	}
	c.assembly.unpaired = true
}

// past is what identifies a message in a Terminate. A Read Request has its source as the range.
type past struct {
	Ref
	tagged     bool
	queue, msn uint32
	stag       ddp.STag
	low, high  uint64
}

func (p *past) set(m *Message) {
	*p = past{m.Ref, m.Header.Tagged, m.Header.Queue, m.Header.MSN, m.Header.STag, m.Low, m.High}
	var read rdmap.ReadRequest
	if m.Op == rdmap.OpReadRequest && read.Parse(m.Head()) {
		p.stag, p.low, p.high = read.SourceSTag, read.SourceOffset, read.SourceOffset+uint64(read.Size)
	}
}

func (s *sender) remember(m *Message) {
	if s.history.Len() == maxHistory {
		s.history.Pop()
	}
	s.history.Push().set(m)
}

func (p *past) holds(stag ddp.STag, offset uint64) bool {
	return p.stag == stag && offset-p.low < max(p.high-p.low, 1)
}

func (p *past) isNamedBy(t *rdmap.Terminate, h *ddp.Header) bool {
	var read rdmap.ReadRequest
	switch {
	case h.Tagged != p.tagged:
		return false
	case h.Tagged:
		return p.holds(h.STag, h.Offset)
	case t.SiwLayout && read.Parse(t.RDMAPHeader): // siw encloses a wrong MSN
		return p.Op == rdmap.OpReadRequest && p.holds(read.SourceSTag, read.SourceOffset)
	}
	return p.queue == h.Queue && p.msn == h.MSN
}

// cause finds the message that a side's Terminate blames. Of several that look alike, it is the
// first since that side last sent one of its own.
func (c *Connection) cause(from Side, t *rdmap.Terminate) *Ref {
	own, peer := &c.assembly.sides[from], &c.assembly.sides[from.Peer()]
	var h ddp.Header
	if !h.Parse(t.DDPHeader) {
		if t.Code == rule.CRC.Code || t.Code == rule.MarkerPointer.Code {
			return peer.corrupt
		}
		return nil
	}
	alive := 0
	if own.history.Len() > 0 {
		alive = own.history.At(own.history.Tail() - 1).Number
	}
	var found *Ref
	consider := func(p *past) {
		if (found == nil || found.Number < alive) && p.isNamedBy(t, &h) {
			found = new(p.Ref)
		}
	}
	for at := peer.history.Head(); at != peer.history.Tail(); at++ {
		consider(peer.history.At(at))
	}
	for _, m := range peer.open {
		if m != nil {
			var p past
			p.set(m)
			consider(&p)
		}
	}
	return found
}
