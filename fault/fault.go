// Package fault relays an iWARP connection between two ends, and injects faults that know the
// protocol: it finds the Nth message, and keeps CRCs and markers right around what it spoils.
//
//	relay := fault.Relay{Faults: fault.MustParse("reset,at=3,from=server,kind=send")}
//	relay.Streams(ctx, client, server)
//
// A [Relay] works on any net.Conn or SCTP association, and inside a bubble of testing/synctest.
// Package verbstest and iwarpd's proxy command are built on it.
package fault

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

// Action is what a fault does to a message.
type Action uint8

const (
	// Split passes each FPDU on in pieces of [Fault].Size bytes, or in two at a random place.
	Split Action = iota + 1
	// Delay holds the message, and all behind it, for [Fault].Duration.
	Delay
	// Stall stops a direction for [Fault].Duration, or for ever. On TCP that is inside an FPDU.
	Stall
	// Reset drops the message, and resets both connections.
	Reset
	// Terminate drops the message, and sends its sender a Terminate with [Fault].Code. Its
	// receiver gets one with code 0/0/0.
	Terminate
	// BadCRC changes a bit of the first FPDU's CRC.
	BadCRC
	// BadSTag changes the STag by which the message names its receiver's memory.
	BadSTag
	// BadMSN puts the message's sequence number far out of range.
	BadMSN
)

var actionNames = []string{
	Split: "split", Delay: "delay", Stall: "stall", Reset: "reset", Terminate: "terminate",
	BadCRC: "bad-crc", BadSTag: "bad-stag", BadMSN: "bad-msn",
}

// String gives the name that [Parse] takes.
func (a Action) String() string {
	if a < Split || a > BadMSN {
		return fmt.Sprintf("action %d", uint8(a))
	}
	return actionNames[a]
}

// suits reports whether a message has the field that the action spoils.
func (a Action) suits(op rdmap.Opcode) bool {
	switch a {
	case BadSTag:
		return op.Tagged() || op.Invalidates() || op == rdmap.OpReadRequest || op == rdmap.OpAtomicRequest
	case BadMSN:
		return !op.Tagged()
	}
	return true
}

// Side is the end that sends a message.
type Side uint8

// The client is the initiator, and the server the responder. Only a [Fault] can have Either.
const (
	Either Side = iota
	Client
	Server
)

// String gives "either", "client" or "server".
func (s Side) String() string { return [...]string{"either", "client", "server", "no side"}[min(s, 3)] }

func (s Side) peer() Side { return Client + Server - s }

// Fault is an action, and the messages that it strikes.
//
// Each fault counts the messages of a connection that its From, Kinds and Action admit.
// Ready-to-receive messages and empty Writes, which a stack sends of its own accord, are never
// counted. Without At, Every and Chance, each message that counts is struck.
type Fault struct {
	Action Action
	From   Side
	// Kinds admits all messages if it is empty.
	Kinds []rdmap.Opcode
	// Startup admits the two start-up messages in place of any other.
	Startup bool

	// At is the one message to strike, from 1. With Every it is the first.
	At, Every int
	// Chance, unless 0, is the probability that a message which is due is struck.
	Chance float64

	Size     int
	Duration time.Duration
	Code     rule.Code
}

// Check reports what makes the fault meaningless, on SCTP or on a byte stream.
func (f Fault) Check(sctp bool) error {
	unsuited := slices.IndexFunc(f.Kinds, func(op rdmap.Opcode) bool { return !op.Defined() || !f.Action.suits(op) })
	switch {
	case f.Action < Split || f.Action > BadMSN || f.From > Server:
		return errors.New("a fault needs one of the defined actions and sides")
	case f.At < 0 || f.Every < 0 || f.Size < 0 || f.Duration < 0:
		return errors.New("a fault's counts, size and duration cannot be negative")
	case !(f.Chance >= 0 && f.Chance <= 1):
		return fmt.Errorf("the chance is %v, but must be from 0 to 1, or to 100%%", f.Chance)
	case f.Action == Delay && f.Duration == 0:
		return errors.New("a delay needs a length, as in delay=50ms")
	case f.Code.Layer > 15 || f.Code.Type > 15:
		return fmt.Errorf("the code is %v, but a Terminate's layer and type go up to 15", f.Code)
	case unsuited >= 0:
		return fmt.Errorf("%v does not apply to the kind %s", f.Action, f.Kinds[unsuited].Kind())
	case f.Startup && len(f.Kinds) > 0:
		return errors.New("startup cannot be combined with other kinds; give two faults")
	case f.Startup && f.Action > Reset:
		return fmt.Errorf("%v does not apply to the start-up", f.Action)
	case sctp && f.Action == Split:
		return errors.New("split does not apply to SCTP, which delivers each segment whole")
	case sctp && f.Action == BadCRC:
		return errors.New("bad-crc does not apply to SCTP, which drops such a packet and sends it again")
	}
	return nil
}

// String gives the fault as [Parse] takes it.
func (f Fault) String() string {
	s := f.Action.String()
	add := func(present bool, key string, value any) {
		if present {
			s += fmt.Sprint(key, value)
		}
	}
	kinds := make([]string, len(f.Kinds))
	for i, op := range f.Kinds {
		kinds[i] = op.Kind()
	}
	add(f.Action == Split && f.Size > 0, "=", f.Size)
	add((f.Action == Delay || f.Action == Stall) && f.Duration > 0, "=", f.Duration)
	add(f.Action == Terminate && f.Code != rule.Code{}, "=", f.Code)
	add(f.At > 0, ",at=", f.At)
	add(f.Every > 0, ",every=", f.Every)
	add(f.Chance > 0, ",chance=", f.Chance)
	add(f.From != Either, ",from=", f.From)
	add(f.Startup, ",kind=", startupKind)
	add(len(kinds) > 0, ",kind=", strings.Join(kinds, "+"))
	return s
}

// due reports whether the nth message that counts is one to strike.
func (f Fault) due(n int) bool {
	if f.Every > 0 {
		return n >= f.At && (n-f.At)%f.Every == 0
	}
	return f.At == 0 || n == f.At
}
