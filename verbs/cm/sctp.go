package cm

import (
	"context"
	"net"
	"strconv"

	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/sctpadapt"
	"github.com/iwarp/iwarp/sctpadapt/kernelsctp"
	"github.com/iwarp/iwarp/sctpadapt/udpsctp"
)

// DefaultMaxAssociations is the default of [SCTPOptions].MaxAssociations.
const DefaultMaxAssociations = 1024

// SCTPOptions tune SCTP associations. The zero value gives the defaults.
type SCTPOptions struct {
	// Streams is how many connections an association can carry, [sctpadapt.DefaultStreams] if 0.
	// The lower of the two ends' values counts. Dial makes another association when it is full.
	Streams int
	// MTU is the size of the largest UDP payload that sctp+udp:// sends: [udpsctp.DefaultMTU] if
	// 0, or [udpsctp.LoopbackMTU] on loopback.
	MTU int
	// MaxAssociations is how many a listener has at once, [DefaultMaxAssociations] if 0.
	MaxAssociations int
}

func (o *Options) checkSCTP() error {
	if o.SCTP.MaxAssociations < 0 {
		return invalid("MaxAssociations is %d, but cannot be negative", o.SCTP.MaxAssociations)
	}
	if err := o.udpConfig().Check(); err != nil {
		return invalid("%v", err)
	}
	return nil
}

func (o *Options) udpConfig() udpsctp.Config {
	return udpsctp.Config{Streams: o.SCTP.Streams, PeerTimeout: o.PeerTimeout, MTU: o.SCTP.MTU, Source: o.Source, Control: o.control}
}

func (o *Options) kernelConfig(a address) kernelsctp.Config {
	return kernelsctp.Config{Streams: o.SCTP.Streams, PeerTimeout: o.PeerTimeout, UDPPort: a.udpPort, Source: o.Source, Control: o.Control}
}

// overSCTP is the adaptation layer on one of its back ends.
type overSCTP struct {
	connect func(context.Context, address, *Options) (sctpadapt.Association, error)
	bind    func(context.Context, address, *Options) (sctpadapt.Listener, error)
}

var overKernelSCTP = overSCTP{
	connect: func(ctx context.Context, to address, o *Options) (sctpadapt.Association, error) {
		return kernelsctp.Dial(ctx, to.hostPort(), o.kernelConfig(to))
	},
	bind: func(ctx context.Context, at address, o *Options) (sctpadapt.Listener, error) {
		if at.udpPort != 0 {
			return nil, invalid("a listener on sctp:// takes its UDP port from the sysctl net.sctp.udp_port, not from ?udp=")
		}
		return kernelsctp.Listen(ctx, at.hostPort(), o.kernelConfig(at))
	},
}

var overUDP = overSCTP{
	connect: func(ctx context.Context, to address, o *Options) (sctpadapt.Association, error) {
		config := o.udpConfig()
		if to.udpPort != 0 {
			port, err := strconv.ParseUint(to.port, 10, 16)
			if err != nil || port == 0 {
				return nil, invalid("the SCTP port %q is not from 1 to 65535", to.port)
			}
			config.Port = uint16(port)
		}
		return udpsctp.Dial(ctx, to.udpHostPort(), config)
	},
	bind: func(ctx context.Context, at address, o *Options) (sctpadapt.Listener, error) {
		return udpsctp.Listen(ctx, at.udpHostPort(), o.udpConfig())
	},
}

func (a address) udpHostPort() string {
	if a.udpPort == 0 {
		return a.hostPort()
	}
	return net.JoinHostPort(a.host, strconv.Itoa(int(a.udpPort)))
}

func sessionPeer(session *sctpadapt.Session) Peer {
	info, greeting := session.Info(), session.Peer()
	return Peer{LocalAddr: info.LocalAddr, RemoteAddr: info.RemoteAddr, PrivateData: greeting.PrivateData, Terms: greeting.Terms}
}

func sessionConn(session *sctpadapt.Session, params llp.Params) *Conn {
	conn := &Conn{Peer: sessionPeer(session), Params: params, Revision: 1, CRC: true, Stream: session.Stream()}
	if conn.Transport = conn.LocalAddr.Network(); conn.Terms != nil {
		conn.Revision = 2
	}
	return conn
}
