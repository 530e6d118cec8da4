// Package rdmap is the Remote Direct Memory Access Protocol (RFC 5040): Sends, Writes, Reads
// and the Terminate, on top of DDP, with the atomic operations and immediate data of RFC 7306.
//
// A [Stream] is one connection's state machine. It has no socket, goroutine or clock of its own:
// its owner posts work, and calls Receive and Transmit when the lower layer is ready.
//
// Package verbs is such an owner, and the interface for applications.
package rdmap

import "fmt"

// Version is the RDMAP version of RFC 5040.
const Version = 1

// Opcode is the kind of an RDMAP message.
type Opcode uint8

// The opcodes of RFC 5040 4.1 and RFC 7306 4.1.
const (
	OpWrite Opcode = iota
	OpReadRequest
	OpReadResponse
	OpSend
	OpSendInvalidate
	OpSendSolicited
	OpSendSolicitedInvalidate
	OpTerminate
	OpImmediate
	OpImmediateSolicited
	OpAtomicRequest
	OpAtomicResponse
)

// The untagged queues.
const (
	QueueSend = iota
	QueueRequest
	QueueTerminate
	QueueAtomicResponse

	queueCount
)

var opcodes = [16]struct {
	name                   string
	tagged                 bool
	queue                  uint32
	solicited, invalidates bool
}{
	OpWrite:                   {name: "Write", tagged: true},
	OpReadRequest:             {name: "Read Request", queue: QueueRequest},
	OpReadResponse:            {name: "Read Response", tagged: true},
	OpSend:                    {name: "Send"},
	OpSendInvalidate:          {name: "Send with Invalidate", invalidates: true},
	OpSendSolicited:           {name: "Send with Solicited Event", solicited: true},
	OpSendSolicitedInvalidate: {name: "Send with Solicited Event and Invalidate", solicited: true, invalidates: true},
	OpTerminate:               {name: "Terminate", queue: QueueTerminate},
	OpImmediate:               {name: "Immediate Data"},
	OpImmediateSolicited:      {name: "Immediate Data with Solicited Event", solicited: true},
	OpAtomicRequest:           {name: "Atomic Request", queue: QueueRequest},
	OpAtomicResponse:          {name: "Atomic Response", queue: QueueAtomicResponse},
}

const (
	opcodeMask   = 0x0f
	versionShift = 6
)

// ParseControl decodes the control byte that DDP carries for RDMAP, ignoring reserved bits.
func ParseControl(control uint8) (op Opcode, version uint8) {
	return Opcode(control & opcodeMask), control >> versionShift
}

// Control encodes the opcode as a control byte.
func (o Opcode) Control() uint8 { return Version<<versionShift | uint8(o&opcodeMask) }

// Defined reports whether the opcode is assigned.
func (o Opcode) Defined() bool { return o <= opcodeMask && opcodes[o].name != "" }

// Tagged reports whether the message is a tagged one.
func (o Opcode) Tagged() bool { return opcodes[o&opcodeMask].tagged }

// Queue is the queue of an untagged message.
func (o Opcode) Queue() uint32 { return opcodes[o&opcodeMask].queue }

// Solicited reports whether the message asks for an event at its receiver.
func (o Opcode) Solicited() bool { return opcodes[o&opcodeMask].solicited }

// Invalidates reports whether the message names an STag for its receiver to invalidate.
func (o Opcode) Invalidates() bool { return opcodes[o&opcodeMask].invalidates }

// Immediate reports whether the message is Immediate Data.
func (o Opcode) Immediate() bool { return o == OpImmediate || o == OpImmediateSolicited }

// Extended reports whether the message is one of RFC 7306's.
func (o Opcode) Extended() bool { return o >= OpImmediate && o <= OpAtomicResponse }

// answered reports whether the message is a request that counts towards the Read depths.
func (o Opcode) answered() bool { return o == OpReadRequest || o == OpAtomicRequest }

// String gives the message's name in the RFC.
func (o Opcode) String() string {
	if !o.Defined() {
		return fmt.Sprintf("opcode %d", uint8(o))
	}
	return opcodes[o].name
}

// Kind gives the short name by which tools count and select such messages, as in "read-request".
func (o Opcode) Kind() string {
	if !o.Defined() {
		return "unknown"
	}
	return [...]string{
		"write", "read-request", "read-response", "send", "send-inv", "send-se", "send-se-inv", "terminate",
		"immediate", "immediate-se", "atomic-request", "atomic-response",
	}[o]
}
