// Package udpsctp makes SCTP associations in user space, encapsulated in UDP (RFC 6951). It needs
// no privilege and no kernel support.
//
// The SCTP is github.com/pion/sctp, which was made for WebRTC. A layer between it and the socket
// adds what an open network and other SCTPs need: the adaptation layer indication, ports,
// verification tags, checksums, heartbeats, large packets, fragments, and limits on dead and
// half-open associations.
package udpsctp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/pion/sctp"

	"github.com/iwarp/iwarp/sctpadapt"
)

// Scheme opens the addresses of this transport.
const Scheme = "sctp+udp"

// The bounds and defaults of [Config].MTU.
const (
	// LoopbackMTU and DefaultMTU are the sizes of packets to a loopback address and to any other.
	// The second fits IPv6's least MTU, with its IP and UDP headers (RFC 6951 5.6).
	LoopbackMTU = 8192
	DefaultMTU  = 1280 - 40 - 8
	// MinMTU leaves room for a control message with all its private data.
	MinMTU = 576
	// MaxMTU is the most that a UDP datagram holds.
	MaxMTU = 65504
)

// Config tunes associations. The zero value gives the defaults.
type Config struct {
	// Streams is how many streams to ask for each way, [sctpadapt.DefaultStreams] if 0.
	Streams int
	// PeerTimeout is how long a peer may be silent, [sctpadapt.DefaultPeerTimeout] if 0.
	PeerTimeout time.Duration
	// MTU is the size of the largest SCTP packet to send, which is the UDP payload. 0 is
	// [DefaultMTU], or [LoopbackMTU] on loopback.
	MTU int
	// Port is the SCTP port to dial, if it differs from the UDP port. A listener answers on all.
	Port uint16
	// Source is the UDP address to dial from. The zero value leaves it to the system.
	Source netip.AddrPort
	// Control is that of [net.Dialer] and [net.ListenConfig], for the UDP socket.
	Control func(network, address string, socket syscall.RawConn) error
	// Indication is the adaptation layer indication to send, DDP's if nil.
	Indication *uint32
}

// Check reports a setting that is out of range.
func (c Config) Check() error {
	_, err := c.resolved()
	return err
}

func (c Config) resolved() (Config, error) {
	c.Streams = cmp.Or(c.Streams, sctpadapt.DefaultStreams)
	c.PeerTimeout = cmp.Or(c.PeerTimeout, sctpadapt.DefaultPeerTimeout)
	c.Indication = cmp.Or(c.Indication, new(uint32(sctpadapt.Indication)))
	if c.MTU != 0 && (c.MTU < MinMTU || c.MTU > MaxMTU) {
		return c, fmt.Errorf("the MTU is %d, but must be from %d to %d", c.MTU, MinMTU, MaxMTU)
	}
	return c, sctpadapt.CheckLimits(c.Streams, c.PeerTimeout)
}

func (c Config) mtu(peer netip.Addr) int {
	if peer.IsLoopback() {
		return cmp.Or(c.MTU, LoopbackMTU)
	}
	return cmp.Or(c.MTU, DefaultMTU)
}

// Dial makes an association with the UDP address HOST:PORT. The error matches
// syscall.ECONNREFUSED if nothing listens there, as far as the system tells.
func Dial(ctx context.Context, hostPort string, config Config) (sctpadapt.Association, error) {
	config, err := config.resolved()
	if err != nil {
		return nil, err
	}
	for {
		// The library gives up after some retransmissions, but ctx is to decide that.
		if a, err := dial(ctx, hostPort, config); !errors.Is(err, sctp.ErrHandshakeInitAck) && !errors.Is(err, sctp.ErrHandshakeCookieEcho) {
			return a, err
		}
	}
}

func dial(ctx context.Context, hostPort string, config Config) (sctpadapt.Association, error) {
	dialer := net.Dialer{Control: config.Control}
	if config.Source.IsValid() {
		dialer.LocalAddr = net.UDPAddrFromAddrPort(config.Source)
	}
	socket, err := dialer.DialContext(ctx, "udp", hostPort)
	if err != nil {
		return nil, err
	}
	local, peer := socket.LocalAddr().(*net.UDPAddr).AddrPort(), unmapped(socket.RemoteAddr().(*net.UDPAddr).AddrPort())
	e := newEndpoint(socket.(*net.UDPConn), config)
	e.dialled = true
	askForRefusals(e.socket)
	a := e.newAssociation(path{peer: peer}, local.Port(), cmp.Or(config.Port, peer.Port()))
	go e.read()
	if err := a.handshake(ctx); err != nil {
		return nil, err
	}
	return a, nil
}

// Listen takes associations at the UDP address HOST:PORT. ctx covers only the call itself.
func Listen(ctx context.Context, hostPort string, config Config) (sctpadapt.Listener, error) {
	config, err := config.resolved()
	if err != nil {
		return nil, err
	}
	network := "udp"
	if at, err := netip.ParseAddrPort(hostPort); err == nil && at.Addr().Is4() {
		network = "udp4" // or else 0.0.0.0 would open IPv6 too
	}
	socket, err := (&net.ListenConfig{Control: config.Control}).ListenPacket(ctx, network, hostPort)
	if err != nil {
		return nil, err
	}
	e := newEndpoint(socket.(*net.UDPConn), config)
	if e.socket.LocalAddr().(*net.UDPAddr).IP.IsUnspecified() {
		askForDestinations(e.socket)
	}
	e.listening, e.accepted, e.closed = true, make(chan *association, maxUnaccepted), make(chan struct{})
	go e.read()
	return e, nil
}
