// Package lossy is a UDP relay on loopback that loses, duplicates and reorders datagrams.
package lossy

import (
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A reordered datagram waits for up to maxOvertakers later ones, but for maxHold at most.
	maxOvertakers = 4
	maxHold       = 2 * time.Millisecond

	probeInterval = 20 * time.Millisecond
	socketBuffer  = 4 << 20
)

// Faults say what happens to datagrams, in both directions.
type Faults struct {
	// Seed fixes the fate of the nth datagram of each direction.
	Seed uint64
	// Loss, Duplication and Reordering are probabilities.
	Loss, Duplication, Reordering float64
	// Drop, if set, sees each datagram first, and loses it by returning true. It may be called
	// from several goroutines, and must not keep the datagram.
	Drop func(datagram []byte, toServer bool) bool
}

// Link relays between any number of clients and one server.
type Link struct {
	// Lost, Duplicated and Reordered count the faults so far.
	Lost, Duplicated, Reordered atomic.Int64

	faults  Faults
	server  *net.UDPAddr
	front   *net.UDPConn
	workers sync.WaitGroup
}

// New starts a link to the UDP server at HOST:PORT.
func New(server string, faults Faults) (*Link, error) {
	to, err := net.ResolveUDPAddr("udp", server)
	if err != nil {
		return nil, err
	}
	front, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	l := &Link{faults: faults, server: to, front: front}
	l.workers.Go(l.serve)
	return l, nil
}

// Addr is the HOST:PORT for clients.
func (l *Link) Addr() string { return l.front.LocalAddr().String() }

// Close stops the link.
func (l *Link) Close() {
	_ = l.front.Close() // fails only if repeated
	l.workers.Wait()
}

// CloseWithServer returns at once, and stops the link when the server has closed its port.
func (l *Link) CloseWithServer() {
	go func() {
		defer l.Close()
		probe, err := net.DialUDP("udp", nil, l.server)
		if err != nil {
			return
		}
		defer probe.Close()
		for ticks := time.Tick(probeInterval); err == nil; <-ticks {
			_, err = probe.Write(nil) // fails once an earlier one has been refused
		}
	}()
}

// serve gives each client a socket of its own towards the server.
func (l *Link) serve() {
	paths := map[netip.AddrPort]*path{}
	read(l.front, func(datagram []byte, client netip.AddrPort) {
		if paths[client] == nil {
			back, err := net.DialUDP("udp", nil, l.server)
			if err != nil {
				return
			}
			number := 2 * uint64(len(paths))
			paths[client] = l.newPath(number, back, netip.AddrPort{})
			home := l.newPath(number+1, l.front, client)
			l.workers.Go(func() { read(back, func(datagram []byte, _ netip.AddrPort) { home.carry(datagram) }) })
		}
		paths[client].carry(datagram)
	})
	for _, p := range paths {
		_ = p.socket.Close()
	}
}

func read(socket *net.UDPConn, handle func([]byte, netip.AddrPort)) {
	_ = socket.SetReadBuffer(socketBuffer) // less only loses more
	b := make([]byte, 1<<16)
	for {
		n, from, err := socket.ReadFromUDPAddrPort(b)
		if err == nil {
			handle(b[:n], from)
		} else if errors.Is(err, net.ErrClosed) {
			return
		}
	}
}

// path is one direction of one client's traffic.
type path struct {
	link   *Link
	socket *net.UDPConn
	client netip.AddrPort // invalid towards the server
	random *rand.Rand

	mu         sync.Mutex
	held       []byte
	overtakers int
}

func (l *Link) newPath(number uint64, socket *net.UDPConn, client netip.AddrPort) *path {
	return &path{link: l, socket: socket, client: client, random: rand.New(rand.NewPCG(l.faults.Seed, number))}
}

func (p *path) carry(datagram []byte) {
	l, f := p.link, &p.link.faults
	fate, overtakers := p.random.Float64(), 1+p.random.IntN(maxOvertakers)
	if f.Drop != nil && f.Drop(datagram, !p.client.IsValid()) || fate < f.Loss {
		l.Lost.Add(1)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case fate < f.Loss+f.Duplication:
		l.Duplicated.Add(1)
		p.send(datagram)
	case fate < f.Loss+f.Duplication+f.Reordering:
		l.Reordered.Add(1)
		p.release()
		p.held, p.overtakers = slices.Clone(datagram), overtakers
		time.AfterFunc(maxHold, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.release()
		})
		return
	}
	p.send(datagram)
	if p.overtakers--; p.overtakers == 0 {
		p.release()
	}
}

func (p *path) release() {
	if p.held != nil {
		p.send(p.held)
		p.held = nil
	}
}

// send treats a failure as one more loss.
func (p *path) send(datagram []byte) {
	if p.client.IsValid() {
		_, _ = p.socket.WriteToUDPAddrPort(datagram, p.client)
	} else {
		_, _ = p.socket.Write(datagram)
	}
}
