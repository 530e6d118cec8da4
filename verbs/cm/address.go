package cm

import (
	"context"
	"net"
	"strconv"
	"strings"

	"github.com/iwarp/iwarp/sctpadapt/kernelsctp"
	"github.com/iwarp/iwarp/sctpadapt/udpsctp"
	"github.com/iwarp/iwarp/verbs"
)

// The transports, by the schemes of their addresses.
const (
	TCP     = "tcp"
	SCTP    = kernelsctp.Scheme
	SCTPUDP = udpsctp.Scheme
)

// transport is a lower-layer protocol with its start-up exchange.
type transport interface {
	dial(ctx context.Context, to address, qp *verbs.QP, options *Options) (*Conn, error)
	// listen opens what l takes its requests from, and starts the workers that offer them.
	listen(ctx context.Context, at address, l *Listener) (port, error)
}

// port is a transport's listening socket.
type port interface {
	Addr() net.Addr
	Close() error
}

var transports = map[string]transport{TCP: overTCP{}, SCTP: overKernelSCTP, SCTPUDP: overUDP}

type address struct {
	scheme, host, port string
	// udpPort is that of the encapsulation (RFC 6951), if the address names one.
	udpPort uint16
}

// parseAddress reads "[SCHEME://]HOST:PORT", which SCTP may follow with "?udp=PORT". An empty
// host is loopback, so that a listener is never open to the network by accident.
func parseAddress(text string) (a address, err error) {
	rest := strings.TrimSpace(text)
	a.scheme = TCP
	if scheme, after, found := strings.Cut(rest, "://"); found {
		a.scheme, rest = strings.ToLower(scheme), after
	}
	if transports[a.scheme] == nil {
		return a, invalid("address %q has an unknown transport; write HOST:PORT, or put tcp://, sctp:// or sctp+udp:// before that", text)
	}
	rest, query, hasQuery := strings.Cut(rest, "?")
	if hasQuery {
		value, known := strings.CutPrefix(query, "udp=")
		udpPort, err := strconv.ParseUint(value, 10, 16)
		if !known || err != nil || udpPort == 0 || a.scheme == TCP {
			return a, invalid("address %q has an unknown option; only SCTP has one, ?udp=PORT", text)
		}
		a.udpPort = uint16(udpPort)
	}
	a.host, a.port, err = net.SplitHostPort(strings.TrimSuffix(rest, "/"))
	if err != nil || a.port == "" {
		return a, invalid("address %q is not HOST:PORT; an IPv6 host goes in brackets, as in [::1]:7174", text)
	}
	if a.host == "" {
		a.host = "127.0.0.1"
	}
	return a, nil
}

func (a address) hostPort() string { return net.JoinHostPort(a.host, a.port) }

func (a address) String() string {
	if a.scheme == TCP {
		return a.hostPort()
	}
	return a.scheme + "://" + a.hostPort()
}
