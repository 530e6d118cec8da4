// Package agent is the application that the conformance suite needs on the RNIC under test. It
// offers buffers and receives, posts requests on command, and reports its completions.
//
// The tester's private data is a [Hello], and the agent's an [Advert]. After that, the agent
// answers each Send with one [Message]: a command with Done or Unsupported, and any other with
// Received. c/iwarp-agent.c is the same agent on libibverbs.
package agent

import (
	"bytes"
	_ "embed" // Source
	"encoding/binary"
	"hash/fnv"

	"github.com/iwarp/iwarp/ddp"
)

// Source is the agent in C.
//
//go:embed c/iwarp-agent.c
var Source string

const (
	magic = "iwA1"

	// ArenaSize is that of the memory which the advert opens to all access.
	ArenaSize = 256 << 10
	// OfferStart is where the part of the arena begins that an Offer opens again.
	OfferStart = 4096
	// OfferSize is the size of that part.
	OfferSize = 4096
	// Receives is how many the agent keeps posted.
	Receives = 8
	// ReceiveSize is the size of each.
	ReceiveSize = 64 << 10
	// MaxCount is how many requests one command can ask for.
	MaxCount = 64
	// HelloSize is how much of the tester's private data the advert vouches for.
	HelloSize = 48

	maxDepth  = 32
	maxOffers = 8
)

// Pattern is what the arena holds at first, from an offset.
func Pattern(offset, size int) []byte {
	b := make([]byte, size)
	for i := range b {
		b[i] = byte((offset + i) % 251)
	}
	return b
}

// Digest stands for bytes in a report.
func Digest(b []byte) uint64 {
	h := fnv.New64a()
	h.Write(b)
	return h.Sum64()
}

// Hello is what the tester asks of a responder.
type Hello uint8

// The wishes of a Hello.
const (
	// Reject has the connection rejected, with the Hello as private data.
	Reject Hello = 1 << iota
	// Greet has a Greeting posted as soon as the connection is accepted.
	Greet
)

// Bytes encodes the Hello. Any bytes may follow.
func (h Hello) Bytes() []byte { return append([]byte(magic), byte(h)) }

// Claims recognises the private data of a tester or of an agent.
func Claims(privateData []byte) bool {
	return len(privateData) > len(magic) && bytes.HasPrefix(privateData, []byte(magic))
}

// HelloDigest pads with zeros, as some systems do.
func HelloDigest(privateData []byte) uint64 {
	var padded [HelloSize]byte
	copy(padded[:], privateData)
	return Digest(padded[:])
}

// Advert is the agent's private data.
type Advert struct {
	// STag and Base name the arena.
	STag ddp.STag
	Base uint64
	// Connection names this one in a later Recall.
	Connection uint64
	// Hello is a responder's [HelloDigest].
	Hello uint64
	// Depth is the IRD and ORD that the agent asked for.
	Depth uint32
}

// Bytes encodes the advert.
func (a Advert) Bytes() []byte { return encode(a) }

// ParseAdvert returns false if the private data is not an agent's.
func ParseAdvert(privateData []byte) (a Advert, ok bool) {
	ok = decode(privateData, &a)
	return a, ok
}

// Op is the kind of a message.
type Op uint8

// The commands. The first three post Count requests of Length bytes, which follow each other in
// the arena and, from Offset, in the tester's STag.
const (
	Send Op = 1 + iota
	Write
	// Read is done with the digest of what it read.
	Read
	// FetchAdd adds Value, and CmpSwap replaces it with its complement. They are done with the
	// word's former value.
	FetchAdd
	CmpSwap
	// Offer is done with an STag that has the rights in the flags, and Revoke ends the last one.
	Offer
	Revoke
	// Hold makes the agent post no more receives.
	Hold
	// Recall ends the connection that Value names. It is done with the Count of the receives that
	// succeeded there, and the Length of all that has changed in the arena.
	Recall
	// Fail posts a Send from memory that is not registered.
	Fail
	// Close sends Length bytes and disconnects, with no report.
	Close
)

// The reports.
const (
	// Greeting is the first message of an agent that sends first.
	Greeting Op = 128 + iota
	// Received has the Length and the digest of a Send, and the STag that it invalidated. With the
	// Immediate flag, Value is the data that libibverbs shows.
	Received
	Done
	Unsupported
)

// Flags modify a message.
type Flags uint8

// The flags of requests and reports.
const (
	Solicited Flags = 1 << iota
	// Invalidate names the STag in a Send. In an Offer it asks for one that the tester can
	// invalidate, and in the report it promises that: without windows, libibverbs cannot.
	Invalidate
	// Immediate sends Value behind a Write.
	Immediate
	// Trailed puts an empty Write behind the requests, and only its completion is waited for.
	Trailed
	// Readable, Writable and Foreign describe an Offer. The last puts it in another PD.
	Readable
	Writable
	Foreign
)

// Message is a command or a report.
type Message struct {
	Op     Op
	Flags  Flags
	Count  uint16
	Length uint32
	STag   ddp.STag
	Offset uint64
	Value  uint64
}

// Bytes encodes the message.
func (m Message) Bytes() []byte { return encode(m) }

// ParseMessage returns false if the bytes are plain data.
func ParseMessage(b []byte) (m Message, ok bool) {
	ok = decode(b, &m)
	return m, ok
}

func encode(fields any) []byte {
	b, _ := binary.Append([]byte(magic), binary.BigEndian, fields) // all have fixed sizes
	return b
}

func decode(b []byte, fields any) bool {
	rest, ok := bytes.CutPrefix(b, []byte(magic))
	if ok {
		_, err := binary.Decode(rest, binary.BigEndian, fields)
		ok = err == nil
	}
	return ok
}
