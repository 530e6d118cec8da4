package udpsctp

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/iwarp/iwarp/internal/buffer"
	"github.com/iwarp/iwarp/internal/pionconf"
	"github.com/iwarp/iwarp/internal/socket"
	"github.com/iwarp/iwarp/sctpadapt"
)

const (
	// maxHalfOpen bounds the handshakes in progress, for which the library keeps state. A further
	// one displaces the oldest.
	maxHalfOpen = 256
	// maxUnaccepted bounds the associations that wait for Accept.
	maxUnaccepted = 128
)

var (
	errDisplaced      = errors.New("too many handshakes are in progress")
	errListenerClosed = errors.New("the listener was closed")
)

// route is what a packet must show to reach an association, so looking it up is the check of its
// verification tag. The UDP port is no part of it (RFC 6951 5.4).
type route struct {
	host netip.Addr
	header
	reflected bool
}

// path is the way to a peer.
type path struct {
	peer netip.AddrPort
	// On a wildcard address, local is the one that the peer has dialled, and source the ancillary
	// data that makes a packet leave from it.
	local  netip.Addr
	source []byte
}

// endpoint is a UDP socket with its associations: a dialled one, or those of a listener. The
// socket closes when the listener and all of them have ended.
type endpoint struct {
	socket *net.UDPConn
	config Config
	// dialled means that the socket is connected.
	dialled  bool
	accepted chan *association
	closed   chan struct{} // the listener, or nil

	// mu comes after a conn's.
	mu        sync.Mutex
	listening bool
	routes    map[route]*conn
	conns     map[*conn][]route
	halfOpen  []*conn
}

func newEndpoint(udp *net.UDPConn, config Config) *endpoint {
	// The system may grant less, which congestion control then finds out.
	_ = udp.SetReadBuffer(pionconf.SocketBuffer)
	_ = udp.SetWriteBuffer(pionconf.SocketBuffer)
	return &endpoint{socket: udp, config: config, routes: map[route]*conn{}, conns: map[*conn][]route{}}
}

func (e *endpoint) newAssociation(path path, localPort, remotePort uint16) *association {
	peer, local := path.peer, e.Addr()
	if path.local.IsValid() {
		port := e.socket.LocalAddr().(*net.UDPAddr).AddrPort().Port()
		local = sctpadapt.Addr{Scheme: Scheme, HostPort: netip.AddrPortFrom(path.local, port).String()}
	}
	a := &association{
		conn: conn{endpoint: e, path: path, inbox: make(chan *buffer.Slab, maxInboxPackets), closed: make(chan struct{})},
		mtu:  e.config.mtu(peer.Addr()), loopback: peer.Addr().IsLoopback(), receiving: make(chan struct{}),
	}
	a.digest = a.deliver
	a.progress.L = &a.mu
	a.translator = translator{
		client: e.dialled, indication: *e.config.Indication, localPort: localPort, remotePort: remotePort,
		info: sctpadapt.Info{LocalAddr: local, RemoteAddr: sctpadapt.Addr{Scheme: Scheme, HostPort: peer.String()}, OutStreams: e.config.Streams},
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.watch = time.AfterFunc(e.config.PeerTimeout/looks, a.look)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.conns[&a.conn] = nil
	e.halfOpen = append(e.halfOpen, &a.conn)
	return a
}

func (e *endpoint) addRoute(c *conn, r route) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.routes[r] == nil {
		e.routes[r], e.conns[c] = c, append(e.conns[c], r)
	}
}

func (e *endpoint) remove(c *conn) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, r := range e.conns[c] {
		delete(e.routes, r)
	}
	delete(e.conns, c)
	e.endHandshake(c)
	e.closeIfUnused()
}

func (e *endpoint) endHandshake(c *conn) {
	e.halfOpen = slices.DeleteFunc(e.halfOpen, func(other *conn) bool { return other == c })
}

func (e *endpoint) closeIfUnused() {
	if !e.listening && len(e.conns) == 0 {
		_ = e.socket.Close() // fails only if repeated
	}
}

