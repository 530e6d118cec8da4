package llp

import (
	"encoding/binary"
	"strings"
)

const (
	// MaxPrivateData limits the private data of a start-up message, [Terms] included.
	MaxPrivateData = 512
	// TermsSize is the encoded size of [Terms].
	TermsSize = 4
	// Unnegotiated is the IRD or ORD that leaves that depth to the application (RFC 6581 9.1).
	Unnegotiated = 0x3fff
)

// RTR is a set of ready-to-receive messages: the zero-length message with which the initiator
// of a peer-to-peer connection lets the responder start sending.
type RTR uint8

// The ready-to-receive messages, in the order that we prefer them.
const (
	RTRWrite RTR = 1 << iota
	RTRRead
	RTRSend

	RTRAny = RTRWrite | RTRRead | RTRSend
)

// String lists the set, such as "Write+Read".
func (r RTR) String() string {
	var names []string
	for i, name := range []string{"Write", "Read", "Send"} {
		if r&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	if names == nil {
		return "none"
	}
	return strings.Join(names, "+")
}

func (r RTR) preferred() RTR { return r & -r }

// Terms is the enhanced connection establishment data that opens the private data (RFC 6581 9).
type Terms struct {
	// IRD is how many Reads the sender serves at once, and ORD how many it issues.
	IRD, ORD   int
	PeerToPeer bool
	RTR        RTR
}

const peerToPeerBit = 1 << 31

var rtrBits = [...]struct {
	rtr RTR
	bit uint32
}{{RTRSend, 1 << 30}, {RTRWrite, 1 << 15}, {RTRRead, 1 << 14}}

// ParseTerms decodes terms. It keeps RTR flags that have no effect for want of PeerToPeer.
func ParseTerms(b [TermsSize]byte) Terms {
	word := binary.BigEndian.Uint32(b[:])
	t := Terms{IRD: int(word >> 16 & Unnegotiated), ORD: int(word & Unnegotiated), PeerToPeer: word&peerToPeerBit != 0}
	for _, flag := range rtrBits {
		if word&flag.bit != 0 {
			t.RTR |= flag.rtr
		}
	}
	return t
}

// Append encodes the terms onto b.
func (t Terms) Append(b []byte) []byte {
	word := uint32(t.IRD&Unnegotiated)<<16 | uint32(t.ORD&Unnegotiated)
	if t.PeerToPeer {
		word |= peerToPeerBit
	}
	for _, flag := range rtrBits {
		if t.RTR&flag.rtr != 0 {
			word |= flag.bit
		}
	}
	return binary.BigEndian.AppendUint32(b, word)
}
