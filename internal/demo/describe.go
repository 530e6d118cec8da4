package demo

import (
	"encoding/binary"
	"fmt"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/text"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rdmap"
)

// RFC 5044 4.3.
const (
	markerInterval = 512
	markerSize     = 4
)

// cutter deals a packet's bytes out to its fields. What they mean comes from the stack's codecs.
type cutter struct {
	rest   []byte
	fields []Field
	// With markers, offset is that of rest in the stream.
	markers bool
	offset  uint64
}

// cut makes a field of the next size bytes, or several if markers interrupt them.
func (c *cutter) cut(layer Layer, size int, format string, args ...any) {
	for meaning := fmt.Sprintf(format, args...); size > 0; meaning = "(continued)" {
		piece := size
		if c.markers {
			if c.offset%markerInterval == 0 {
				c.take(MPA, markerSize, fmt.Sprintf("marker: the FPDU began %d bytes before", binary.BigEndian.Uint16(c.rest[2:])))
			}
			piece = min(size, int(markerInterval-c.offset%markerInterval))
		}
		c.take(layer, piece, meaning)
		size -= piece
	}
}

func (c *cutter) take(layer Layer, size int, meaning string) {
	c.fields = append(c.fields, Field{layer, c.rest[:size], meaning})
	c.rest, c.offset = c.rest[size:], c.offset+uint64(size)
}

func choose(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

func describeFrame(wire []byte, f *mpa.Frame) *Packet {
	c := cutter{rest: wire}
	c.cut(MPA, 16, "key %q", wire[:16])
	c.cut(MPA, 1, "flags: %s, %s%s%s", choose(f.CRC, "wants CRCs", "needs no CRCs"), choose(f.Markers, "wants markers", "no markers"),
		choose(f.Reject, ", rejects", ""), choose(f.Terms != nil, ", enhanced (RFC 6581)", ""))
	c.cut(MPA, 1, "revision %d", f.Revision)
	c.cut(MPA, 2, "%s of private data", text.Count(len(wire)-mpa.FrameHeaderSize, "byte"))
	if t := f.Terms; t != nil {
		c.cut(MPA, llp.TermsSize/2, "serves %d Reads at once (IRD); %s", t.IRD, choose(t.PeerToPeer, "peer-to-peer", "client-server"))
		c.cut(MPA, llp.TermsSize/2, "issues %d Reads at once (ORD); ready-to-receive by %v", t.ORD, t.RTR)
	}
	c.cut(Data, len(f.PrivateData), "the application's private data")
	return &Packet{Name: "MPA " + f.Kind.String(), Size: len(wire), Fields: c.fields}
}

// fpdu is a frame that the MPA decoder has verified.
type fpdu struct {
	mpa.Format
	// wire has the frame as it was sent, from offset in the stream.
	wire    []byte
	offset  uint64
	segment []byte
	header  ddp.Header
}

func (f *fpdu) describe() (*Packet, error) {
	if !f.header.Parse(f.segment) {
		return nil, fmt.Errorf("a segment of %d bytes is too short for a DDP header", len(f.segment))
	}
	c := &cutter{rest: f.wire, markers: f.Markers, offset: f.offset}
	c.cut(MPA, 2, "length: a DDP segment of %d bytes follows", len(f.segment))
	op := c.cutHeader(&f.header)
	c.cutBody(op, f.segment[f.header.Size():])
	c.cut(MPA, -(2+len(f.segment))&3, "padding to a multiple of 4")
	c.cut(MPA, 4, "%s", choose(f.CRC, "CRC32c, correct", "no CRC, as agreed"))
	return &Packet{Name: op.String(), Size: len(f.wire), Fields: c.fields}, nil
}

func (f *fpdu) summary(count int) string {
	return fmt.Sprintf("segment %d: %d bytes of data for offset %d%s",
		count, len(f.segment)-f.header.Size(), f.header.Offset, choose(f.header.Last, ", the last", ""))
}

func (c *cutter) cutHeader(h *ddp.Header) rdmap.Opcode {
	op, version := rdmap.ParseControl(h.ULP)
	c.cut(DDP, 1, "%s, %s, version %d", choose(h.Tagged, "tagged", "untagged"), choose(h.Last, "last segment", "more to come"), h.Version)
	c.cut(RDMAP, 1, "opcode %d, %v; version %d", op, op, version)
	if h.Tagged {
		c.cut(DDP, 4, "STag: which region")
		c.cut(DDP, 8, "tagged offset %d: where in it", h.Offset)
		return op
	}
	c.cut(RDMAP, 4, "%s", choose(op.Invalidates(), "the STag to invalidate", "unused by this opcode"))
	c.cut(DDP, 4, "queue %d, for %s", h.Queue, choose(h.Queue == rdmap.QueueSend, "Sends", op.String()+"s"))
	c.cut(DDP, 4, "message number %d on that queue (MSN)", h.MSN)
	c.cut(DDP, 4, "offset %d in the message", h.Offset)
	return op
}

func (c *cutter) cutBody(op rdmap.Opcode, body []byte) {
	var read rdmap.ReadRequest
	if op != rdmap.OpReadRequest || !read.Parse(body) {
		c.cut(Data, len(body), "%.40q%s", body, choose(len(body) > 40, "...", ""))
		return
	}
	c.cut(RDMAP, 4, "sink STag: the region for the answer")
	c.cut(RDMAP, 8, "sink offset %d", read.SinkOffset)
	c.cut(RDMAP, 4, "size: %s", text.Count(read.Size, "byte"))
	c.cut(RDMAP, 4, "source STag: the region to read")
	c.cut(RDMAP, 8, "source offset %d", read.SourceOffset)
}
