//go:build cabi

package main

// #include "calls.h"
import "C"

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math"
	"net"
	"net/netip"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// A program without a connection manager tells a QP no more of its peer than a number and a GID.
// So each QP owns a port, which its number names, at the address that the GID is. The end with
// the higher address listens on its port, and takes only a connection from the other's port,
// which the system lets nobody else use.

const (
	// numberTag keeps us from dialling a port for a number that is not one of ours.
	numberTag = 0xa7 << 16
	// peerPatience is how long a request waits for the peer to reach RTR.
	peerPatience = 5 * time.Second
	// rtsPatience is how long the start-up waits for RTS, which brings the RNR retry count.
	rtsPatience = 2 * time.Millisecond
	// The pause between dials grows from one of these to the other.
	firstPause, lastPause = 100 * time.Microsecond, time.Second

	retryForever = 7
	retryUnknown = 0xff
	// minRetryWait leaves a receiver that has lost the processor time to post.
	minRetryWait = 500 * time.Millisecond
)

// greeting opens the private data. The sender's RNR retry count follows.
var greeting = []byte("ibv_modify_qp 1 ")

// The start-up may come before the program has said how many Reads it will issue.
var directDepths = &cm.Depths{IRD: maxReadDepth, ORD: maxReadDepth}

func numberOf(port netip.AddrPort) C.uint32_t { return numberTag | C.uint32_t(port.Port()) }

// directLink connects a QP to the one that ibv_modify_qp has named.
type directLink struct {
	owner   *queuePair
	qp      *verbs.QP
	peer    netip.AddrPort
	options cm.Options
	cancel  func()
	ready   chan struct{} // closed at RTS
	// retries and peerRetries are the two ends' RNR retry counts.
	retries, peerRetries atomic.Uint32
	rnrTimer             C.uint8_t
}

// link starts to connect a QP that moves to RTR. It never waits: the peer may be this thread's too.
func (qp *queuePair) link() (*directLink, error) {
	host := settings.Address
	if gid := netip.AddrFrom16(qp.attr.ah_attr.grh.dgid).Unmap(); qp.attr.ah_attr.is_global != 0 && !gid.IsUnspecified() {
		host = gid
	}
	if settings.Address.IsLoopback() && !host.IsLoopback() {
		return nil, refuse(syscall.ENETUNREACH, "the peer's GID is %v, but this end is on loopback; give it an address with --address", host)
	}
	ctx, cancel := context.WithCancel(context.Background())
	l := &directLink{
		owner: qp, qp: qp.current.Load(), peer: netip.AddrPortFrom(host, uint16(qp.attr.dest_qp_num)), cancel: cancel,
		options: qp.port.lend(unix.SO_REUSEPORT, socketOptions{}), ready: make(chan struct{}), rnrTimer: qp.attr.min_rnr_timer,
	}
	l.options.Depths, l.options.PortMapper = directDepths, 0
	// A receiver that is not ready reads nothing, and InfiniBand's sender would go on retrying.
	l.options.PeerTimeout = cmp.Or(l.options.PeerTimeout, time.Hour)
	l.retries.Store(retryUnknown)
	l.peerRetries.Store(retryUnknown)
	l.setReceiveWait()
	err := l.qp.EmulateInfiniBand(peerPatience)
	switch order := qp.port.at.Compare(l.peer); {
	case err != nil:
	case qp.attr.dest_qp_num != numberOf(l.peer): // its requests will fail, as for any absent peer
	case order == 0:
		err = l.loop(ctx)
	case order < 0:
		go l.dial(ctx)
	default:
		err = l.listen(ctx)
	}
	if err != nil {
		l.stop()
		return nil, err
	}
	return l, nil
}

func (l *directLink) stop() {
	if l != nil {
		l.cancel()
	}
}

func (l *directLink) readyToSend() {
	l.retries.Store(uint32(l.owner.attr.rnr_retry))
	l.setReceiveWait()
	close(l.ready)
}

