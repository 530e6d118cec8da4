// Package bench measures bandwidth and latency as perftest does, through the public API alone.
//
// [Run] is the client. It tells a [Server] its settings in the private data, so only one end
// needs to be given them.
package bench

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/iwarp/iwarp/verbs"
)

// Op is the operation to measure.
type Op string

// The operations.
const (
	Send  Op = "send"
	Write Op = "write"
	Read  Op = "read"
	// FetchAdd always moves 8 bytes.
	FetchAdd Op = "fetch-add"
	// WriteImmediate is a Write that also takes a receive.
	WriteImmediate Op = "write-imm"
)

func (o Op) opcode() verbs.Opcode {
	switch o {
	case Write:
		return verbs.OpWrite
	case Read:
		return verbs.OpRead
	case FetchAdd:
		return verbs.OpFetchAdd
	case WriteImmediate:
		return verbs.OpWriteWithImmediate
	default:
		return verbs.OpSend
	}
}

// fetches reports whether the bytes come from the server.
func (o Op) fetches() bool { return o == Read || o == FetchAdd }

// takesReceive reports whether the server's application hears of each message.
func (o Op) takesReceive() bool { return o == Send || o == WriteImmediate }

// AtomicSize is the only size of a FetchAdd.
const AtomicSize = 8

// Mode is what to measure.
type Mode string

// The modes.
const (
	Bandwidth Mode = "bw"
	Latency   Mode = "lat"
)

// Wait is how both ends learn of completions.
type Wait string

// The ways to wait. A Write has no completion at its target, so with Event its latency is that
// of watching memory and making no call.
const (
	Poll  Wait = "poll"
	Event Wait = "event"
)

// The values of each setting. Their order is part of the protocol.
var (
	Ops   = []Op{Send, Write, Read, FetchAdd, WriteImmediate}
	Modes = []Mode{Bandwidth, Latency}
	Waits = []Wait{Poll, Event}
)

// The limits of a run, which a server enforces too.
const (
	MaxSize  = 1 << 30
	MaxQPs   = 4096
	MaxDepth = 8192
	// MaxMemory limits the buffers of one end, and MaxRequests its queues.
	MaxMemory   = 2 << 30
	MaxRequests = 1 << 20
)

// ErrConfig is in the chain of an error about a [Config].
var ErrConfig = errors.New("invalid benchmark")

// Config is one run.
type Config struct {
	Op   Op
	Mode Mode
	Wait Wait
	// Size is the bytes in one message, at least 1.
	Size int
	// QPs is the number of connections, which share one CQ at each end. 0 means 1.
	QPs int
	// Depth is how many requests each QP keeps posted in a bandwidth run. With 0 it is 128,
	// or fewer if the messages are large.
	Depth int
	// Verify checks every byte of every message, which slows the run. Each Write of a bandwidth
	// run is then read back.
	Verify bool
	// Duration is the time measured. A tenth of it more goes before, to warm up.
	Duration time.Duration

	// maxWindow is how many receives the device allows, or 0 before it is known.
	maxWindow int
}

// AllSizes lists perftest's sweep: the powers of two from 2 bytes to 8 MiB.
func AllSizes() (sizes []int) {
	for size := 2; size <= 8<<20; size *= 2 {
		sizes = append(sizes, size)
	}
	return sizes
}

// Resolved checks the configuration and fills in its defaults.
func (c Config) Resolved() (Config, error) {
	c.QPs = cmp.Or(c.QPs, 1)
	if err := cmp.Or(
		oneOf("operation", c.Op, Ops), oneOf("mode", c.Mode, Modes), oneOf("way to wait", c.Wait, Waits),
		between("size", c.Size, 1, MaxSize), between("number of QPs", c.QPs, 1, MaxQPs), between("depth", c.Depth, 0, MaxDepth),
	); err != nil {
		return c, err
	}
	const defaultBytesPosted = 32 << 20
	c.Depth = cmp.Or(c.Depth, min(max(defaultBytesPosted/c.Size/c.QPs, 2), 128))
	if c.Mode == Latency {
		c.Depth = 1
	}
	switch {
	case c.Op == FetchAdd && c.Size != AtomicSize:
		return c, fmt.Errorf("%w: the size is %d, but %s always moves %d bytes", ErrConfig, c.Size, c.Op, AtomicSize)
	case c.Duration <= 0:
		return c, fmt.Errorf("%w: the duration is %v, but must be positive", ErrConfig, c.Duration)
	case c.QPs*c.Depth > MaxRequests:
		return c, fmt.Errorf("%w: %d QPs of depth %d exceed the limit of %d requests", ErrConfig, c.QPs, c.Depth, MaxRequests)
	case 2*int64(c.slots())*int64(c.Size) > MaxMemory:
		return c, fmt.Errorf("%w: verifying %d messages of %d bytes at once needs more than %d MiB; lower the depth, size or QPs",
			ErrConfig, c.slots(), c.Size, MaxMemory>>20)
	}
	return c, nil
}

func oneOf[T ~string](name string, value T, values []T) error {
	if !slices.Contains(values, value) {
		return fmt.Errorf("%w: the %s is %q, but must be one of %q", ErrConfig, name, value, values)
	}
	return nil
}

func between(name string, value, least, most int) error {
	if value < least || value > most {
		return fmt.Errorf("%w: the %s is %d, but must be from %d to %d", ErrConfig, name, value, least, most)
	}
	return nil
}

// verifiesStream reports whether each message in flight needs memory of its own. Otherwise all
// use the same, as in perftest.
func (c *Config) verifiesStream() bool { return c.Verify && c.Mode == Bandwidth }

// slots is how many messages a buffer holds.
func (c *Config) slots() int {
	if c.verifiesStream() {
		return c.QPs * c.Depth
	}
	return 1
}

// slot is the offset in a buffer of a QP's message number seq.
func (c *Config) slot(qp int, seq uint64) int {
	if c.verifiesStream() {
		return (qp*c.Depth + int(seq%uint64(c.Depth))) * c.Size
	}
	return 0
}

// window is how many receives the server keeps posted on each QP.
func (c *Config) window() int {
	switch {
	case !c.Op.takesReceive():
		return 1
	case c.Mode == Latency:
		return 2
	case c.Verify:
		return c.Depth
	default:
		return max(c.Depth, min(8192/c.QPs, cmp.Or(c.maxWindow, MaxDepth)))
	}
}

// footprint is about the most memory that one end of the run holds.
func (c *Config) footprint() int64 {
	const perRequest = 256
	send, recv := c.queueSizes()
	return 2*int64(c.slots())*int64(c.Size) + int64(c.QPs)*int64(send+recv)*perRequest
}
