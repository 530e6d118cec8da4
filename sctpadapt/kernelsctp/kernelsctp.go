// Package kernelsctp makes SCTP associations with Linux's SCTP.
package kernelsctp

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/iwarp/iwarp/sctpadapt"
)

// Scheme opens the addresses of this transport.
const Scheme = "sctp"

// ErrUnsupported reports a system without SCTP. It matches [errors.ErrUnsupported].
var ErrUnsupported = fmt.Errorf("%w: this system has no kernel SCTP (on Linux, try \"modprobe sctp\"); "+
	"sctp+udp:// in place of sctp:// at both ends needs none", errors.ErrUnsupported)

// Config tunes associations. The zero value gives the defaults.
type Config struct {
	// Streams is how many streams to ask for each way, [sctpadapt.DefaultStreams] if 0.
	Streams int
	// PeerTimeout is about how long a peer may be silent, [sctpadapt.DefaultPeerTimeout] if 0.
	PeerTimeout time.Duration
	// UDPPort is the peer's, to dial through UDP encapsulation (RFC 6951). That also needs the
	// sysctl net.sctp.udp_port.
	UDPPort uint16
	// Source is the address to dial from. The zero value leaves it to the system.
	Source netip.AddrPort
	// Control, if set, is given the socket before it is bound, to set options on it.
	Control func(fd uintptr)
	// Indication is the adaptation layer indication to send, DDP's if nil. 0 sends none.
	Indication *uint32
}

func (c Config) resolved() (Config, error) {
	c.Streams = cmp.Or(c.Streams, sctpadapt.DefaultStreams)
	c.PeerTimeout = cmp.Or(c.PeerTimeout, sctpadapt.DefaultPeerTimeout)
	c.Indication = cmp.Or(c.Indication, new(uint32(sctpadapt.Indication)))
	return c, sctpadapt.CheckLimits(c.Streams, c.PeerTimeout)
}