func (e *endpoint) handshakes() []*conn {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.halfOpen)
}

// send treats a packet that the system refuses as lost.
func (e *endpoint) send(packet []byte, to path) {
	socket.Sending()
	if !e.dialled {
		_, _, _ = e.socket.WriteMsgUDPAddrPort(packet, to.source, to.peer)
	} else if _, err := e.socket.Write(packet); err != nil {
		e.unreachable(err)
	}
}

// unreachable ends a dial whose INIT has met a closed port. No other ICMP message counts (RFC 6951
// 5.5): the socket reports it ahead of the peer's last packets.
func (e *endpoint) unreachable(err error) {
	if !e.dialled {
		return
	}
	dials := e.handshakes()
	if refused(e.socket, err, func(quoted []byte) bool { return len(dials) > 0 && dials[0].quotedBy(quoted) }) && len(dials) > 0 {
		dials[0].end(syscall.ECONNREFUSED)
	}
}

func (e *endpoint) read() {
	b, control := make([]byte, 1<<16), make([]byte, controlSize)
	for {
		n, controlLen, _, from, err := e.socket.ReadMsgUDPAddrPort(b, control)
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			e.unreachable(err)
		case intact(b[:n]):
			socket.Received()
			e.dispatch(b[:n], unmapped(from), control[:controlLen])
		}
	}
}

func unmapped(a netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(a.Addr().Unmap(), a.Port()) }

func pathBack(from netip.AddrPort, control []byte) path {
	local, source := destinationOf(control)
	return path{from, local, source}
}

func (e *endpoint) dispatch(packet []byte, from netip.AddrPort, control []byte) {
	h, reflected, packet := addressee(packet)
	if packet == nil || h.source == 0 || h.destination == 0 {
		return
	}
	r := route{from.Addr(), h, reflected}
	e.mu.Lock()
	c, listening := e.routes[r], e.listening
	e.mu.Unlock()
	switch {
	case c != nil:
		c.offer(packet, from, !reflected)
	case listening && packet[headerSize] == typeInit:
		if waiting := e.handshakes(); len(waiting) >= maxHalfOpen {
			waiting[0].end(errDisplaced)
		}
		a := e.newAssociation(pathBack(from, control), h.destination, h.source)
		a.mu.Lock()
		a.addRoute(h.tag, true)
		a.mu.Unlock()
		a.offer(packet, from, false)
		go e.answer(a)
	case !e.dialled:
		if answer := answerStray(h, packet); answer != nil {
			e.send(answer, pathBack(from, control))
		}
	}
}

// answer completes a handshake, and leaves the association for Accept.
func (e *endpoint) answer(a *association) {
	select {
	case <-e.closed: // too early for Close to see this one
		a.end(net.ErrClosed)
	default:
	}
	if a.handshake(context.Background()) != nil {
		return
	}
	e.mu.Lock()
	room := e.listening && len(e.accepted) < cap(e.accepted)
	if room {
		e.accepted <- a
	}
	e.mu.Unlock()
	if !room {
		a.Abort("the listener takes no further associations now")
	}
}

// Accept waits for an association.
func (e *endpoint) Accept() (sctpadapt.Association, error) {
	select {
	case a := <-e.accepted:
		return a, nil
	case <-e.closed:
		return nil, net.ErrClosed
	}
}

// Addr is the socket's address.
func (e *endpoint) Addr() net.Addr {
	return sctpadapt.Addr{Scheme: Scheme, HostPort: e.socket.LocalAddr().String()}
}

// Close stops listening. The port stays taken until the accepted associations have ended.
func (e *endpoint) Close() error {
	e.mu.Lock()
	if e.listening {
		e.listening = false
		close(e.closed)
	}
	e.closeIfUnused()
	e.mu.Unlock()
	for _, c := range e.handshakes() {
		c.abort(errListenerClosed) // the peer may take it for established
	}
	for {
		select {
		case a := <-e.accepted:
			a.abort(errListenerClosed)
		default:
			return nil
		}
	}
}
