package portmap

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"time"
)

// A request is sent up to attempts times, resendInterval apart.
const (
	attempts       = 6
	resendInterval = 500 * time.Millisecond
)

// After either error, an initiator dials the port that it asked about.
var (
	// ErrNotMapped reports a Reject.
	ErrNotMapped = errors.New("the port mapper knows no listener on that port")
	// ErrNoAnswer reports three seconds of silence, or that nothing listens on the mapper's port.
	ErrNoAnswer = errors.New("no port mapper answers")
)

// Lookup asks the mapper on a UDP port of the listener's host for the listener's real TCP port.
// An Accept also names a host, which is ignored: no answer can lead to another machine.
func Lookup(ctx context.Context, listener netip.AddrPort, mapperPort uint16) (uint16, error) {
	host := listener.Addr().Unmap()
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(host, mapperPort)))
	if err != nil {
		return 0, fmt.Errorf("%w: %w", ErrNoAnswer, err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	// The TCP port to dial from is not chosen yet, and the answer does not depend on it.
	local := conn.LocalAddr().(*net.UDPAddr).AddrPort()
	local = netip.AddrPortFrom(local.Addr().Unmap(), local.Port())
	request := Message{Handle: rand.Uint64(), Accepting: netip.AddrPortFrom(host, listener.Port()), Connecting: local, Mapped: local}
	var answer Message
	for range attempts {
		if answer, err = exchange(conn, &request); !errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
	}
	switch {
	case ctx.Err() != nil:
		return 0, ctx.Err()
	case err != nil:
		return 0, fmt.Errorf("%w on UDP port %d", ErrNoAnswer, mapperPort)
	case answer.Type == Reject:
		return 0, ErrNotMapped
	}
	answer.Type = Ack
	_, _ = conn.Write(answer.Append(nil)) // without it, iwpmd only repeats its Accept for a while
	return answer.Accepting.Port(), nil
}

func exchange(conn *net.UDPConn, request *Message) (Message, error) {
	_ = conn.SetReadDeadline(time.Now().Add(resendInterval)) // the write reports a closed socket
	if _, err := conn.Write(request.Append(nil)); err != nil {
		return Message{}, err
	}
	b := make([]byte, maxDatagram)
	for {
		n, err := conn.Read(b)
		if err != nil {
			return Message{}, err
		}
		m, err := Parse(b[:n])
		if err == nil && m.Handle == request.Handle && (m.Type == Reject || m.Type == Accept && m.Accepting.Port() != 0) {
			return m, nil
		}
	}
}
