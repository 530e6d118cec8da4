package verbs

import "fmt"

// Opcode is the operation of a work request or completion.
type Opcode uint8

const (
	// OpSend puts a message into the next receive that the peer has posted.
	OpSend Opcode = iota
	// OpSendWithInvalidate is a Send that also invalidates one of the peer's STags.
	OpSendWithInvalidate
	// OpWrite puts bytes into the peer's memory. The peer gets no completion.
	OpWrite
	// OpRead fetches bytes from the peer's memory. The peer gets no completion.
	OpRead
	// OpRecv appears only in the completion of a receive.
	OpRecv
)

var opcodeNames = [...]string{
	OpSend: "Send", OpSendWithInvalidate: "Send with Invalidate", OpWrite: "Write", OpRead: "Read", OpRecv: "receive",
}

// String gives the operation's name.
func (o Opcode) String() string { return nameOf(opcodeNames[:], o, "opcode") }

func nameOf[T ~uint8](names []string, value T, kind string) string {
	if int(value) < len(names) {
		return names[value]
	}
	return fmt.Sprintf("%s %d", kind, uint8(value))
}

// SendFlags modify a [SendWR].
type SendFlags uint8

const (
	// Signaled asks for a completion even on success. A request keeps its slot in the send queue
	// until its own completion, or that of a later one, has been polled.
	Signaled SendFlags = 1 << iota
	// Solicited marks a Send as one that should wake its receiver.
	Solicited
	// Fence holds the request back until all earlier Reads have completed.
	Fence
	// Inline copies the data during the post. The buffers need no MR, and are free at once.
	Inline

	allSendFlags = Signaled | Solicited | Fence | Inline
)

// SendWR is a work request for the send queue. The post copies it and its list.
type SendWR struct {
	// ID comes back in the completion.
	ID    uint64
	Op    Opcode
	Flags SendFlags
	// SGL is the data to send or write, or the place for the result of a Read.
	SGL []SGE
	// Remote is the peer's memory in a Write or Read.
	Remote RemoteBuffer
	// Invalidate is the peer's STag in a Send with Invalidate.
	Invalidate STag
}

// RecvWR is a work request for the receive queue: room for one Send from the peer.
type RecvWR struct {
	// ID comes back in the completion.
	ID  uint64
	SGL []SGE
}
