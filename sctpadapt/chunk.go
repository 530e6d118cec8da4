package sctpadapt

import (
	"encoding/binary"
	"fmt"

	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rule"
)

// The numbers and sizes of the adaptation layer.
const (
	// Indication is DDP's adaptation layer indication, and IndicationParameter the parameter of
	// INIT and INIT ACK that carries it (RFC 5043 5.1).
	Indication          = 1
	IndicationParameter = 0xc006

	// PPIDSegment and PPIDControl are the payload protocol identifiers (RFC 5043 5.2).
	PPIDSegment = 16
	PPIDControl = 17

	// SSNSize is the size of the DDP-SSN that opens every chunk's payload.
	SSNSize = 2
	// MaxAhead is how far a DDP-SSN can be ahead of a missing one (RFC 5043 10).
	MaxAhead = 1<<15 - 1
	// MinSegment is the least that the greatest segment size may be (RFC 5043 9).
	MinSegment = 516

	controlHeaderSize = SSNSize + 2
)

// Function is the function code of a session control message.
type Function uint16

// The function codes of RFC 5043 5.2.3 and RFC 6581 7.
const (
	Initiate Function = 1 + iota
	Accept
	Reject
	Terminate
	EnhancedInitiate
	EnhancedAccept
	EnhancedReject
)

// Defined reports whether an RFC assigns the code.
func (f Function) Defined() bool { return f >= Initiate && f <= EnhancedReject }

// Enhanced reports whether the code is one of RFC 6581's.
func (f Function) Enhanced() bool { return f > Terminate && f.Defined() }

// Plain gives RFC 5043's code for an enhanced one, and leaves any other as it is.
func (f Function) Plain() Function {
	if f.Enhanced() {
		return f - (EnhancedInitiate - Initiate)
	}
	return f
}

// String names the message, such as "Enhanced Session Accept".
func (f Function) String() string {
	if !f.Defined() {
		return fmt.Sprintf("function code %#x", uint16(f))
	}
	name := [...]string{Initiate: "Session Initiate", Accept: "Session Accept", Reject: "Session Reject", Terminate: "Session Terminate"}[f.Plain()]
	if f.Enhanced() {
		return "Enhanced " + name
	}
	return name
}

// ParseSegment splits the payload of a chunk with [PPIDSegment]. The segment is a part of it.
func ParseSegment(payload []byte) (ssn uint16, segment []byte, err error) {
	if len(payload) < SSNSize {
		return 0, nil, rule.ChunkHeader.Errorf("peer sent a %d-byte chunk, too short for its DDP-SSN", len(payload))
	}
	return binary.BigEndian.Uint16(payload), payload[SSNSize:], nil
}

// AppendSegment encodes the payload of a chunk with [PPIDSegment] onto b.
func AppendSegment(b []byte, ssn uint16, segment []byte) []byte {
	return append(binary.BigEndian.AppendUint16(b, ssn), segment...)
}

// Position unwraps a DDP-SSN to its place in the session, counted from 0. next is the first
// place that is still missing. It reports false for a DDP-SSN that lies behind that.
func Position(ssn uint16, next uint64) (position uint64, ok bool) {
	ahead := ssn - uint16(next)
	return next + uint64(ahead), ahead <= MaxAhead
}

// Control is a session control message: the payload of a chunk with [PPIDControl].
type Control struct {
	SSN      uint16
	Function Function
	// Terms count only if the function is enhanced.
	Terms       llp.Terms
	PrivateData []byte
}

// ParseControl decodes a message, whose PrivateData is then a part of payload. With an error
// come the fields that could be read.
func ParseControl(payload []byte) (c Control, err error) {
	if len(payload) < controlHeaderSize {
		return c, rule.ChunkHeader.Errorf("peer sent a %d-byte session control message, too short for its header", len(payload))
	}
	c.SSN, c.Function = binary.BigEndian.Uint16(payload), Function(binary.BigEndian.Uint16(payload[SSNSize:]))
	c.PrivateData = payload[controlHeaderSize:]
	size := len(c.PrivateData)
	if c.Function.Enhanced() && size >= llp.TermsSize {
		c.Terms, c.PrivateData = llp.ParseTerms([llp.TermsSize]byte(c.PrivateData)), c.PrivateData[llp.TermsSize:]
	}
	switch {
	case !c.Function.Defined():
		err = rule.ControlFunction.Errorf("peer sent a session control message with the unknown %v", c.Function)
	case size > llp.MaxPrivateData:
		err = rule.ControlPrivateData.Errorf("peer's %v has %d bytes of private data, but the limit is %d", c.Function, size, llp.MaxPrivateData)
	case c.Function == Terminate && size > 0:
		err = rule.TerminatePrivateData.Errorf("peer's %v has %d bytes of private data, but may have none", c.Function, size)
	case c.Function.Enhanced() && size < llp.TermsSize:
		err = rule.EnhancedControl.Errorf("peer's %v has %d bytes of private data, too few for IRD and ORD", c.Function, size)
	}
	return c, err
}

// Append encodes the message onto b as it is, even if it breaks a rule.
func (c *Control) Append(b []byte) []byte {
	b = binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(b, c.SSN), uint16(c.Function))
	if c.Function.Enhanced() {
		b = c.Terms.Append(b)
	}
	return append(b, c.PrivateData...)
}
