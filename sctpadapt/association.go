// Package sctpadapt carries DDP streams over SCTP (RFC 5043, with RFC 6581 7).
//
// An [Association] sends and receives chunks, and judges none. Package kernelsctp makes one with
// the system's SCTP, and package udpsctp with an SCTP in user space, over UDP. A [Mux] runs the
// adaptation layer on either: it gives each SCTP stream to one [Session] at a time, which is the
// lower layer of one QP.
package sctpadapt

import (
	"context"
	"fmt"
	"math"
	"net"
	"time"

	"github.com/iwarp/iwarp/rule"
)

// What both back ends use unless they are told otherwise.
const (
	// DefaultStreams is how many streams an association asks for, each way.
	DefaultStreams = 4096
	// DefaultPeerTimeout is how long a peer may leave data and heartbeats unanswered.
	DefaultPeerTimeout = 15 * time.Second
	// MinPeerTimeout is the least that it can be set to.
	MinPeerTimeout = 100 * time.Millisecond
)

// MaxMessage is the size of the largest message that is received. No packet holds a larger one.
const MaxMessage = 64 << 10

// Chunk is one SCTP user message.
type Chunk struct {
	Stream uint16
	PPID   uint32
	// Ordered is set if the U flag is clear, which RFC 5043 10 forbids.
	Ordered bool
	// Oversized stands for fragments on Stream that were dropped, having grown beyond [MaxMessage]
	// or what can wait to be joined. No other field is set then.
	Oversized bool
	Payload   []byte
}

// Info is what the handshake of an association settled.
type Info struct {
	LocalAddr, RemoteAddr net.Addr
	// InStreams and OutStreams count the streams from and to the peer.
	InStreams, OutStreams int
	// Indication is the peer's adaptation layer indication, if HasIndication is set.
	Indication    uint32
	HasIndication bool
}

// Check reports why the association cannot carry DDP, if it cannot (RFC 5043 11.1).
func (i *Info) Check() error {
	switch {
	case !i.HasIndication:
		return rule.AdaptationIndication.Errorf("peer's SCTP association has no adaptation layer indication, so it does not speak DDP")
	case i.Indication != Indication:
		return rule.AdaptationIndication.Errorf("peer's SCTP association has the adaptation layer indication %#x, but DDP's is %#x", i.Indication, Indication)
	}
	return nil
}

// Association is an established SCTP association. Its methods are safe for concurrent use. Its
// owner must call Receive, and must end with Shutdown or Abort, even if the peer has ended it.
type Association interface {
	Info() Info

	// MaxChunk is the size of the largest payload that now goes unfragmented.
	MaxChunk() int

	// Send queues a chunk and keeps nothing of it. It waits while the association's window is
	// full, which never lets more than [MaxAhead] chunks follow an unacknowledged one.
	Send(chunk Chunk) error

	// Confirm waits until the peer has acknowledged all chunks whose Send has returned.
	Confirm(ctx context.Context) error

	// Receive passes each chunk to handle, borrowed, one at a time and as they arrive. handle
	// must not wait for the association. Receive is called once, and returns when the
	// association has ended: with nil after a graceful shutdown.
	Receive(handle func(Chunk)) error

	// Shutdown delivers what has been sent, and ends the association. If ctx ends first, it aborts.
	Shutdown(ctx context.Context)

	// Abort ends the association at once. The reason goes to the peer if the SCTP can send one.
	Abort(reason string)
}

// Listener accepts associations.
type Listener interface {
	// Accept returns [net.ErrClosed] after Close.
	Accept() (Association, error)
	Addr() net.Addr
	// Close leaves the associations that Accept has returned as they are.
	Close() error
}

// Addr is the address of an SCTP endpoint, which prints with its scheme.
type Addr struct {
	// Scheme is "sctp" or "sctp+udp".
	Scheme   string
	HostPort string
}

// Network is the scheme.
func (a Addr) Network() string { return a.Scheme }

func (a Addr) String() string { return a.Scheme + "://" + a.HostPort }

// CheckLimits is for back ends: it judges the Streams and PeerTimeout of their Config.
func CheckLimits(streams int, peerTimeout time.Duration) error {
	switch {
	case streams < 1 || streams > math.MaxUint16:
		return fmt.Errorf("the number of SCTP streams is %d, but must be from 1 to %d", streams, math.MaxUint16)
	case peerTimeout < MinPeerTimeout:
		return fmt.Errorf("the PeerTimeout is %v, but must be at least %v", peerTimeout, MinPeerTimeout)
	}
	return nil
}
