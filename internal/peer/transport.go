package peer

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/iwarp/iwarp/internal/record"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/portmap"
	"github.com/iwarp/iwarp/sctpadapt"
	"github.com/iwarp/iwarp/sctpadapt/kernelsctp"
	"github.com/iwarp/iwarp/sctpadapt/udpsctp"
)

// Wire is a [Link] with its start-up, which an MPA frame describes on either transport.
type Wire interface {
	Link
	Initiate(request mpa.Frame) (reply mpa.Frame, err error)
	Respond(answer func(request mpa.Frame) mpa.Frame) (request mpa.Frame, err error)
}

// Transport is a new TCP connection or SCTP association: one of the two is set.
type Transport struct {
	Conn        net.Conn
	Association sctpadapt.Association
}

// Recorded gives the transport to use in place of t. The recorder may be nil.
func (t Transport) Recorded(recorder *record.Recorder, role record.Role) Transport {
	if t.Conn != nil {
		return Transport{Conn: recorder.Conn(t.Conn, role)}
	}
	return Transport{Association: recorder.Association(t.Association, role)}
}

// Wire takes the transport over, as an [*MPA] or a [Session].
func (t Transport) Wire() Wire {
	if t.Conn != nil {
		return &MPA{Conn: t.Conn}
	}
	return Session{NewSCTP(t.Association)}
}

// Address is HOST:PORT for TCP, or that behind sctp:// or sctp+udp:// and before any ?udp=PORT.
type Address struct {
	// Indication replaces DDP's adaptation layer indication, unless it is nil.
	Indication *uint32

	scheme, host, port string
	udpPort            uint16
}

// ParseAddress reads an address that has its host and port.
func ParseAddress(text string) (Address, error) {
	if !strings.Contains(text, "://") {
		text = "tcp://" + text
	}
	u, err := url.Parse(strings.Replace(text, "%", "%25", 1)) // an IPv6 zone
	if err != nil || u.Hostname() == "" || u.Port() == "" {
		return Address{}, fmt.Errorf("address %q is not HOST:PORT", text)
	}
	a := Address{scheme: u.Scheme, host: u.Hostname(), port: u.Port()}
	if a.scheme != "tcp" && a.scheme != kernelsctp.Scheme && a.scheme != udpsctp.Scheme {
		return a, fmt.Errorf("address %q has an unknown transport; write HOST:PORT, or put sctp:// or sctp+udp:// before that", text)
	}
	if u.RawQuery != "" {
		port, err := strconv.ParseUint(strings.TrimPrefix(u.RawQuery, "udp="), 10, 16)
		if a.udpPort = uint16(port); err != nil || !a.SCTP() {
			return a, fmt.Errorf("address %q has an unknown option; only SCTP has one, ?udp=PORT", text)
		}
	}
	return a, nil
}

// SCTP reports whether the transport is SCTP, of either kind.
func (a Address) SCTP() bool { return a.scheme != "tcp" }

func (a Address) hostPort() string { return net.JoinHostPort(a.host, a.port) }

func (a Address) kernel() kernelsctp.Config {
	return kernelsctp.Config{UDPPort: a.udpPort, Indication: a.Indication}
}

func (a Address) udp() (hostPort string, config udpsctp.Config) {
	config.Indication = a.Indication
	if a.udpPort == 0 {
		return a.hostPort(), config
	}
	port, _ := strconv.ParseUint(a.port, 10, 16) // 0 is the UDP port's number
	config.Port = uint16(port)
	return net.JoinHostPort(a.host, strconv.Itoa(int(a.udpPort))), config
}

// Mapped gives the address with the TCP port that iwpmd names on a UDP port of the same host, or
// as it is if that does not answer.
func (a Address) Mapped(ctx context.Context, mapperPort uint16) Address {
	if at, err := net.ResolveTCPAddr("tcp", a.hostPort()); err == nil && !a.SCTP() {
		host := at.AddrPort().Addr().Unmap()
		if port, err := portmap.Lookup(ctx, netip.AddrPortFrom(host, uint16(at.Port)), mapperPort); err == nil {
			a.host, a.port = host.String(), strconv.Itoa(int(port))
		}
	}
	return a
}

// Dial connects to the address, and to nothing else.
func (a Address) Dial(ctx context.Context) (t Transport, err error) {
	switch a.scheme {
	case kernelsctp.Scheme:
		t.Association, err = kernelsctp.Dial(ctx, a.hostPort(), a.kernel())
	case udpsctp.Scheme:
		hostPort, config := a.udp()
		t.Association, err = udpsctp.Dial(ctx, hostPort, config)
	default:
		t.Conn, err = new(net.Dialer).DialContext(ctx, "tcp", a.hostPort())
	}
	return t, err
}

// Listener takes connections or associations.
type Listener struct {
	port interface {
		Addr() net.Addr
		Close() error
	}
	arrived chan Transport
	closing chan struct{}
	stopped chan struct{}
	err     error
}

// Listen listens at the address. ctx covers only the call itself.
func (a Address) Listen(ctx context.Context) (*Listener, error) {
	l := &Listener{arrived: make(chan Transport), closing: make(chan struct{}), stopped: make(chan struct{})}
	var stream net.Listener
	var sctp sctpadapt.Listener
	var err error
	switch a.scheme {
	case kernelsctp.Scheme:
		sctp, err = kernelsctp.Listen(ctx, a.hostPort(), a.kernel())
	case udpsctp.Scheme:
		hostPort, config := a.udp()
		sctp, err = udpsctp.Listen(ctx, hostPort, config)
	default:
		stream, err = new(net.ListenConfig).Listen(ctx, "tcp", a.hostPort())
	}
	switch {
	case err != nil:
		return nil, err
	case a.SCTP():
		l.port = sctp
		go l.run(func() (t Transport, err error) { t.Association, err = sctp.Accept(); return t, err })
	default:
		l.port = stream
		go l.run(func() (t Transport, err error) { t.Conn, err = stream.Accept(); return t, err })
	}
	return l, nil
}

func (l *Listener) run(accept func() (Transport, error)) {
	defer close(l.stopped)
	for {
		var t Transport
		if t, l.err = accept(); l.err != nil {
			return
		}
		select {
		case l.arrived <- t:
		case <-l.closing:
			_ = t.Wire().Close(true) // nobody has used it
		}
	}
}

// Addr is where it listens.
func (l *Listener) Addr() net.Addr { return l.port.Addr() }

// Accept waits for the next transport.
func (l *Listener) Accept(ctx context.Context) (Transport, error) {
	select {
	case t := <-l.arrived:
		return t, nil
	case <-l.stopped:
		return Transport{}, l.err
	case <-ctx.Done():
		return Transport{}, ctx.Err()
	}
}

// Close leaves what Accept has returned as it is. It is called once.
func (l *Listener) Close() error {
	close(l.closing)
	err := l.port.Close()
	<-l.stopped
	return err
}
