package rdmap

import "github.com/iwarp/iwarp/ddp"

// Work is one request on the send queue.
type Work struct {
	// Op is OpWrite, OpReadRequest or one of the Sends.
	Op       Opcode
	Signaled bool
	// Fence holds the request back until all earlier Reads have completed.
	Fence bool
	// STag and Offset name the peer's memory; a Send with Invalidate uses only STag.
	STag   ddp.STag
	Offset uint64
	// Local is what to send, or where a Read puts its result. Only a Read uses its STag and Offset.
	Local ddp.Sink

	inline   []byte
	msn      uint32
	started  bool
	answered bool // a Read whose response has been delivered
	hidden   bool // the ready-to-receive message, of which the owner never hears
}

// AppendInline copies p to the end of a payload that the request itself keeps.
func (w *Work) AppendInline(p []byte) {
	w.inline = append(w.inline, p...)
	w.Local.Spans, w.Local.Size = w.Local.Spans[:0], 0
	w.Local.Add(ddp.Span{Bytes: w.inline})
}

// anySTag stands where an STag is never checked. Chelsio's RNICs refuse 0 even there.
const anySTag = 1

func wireSTag(stag ddp.STag, size uint32) ddp.STag {
	if stag == 0 && size == 0 {
		return anySTag
	}
	return stag
}

func (w *Work) readRequest() ReadRequest {
	size := w.Local.Size
	return ReadRequest{
		SinkSTag: wireSTag(w.Local.STag, size), SinkOffset: w.Local.Offset, Size: size,
		SourceSTag: wireSTag(w.STag, size), SourceOffset: w.Offset,
	}
}

// Outcome is how a request ended.
type Outcome struct {
	// Err is nil on success, and otherwise what ended the stream.
	Err error
	// Culprit reports that this request is the one that failed. The others are flushed.
	Culprit bool
}

// Received is the result of a posted receive.
type Received struct {
	ID   uint64
	Op   Opcode
	Size uint32
	// Invalidated is the STag that a Send with Invalidate revoked.
	Invalidated ddp.STag
	Outcome
}

// Owner hears of each request that ends, once, in the order of its queue. It must not call the
// stream back.
type Owner interface {
	SendDone(w *Work, outcome Outcome)
	ReceiveDone(r *Received)
}
