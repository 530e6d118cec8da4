package bench

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/iwarp/iwarp/verbs"
)

// magic opens the private data of a benchmark's connections.
const magic = "iwarpd bench 1\n"

// hello follows the magic in the request of each QP. The accept carries a welcome,
// and a reject its reason in words.
type hello struct {
	// Session is random, and joins the QPs of one run.
	Session          [16]byte
	Op, Mode, Wait   uint8
	Verify           bool
	Size, QPs, Depth uint32
	// Inbox is where the server writes in a Write latency run.
	Inbox verbs.RemoteBuffer
}

type welcome struct {
	Target verbs.RemoteBuffer
	// Window is how many receives the server keeps posted on the QP.
	Window uint32
}

func newHello(c *Config) hello {
	return hello{
		Op: uint8(slices.Index(Ops, c.Op)), Mode: uint8(slices.Index(Modes, c.Mode)), Wait: uint8(slices.Index(Waits, c.Wait)),
		Verify: c.Verify, Size: uint32(c.Size), QPs: uint32(c.QPs), Depth: uint32(c.Depth),
	}
}

func (h *hello) config() (Config, error) {
	return Config{
		Op: at(Ops, h.Op), Mode: at(Modes, h.Mode), Wait: at(Waits, h.Wait), Verify: h.Verify,
		Size: int(h.Size), QPs: int(h.QPs), Depth: int(h.Depth), Duration: 1,
	}.Resolved()
}

func at[T ~string](values []T, index uint8) T {
	if int(index) >= len(values) {
		return T(fmt.Sprint("number ", index))
	}
	return values[index]
}

// Claims reports whether a request's private data is a benchmark's.
func Claims(privateData []byte) bool { return bytes.HasPrefix(privateData, []byte(magic)) }

func encode(value any) []byte {
	b, _ := binary.Append([]byte(magic), binary.BigEndian, value) // fails only for a type without a fixed size
	return b
}

func decode(privateData []byte, value any) bool {
	body, found := bytes.CutPrefix(privateData, []byte(magic))
	n, err := binary.Decode(body, binary.BigEndian, value)
	return found && err == nil && n == len(body)
}
