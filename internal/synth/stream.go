package synth

import (
	"io"

	"github.com/gopacket/gopacket/layers"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rdmap"
)

// STag is the one that a [Stream]'s messages name, at offset 0.
const STag ddp.STag = 0x1234_5600

// Stream sends RDMAP messages over either transport.
type Stream struct {
	// MaxPayload is that of each segment.
	MaxPayload int
	// Segment sends one DDP segment as it is.
	Segment func(from follow.Side, segment []byte)

	msn [2][rdmap.QueueAtomicResponse + 1]uint32
}

// Header gives the header of a side's next message, as if that had one segment.
func (s *Stream) Header(from follow.Side, op rdmap.Opcode) ddp.Header {
	h := ddp.Header{Tagged: op.Tagged(), Last: true, Version: ddp.Version, ULP: op.Control()}
	if h.Tagged {
		h.STag = STag
	} else {
		s.msn[from][op.Queue()]++
		h.Queue, h.MSN = op.Queue(), s.msn[from][op.Queue()]
	}
	return h
}

// Message sends a message. Any edits change the header of each segment, given its index.
func (s *Stream) Message(from follow.Side, op rdmap.Opcode, payload []byte, edits ...func(index int, h *ddp.Header)) {
	first := s.Header(from, op)
	for index, at := 0, 0; index == 0 || at < len(payload); index, at = index+1, at+s.MaxPayload {
		h, end := first, min(at+s.MaxPayload, len(payload))
		h.Offset, h.Last = uint64(at), end == len(payload)
		for _, edit := range edits {
			edit(index, &h)
		}
		s.Segment(from, append(h.Append(nil), payload[at:end]...))
	}
}

// Ask sends a Read Request.
func (s *Stream) Ask(from follow.Side, size int) {
	request := rdmap.ReadRequest{SinkSTag: STag, Size: uint32(size), SourceSTag: STag}
	s.Message(from, rdmap.OpReadRequest, request.Append(nil))
}

// Read sends a Read Request and its response.
func (s *Stream) Read(from follow.Side, payload []byte) {
	s.Ask(from, len(payload))
	s.Message(from.Peer(), rdmap.OpReadResponse, payload)
}

// Pattern gives size bytes that are not all alike.
func Pattern(size int) []byte {
	b := make([]byte, size)
	for i := range b {
		b[i] = byte(i*7 + i>>8)
	}
	return b
}

// Bulk writes a pcap file of at least size bytes: one connection with CRCs on a 1500-byte MTU, on
// which Writes, Sends and Reads of messageSize bytes take turns, each FPDU in its own packet.
func Bulk(out io.Writer, size int64, messageSize int) error {
	var c Capture
	w, payload := newWriter(out, layers.LinkTypeEthernet), Pattern(messageSize)
	t := c.Connect(mpa.Format{CRC: true})
	for ; w.written < size; c.Frames = c.Frames[:0] {
		t.Message(follow.Initiator, rdmap.OpWrite, payload)
		t.Message(follow.Responder, rdmap.OpSend, payload)
		t.Read(follow.Initiator, payload)
		w.write(c.Frames)
	}
	t.Close(follow.Initiator)
	w.write(c.Frames)
	return w.out.Flush()
}
