package kernelsctp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"syscall"

	"github.com/ishidawataru/sctp"
	"golang.org/x/sys/unix"

	"github.com/iwarp/iwarp/sctpadapt"
)

// socket is a descriptor under Go's poller. The library's own block a thread and cannot be
// interrupted safely, so it only sets them up.
type socket struct {
	file *os.File
	raw  syscall.RawConn
}

func adopt(fd int) (*socket, error) {
	file := os.NewFile(uintptr(fd), Scheme)
	raw, err := file.SyscallConn()
	return &socket{file, raw}, err
}

// control runs a call that does not block.
func (s *socket) control(call func(fd int) error) (err error) {
	closed := s.raw.Control(func(fd uintptr) { err = call(int(fd)) })
	return cmp.Or(closed, err)
}

// retry repeats a call each time that wait, which is raw.Read or raw.Write, finds it worth it.
func retry(wait func(func(uintptr) bool) error, call func(fd int) error) (err error) {
	closed := wait(func(fd uintptr) bool {
		err = call(int(fd))
		return !errors.Is(err, unix.EAGAIN)
	})
	return cmp.Or(closed, err)
}

// open makes a socket that is bound to one address (RFC 5043 7.2).
func open(local *net.UDPAddr, config Config) (*socket, error) {
	config, err := config.resolved()
	if err != nil {
		return nil, err
	}
	family := unix.AF_INET6
	if local.IP.To4() != nil {
		family = unix.AF_INET
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, unix.IPPROTO_SCTP)
	switch {
	case errors.Is(err, unix.EPROTONOSUPPORT), errors.Is(err, unix.ESOCKTNOSUPPORT):
		return nil, ErrUnsupported
	case err != nil:
		return nil, os.NewSyscallError("socket", err)
	}
	if config.Control != nil {
		config.Control(uintptr(fd))
	}
	err = os.NewSyscallError("setsockopt", configure(fd, config))
	if err == nil {
		err = os.NewSyscallError("bind", sctp.SCTPBind(fd, sctpAddr(local), sctp.SCTP_BINDX_ADD_ADDR))
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return adopt(fd)
}

func sctpAddr(a *net.UDPAddr) *sctp.SCTPAddr {
	return &sctp.SCTPAddr{IPAddrs: []net.IPAddr{{IP: a.IP, Zone: a.Zone}}, Port: a.Port}
}

func addrOf(sa unix.Sockaddr) net.Addr {
	var a net.UDPAddr
	switch sa := sa.(type) {
	case *unix.SockaddrInet4:
		a.IP, a.Port = sa.Addr[:], sa.Port
	case *unix.SockaddrInet6:
		a.IP, a.Port = sa.Addr[:], sa.Port
	}
	return sctpadapt.Addr{Scheme: Scheme, HostPort: a.String()}
}

// Dial makes an association with HOST:PORT.
func Dial(ctx context.Context, hostPort string, config Config) (sctpadapt.Association, error) {
	// A UDP socket resolves the name and finds our address on the way there. It sends nothing.
	probe, err := new(net.Dialer).DialContext(ctx, "udp", hostPort)
	if err != nil {
		return nil, err
	}
	local, peer := *probe.LocalAddr().(*net.UDPAddr), probe.RemoteAddr().(*net.UDPAddr)
	_ = probe.Close()
	if local.Port = int(config.Source.Port()); config.Source.IsValid() && !config.Source.Addr().IsUnspecified() {
		local = *net.UDPAddrFromAddrPort(config.Source)
	}
	s, err := open(&local, config)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = s.file.Close() })
	err = s.connect(peer)
	if !stop() || err != nil {
		_ = s.file.Close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	return newAssociation(s)
}

func (s *socket) connect(peer *net.UDPAddr) error {
	err := s.control(func(fd int) error {
		_, err := sctp.SCTPConnect(fd, sctpAddr(peer))
		return err
	})
	if !errors.Is(err, unix.EINPROGRESS) {
		return err
	}
	return retry(s.raw.Write, func(fd int) error {
		ready := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}
		if _, err := unix.Poll(ready, 0); err != nil || ready[0].Revents == 0 {
			return unix.EAGAIN
		}
		errno, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ERROR)
		if errno != 0 {
			return unix.Errno(errno)
		}
		return err
	})
}

type listener struct {
	*socket
	addr   net.Addr
	closed atomic.Bool
}

// Listen takes associations at HOST:PORT.
func Listen(_ context.Context, hostPort string, config Config) (sctpadapt.Listener, error) {
	local, err := net.ResolveUDPAddr("udp", hostPort)
	if err != nil {
		return nil, err
	}
	s, err := open(local, config)
	if err != nil {
		return nil, fmt.Errorf("listen on %s://%s: %w", Scheme, hostPort, err)
	}
	l := &listener{socket: s}
	err = s.control(func(fd int) error {
		bound, err := unix.Getsockname(fd)
		l.addr = addrOf(bound)
		return cmp.Or(err, unix.Listen(fd, unix.SOMAXCONN))
	})
	if err != nil {
		_ = l.Close()
		return nil, os.NewSyscallError("listen", err)
	}
	return l, nil
}

func (l *listener) Accept() (sctpadapt.Association, error) {
	for {
		var accepted int
		err := retry(l.raw.Read, func(fd int) (err error) {
			accepted, _, err = unix.Accept4(fd, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
			return err
		})
		switch {
		case err != nil && l.closed.Load():
			return nil, net.ErrClosed
		case err != nil:
			return nil, os.NewSyscallError("accept", err)
		}
		s, err := adopt(accepted)
		if err != nil {
			return nil, err
		}
		// This fails for an association that has ended already.
		if a, err := newAssociation(s); err == nil {
			return a, nil
		}
	}
}

func (l *listener) Addr() net.Addr { return l.addr }

func (l *listener) Close() error {
	if l.closed.Swap(true) {
		return nil
	}
	return l.file.Close()
}
