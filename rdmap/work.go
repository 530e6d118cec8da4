package rdmap

import "github.com/iwarp/iwarp/ddp"

// Work is one request on the send queue.
type Work struct {
	// Op is any message but a response or a Terminate, or else [NoMessage].
	Op Opcode
	// Kind is for the owner.
	Kind     uint8
	Signaled bool
	// Fence holds the request back until all earlier Reads and atomics have completed.
	Fence bool
	// STag and Offset name the peer's memory; a Send with Invalidate uses only STag.
	STag   ddp.STag
	Offset uint64
	// Local is what to send, or where a Read puts its result. Only a Read uses its STag and Offset.
	Local ddp.Sink
	// Task runs when a Read has its response, or when the turn of NoMessage has come.
	Task Task

	inline   []byte
	msn      uint32
	started  bool
	answered bool // a Read or atomic whose response has been delivered
	hidden   bool // the ready-to-receive message, of which the owner never hears
}

// NoMessage is the Op of a request that only runs its task.
const NoMessage Opcode = 0xff

// Task is the local part of a request, such as the invalidation of an STag. The stream has no
// region pinned while it runs. An error ends the stream.
type Task interface{ Run() error }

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
	ID uint64
	Op Opcode
	// Size is that of a Send. For Immediate Data it is that of the Write just before, if any.
	Size      uint32
	Immediate uint64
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
