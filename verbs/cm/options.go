package cm

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/netip"
	"syscall"
	"time"

	"github.com/iwarp/iwarp/internal/record"
	"github.com/iwarp/iwarp/internal/socket"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/profile"
	"github.com/iwarp/iwarp/verbs"
)

// The defaults of [Options].
const (
	DefaultDepth   = 32
	DefaultTimeout = 10 * time.Second
	DefaultBacklog = 1024
	// DefaultPeerTimeout is for TCP; SCTP has [sctpadapt.DefaultPeerTimeout].
	DefaultPeerTimeout = 30 * time.Second
)

// MaxDepth is the greatest Read depth that the start-up frames can express.
const MaxDepth = llp.Unnegotiated - 1

// grantedDepth is how far an initiator with the default depths raises IRD when asked to.
const grantedDepth = 128

// Depths limit how many Reads are outstanding at once. 0 allows none.
type Depths struct {
	// IRD is how many of the peer's Reads this end serves, and ORD how many it issues itself.
	// The negotiation lowers them to suit the peer.
	IRD, ORD int
	// Unnegotiated makes an initiator keep the two as they are, and leaves it to the
	// applications to agree (RFC 6581 9.1). Revision 1 always works so.
	Unnegotiated bool
}

// Options configure either end of a connection. The zero value suits Linux's siw and the
// hardware RNICs: revision 2, peer-to-peer, CRCs, no markers.
type Options struct {
	// PrivateData goes to the responder with the request: up to 508 bytes, or 512 with
	// revision 1. siw and Chelsio take 251.
	PrivateData []byte
	// Depths is nil for [DefaultDepth] each way.
	Depths *Depths

	// NoCRC does without CRCs, if the peer agrees.
	NoCRC bool
	// Markers asks the peer to send markers. siw refuses such a connection.
	Markers bool
	// Revision is the MPA revision, 1 or 2. With 0, an initiator asks for 2 and dials once more
	// with 1 if the responder hangs up on that. A responder with 1 hangs up on 2.
	Revision int
	// ClientServer makes an initiator do without the ready-to-receive message. The responder's
	// requests then wait until the initiator has sent something, as always with revision 1.
	ClientServer bool
	// RTR limits the ready-to-receive messages. With 0, an initiator offers Write and Read, and
	// a responder takes any.
	RTR llp.RTR

	// Each step of the start-up has its own time limit, [DefaultTimeout] if 0. An initiator
	// waits ConnectTimeout for the transport, and ReplyTimeout for the responder to accept or
	// reject. A responder waits RequestTimeout for the request, and after accepting waits
	// ReadyTimeout for the ready-to-receive message.
	ConnectTimeout, ReplyTimeout, RequestTimeout, ReadyTimeout time.Duration
	// PeerTimeout is how long the peer of an established connection may answer nothing, or over
	// TCP read nothing of what waits for it, before the connection is lost. Probes cover idle times,
	// so a live peer may be idle for ever. 0 is [DefaultPeerTimeout], or over SCTP
	// [sctpadapt.DefaultPeerTimeout]. Raise it for a peer that stops in a debugger.
	PeerTimeout time.Duration

	// SCTP tunes the associations of sctp:// and sctp+udp://. There NoCRC and Markers have no
	// effect, Revision 1 means without RFC 6581, and 0 means 2.
	SCTP SCTPOptions

	// Backlog is how many requests a listener reads ahead of [Listener.Next], [DefaultBacklog]
	// if 0. Further clients wait in the system's own queue, or over SCTP are turned away. A TCP client
	// that has sent no request in a tenth of the RequestTimeout gives its place to one that waits.
	Backlog int
	// Logger hears of the clients that a listener drops before they become a [Request].
	Logger *slog.Logger
	// Dropped, if set, is given the error of each such client too, from any goroutine.
	Dropped func(error)

	// Source is the address and port that [Dial] binds. The zero value leaves both to the system.
	Source netip.AddrPort
	// Control, if set, is given each socket before it is bound, to set options on it.
	Control func(fd uintptr)

	// PortMapper is the UDP port on which [Dial] asks the responder's host for its real TCP port:
	// portmap.Port for Linux's iwpmd, or 0 not to ask.
	PortMapper uint16
	// Device is the one whose QPs a responder will accept with, if it knows. The device's
	// recording then also has the requests that are never accepted.
	Device *verbs.Device

	profile  *profile.Profile
	recorder *record.Recorder
	// nudge is set by a dial over TCP, whose peer may be siw.
	nudge bool
}

// resolved checks the options and fills in the defaults.
func (o Options) resolved() (Options, error) {
	switch {
	case o.Revision < 0 || o.Revision > 2:
		return o, invalid("the MPA revision is %d, but must be 1 or 2", o.Revision)
	case o.RTR&^llp.RTRAny != 0:
		return o, invalid("RTR %#x has unknown bits", uint8(o.RTR))
	case o.Backlog < 0:
		return o, invalid("Backlog is %d, but cannot be negative", o.Backlog)
	}
	for _, timeout := range []*time.Duration{&o.ConnectTimeout, &o.ReplyTimeout, &o.RequestTimeout, &o.ReadyTimeout} {
		if *timeout = cmp.Or(*timeout, DefaultTimeout); *timeout < 0 {
			return o, invalid("a timeout is %v, but cannot be negative", *timeout)
		}
	}
	o.Backlog = cmp.Or(o.Backlog, DefaultBacklog)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	return o, cmp.Or(o.Depths.check(), o.checkSCTP())
}

func (d *Depths) check() error {
	if d != nil && (min(d.IRD, d.ORD) < 0 || max(d.IRD, d.ORD) > MaxDepth) {
		return invalid("IRD is %d and ORD %d, but each must be from 0 to %d", d.IRD, d.ORD, MaxDepth)
	}
	return nil
}

// control is Control as package net takes it.
func (o *Options) control(_, _ string, raw syscall.RawConn) error {
	if o.Control == nil {
		return nil
	}
	return raw.Control(o.Control)
}

func (o *Options) controlTCP(network, address string, raw syscall.RawConn) error {
	socket.Prepare(address, raw)
	return o.control(network, address, raw)
}

func checkPrivateData(data []byte, enhanced bool) error {
	if err := llp.CheckPrivateData(data, enhanced); err != nil {
		return invalid("%v", err)
	}
	return nil
}

func (o *Options) policy(initiator bool) llp.Policy {
	p := llp.Policy{
		IRD: DefaultDepth, ORD: DefaultDepth, MaxIRD: grantedDepth,
		PeerToPeer: !o.ClientServer, RTR: cmp.Or(o.RTR, llp.RTRAny),
	}
	if d := o.Depths; d != nil {
		p.IRD, p.ORD, p.MaxIRD, p.Unnegotiated = d.IRD, d.ORD, d.IRD, d.Unnegotiated
	}
	if initiator && o.RTR == 0 {
		// Of the known RNICs, each takes one of these and none needs a Send.
		p.RTR = llp.RTRWrite | llp.RTRRead
	}
	return o.restrict(p, nil)
}

func (o *Options) mpaConfig(initiator bool) mpa.Config {
	return mpa.Config{Revision: uint8(cmp.Or(o.Revision, 2)), CRC: !o.NoCRC, Markers: o.Markers, Policy: o.policy(initiator)}
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", verbs.ErrInvalid, fmt.Sprintf(format, args...))
}