// setReceiveWait does at the receiver what InfiniBand's sender does by retrying. A peer that had
// not reached RTS at the start-up is taken to be like us.
func (l *directLink) setReceiveWait() {
	retries := l.peerRetries.Load()
	if retries == retryUnknown {
		retries = l.retries.Load()
	}
	var wait time.Duration
	switch {
	case retries >= retryForever:
		wait = math.MaxInt64
	case retries > 0:
		wait = max(minRetryWait, time.Duration(retries)*rnrDelay(l.rnrTimer))
	}
	_ = l.qp.SetReceiveWait(max(wait, settings.ReceiveWait)) // it is not negative
}

// rnrDelay decodes min_rnr_timer, which doubles every second step. 0 stands for 32.
func rnrDelay(code C.uint8_t) time.Duration {
	step := (int(code)+31)%32 + 1
	return 5 * time.Microsecond * time.Duration(2+step%2) << (step / 2)
}

// awaitRTS also follows the move to RTR, which holds the control lock, to its end.
func (l *directLink) awaitRTS(ctx context.Context) {
	control.Lock()
	control.Unlock() //nolint:staticcheck // only the wait matters
	select {
	case <-l.ready:
	case <-ctx.Done():
	case <-time.After(rtsPatience):
	}
}

func (l *directLink) greet() []byte { return append(bytes.Clone(greeting), byte(l.retries.Load())) }

func (l *directLink) hear(privateData []byte) bool {
	rest, ok := bytes.CutPrefix(privateData, greeting)
	if ok = ok && len(rest) == 1; ok {
		control.Lock()
		defer control.Unlock()
		l.peerRetries.Store(uint32(rest[0]))
		l.setReceiveWait()
	}
	return ok
}

// dial tries until the peer has reached RTR.
func (l *directLink) dial(ctx context.Context) {
	l.awaitRTS(ctx)
	for pause := firstPause; ctx.Err() == nil && l.qp.Connectable() == nil; pause = min(pause+pause/4, lastPause) {
		options := l.options
		options.PrivateData = l.greet()
		if conn, err := cm.Dial(ctx, dialable(l.peer), l.qp, options); err == nil {
			if !l.hear(conn.PrivateData) {
				l.qp.Terminate(errors.New("what listens on the port of the peer's QP number is no QP"))
			}
			return
		}
		time.Sleep(pause)
	}
}

// loop connects a QP that is its own peer. A TCP socket that dials its own port hears itself,
// and has nobody to negotiate with.
func (l *directLink) loop(ctx context.Context) error {
	dialer := net.Dialer{
		LocalAddr: net.TCPAddrFromAddrPort(l.peer),
		Control:   func(_, _ string, socket syscall.RawConn) error { return socket.Control(l.options.Control) },
	}
	socket, err := dialer.DialContext(ctx, "tcp", l.peer.String())
	if err != nil {
		return err
	}
	params := llp.Params{Initiator: true, IRD: maxReadDepth, ORD: maxReadDepth}
	stream := mpa.NewStream(socket, mpa.Session{Params: params}, 0)
	if err = l.qp.Start(stream, params, verbs.StartOptions{}); err != nil {
		stream.Close(true)
	}
	return err
}

func (l *directLink) listen(ctx context.Context) error {
	listener, err := cm.Listen(ctx, dialable(l.options.Source), l.options)
	if err != nil {
		return err
	}
	cancel := l.cancel
	l.cancel = func() {
		cancel()
		_ = listener.Close() // never fails
	}
	go func() {
		defer listener.Close()
		l.awaitRTS(ctx)
		for l.qp.Connectable() == nil {
			request, err := listener.Next(ctx)
			if err != nil {
				return
			}
			if addrPortOf(request.RemoteAddr) == l.peer && l.hear(request.PrivateData) {
				_, _ = request.Accept(ctx, l.qp, cm.Answer{PrivateData: l.greet()}) // or else the peer dials again
			}
			_ = request.Close()
		}
	}()
	return nil
}
