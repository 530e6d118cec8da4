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
	// OpReadWithInvalidate is a Read into one region, which it invalidates once the bytes are there.
	OpReadWithInvalidate

	// The next four are from RFC 7306. Nothing negotiates them: a peer without them terminates.

	// OpImmediate completes the peer's next receive with [SendWR].Immediate, and leaves that
	// receive's memory alone.
	OpImmediate
	// OpWriteWithImmediate is an OpWrite and then an OpImmediate, with one completion.
	OpWriteWithImmediate
	// OpFetchAdd adds to an aligned 64-bit word of the peer's. The list's 8 bytes get the word's
	// former value. Each end has the word in its own byte order.
	OpFetchAdd
	// OpCmpSwap is like OpFetchAdd, but replaces the word if it has the expected value.
	OpCmpSwap

	// The next three put nothing on the wire. Each takes effect in its turn on the send queue.

	// OpBindMW opens a memory window on part of a region, as [SendWR].Bind says.
	OpBindMW
	// OpFastRegister gives memory to a region from [PD.AllocMR], as [SendWR].Bind says.
	OpFastRegister
	// OpLocalInvalidate invalidates a region or a type 2 window of the QP's PD.
	OpLocalInvalidate

	// OpRecv is the completion of a receive that a Send took, or that failed.
	OpRecv
	// OpRecvImmediate is the completion of a receive that immediate data took.
	OpRecvImmediate

	// opLeadingWrite is the first half of an OpWriteWithImmediate.
	opLeadingWrite
)

var opcodeNames = [...]string{
	OpSend: "Send", OpSendWithInvalidate: "Send with Invalidate", OpWrite: "Write", OpRead: "Read",
	OpReadWithInvalidate: "Read with Invalidate", OpImmediate: "Immediate Data", OpWriteWithImmediate: "Write with Immediate",
	OpFetchAdd: "FetchAdd", OpCmpSwap: "CmpSwap", OpBindMW: "bind", OpFastRegister: "fast registration",
	OpLocalInvalidate: "local invalidation", OpRecv: "receive", OpRecvImmediate: "receive of immediate data",
}

// String gives the operation's name.
func (o Opcode) String() string { return nameOf(opcodeNames[:], o, "opcode") }

// opcodeSet has a bit for each operation.
type opcodeSet uint32

func (s opcodeSet) has(o Opcode) bool { return s>>o&1 != 0 }

const (
	atomicOps opcodeSet = 1<<OpFetchAdd | 1<<OpCmpSwap
	// fetchingOps fill their list, and count towards ORD.
	fetchingOps opcodeSet = 1<<OpRead | 1<<OpReadWithInvalidate | atomicOps
	// remoteOps name the peer's memory.
	remoteOps opcodeSet = 1<<OpWrite | 1<<OpWriteWithImmediate | fetchingOps
	// receivedOps take one of the peer's receives.
	receivedOps opcodeSet = 1<<OpSend | 1<<OpSendWithInvalidate | 1<<OpImmediate | 1<<OpWriteWithImmediate
	// listlessOps have no list.
	listlessOps opcodeSet = 1<<OpImmediate | 1<<OpBindMW | 1<<OpFastRegister | 1<<OpLocalInvalidate
)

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
	// Solicited marks a Send or immediate data as worth waking its receiver for.
	Solicited
	// Fence holds the request back until all earlier Reads and atomics have completed.
	Fence
	// Inline copies the data during the post. The buffers need no MR, and are free at once.
	Inline

	allSendFlags = Signaled | Solicited | Fence | Inline
)

// SendWR is a work request for the send queue. The post copies it and all that it points to,
// but for the memory itself.
type SendWR struct {
	// ID comes back in the completion.
	ID    uint64
	Op    Opcode
	Flags SendFlags
	// Invalidate is the peer's STag in a Send with Invalidate, and ours in a local invalidation.
	Invalidate STag
	// SGL is the data to send or write, or the place for the result of a Read or an atomic.
	SGL []SGE
	// Remote is the peer's memory in a Write, a Read or an atomic.
	Remote RemoteBuffer
	// Immediate goes on the wire as 8 bytes, most significant first. A 32-bit value of
	// libibverbs, read as a big-endian number, is the low half, and the high half is 0.
	Immediate uint64
	// Atomic has the operands of an atomic.
	Atomic *Atomic
	// Bind describes a bind or a fast registration.
	Bind *Bind
}

// Atomic is the operands of an [OpFetchAdd] or [OpCmpSwap]. With the masks left at 0, the
// operation works on the whole word.
type Atomic struct {
	// Add is what a FetchAdd adds. Each bit of AddMask is the top bit of a field, out of which
	// no carry goes.
	Add, AddMask uint64
	// A CmpSwap stores Swap if the word equals Compare.
	Compare, Swap uint64
	// It does not compare the bits of Ignore, and does not change those of Keep. They are the
	// complements of RFC 7306's Compare Mask and Swap Mask.
	Ignore, Keep uint64
}

// RecvWR is a work request for the receive queue: room for one Send from the peer, or the
// turn for one immediate value.
type RecvWR struct {
	// ID comes back in the completion.
	ID  uint64
	SGL []SGE
}
