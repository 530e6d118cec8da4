package udpsctp

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/iwarp/iwarp/internal/buffer"
)

const (
	// What may wait for the library; more is dropped.
	maxInboxPackets = 4096
	maxInboxBytes   = 4 << 20

	// The peer is looked at so many times in a PeerTimeout, and probed after quietLooks of silence.
	looks      = 10
	quietLooks = 3
	// abortCopies makes up for nobody acknowledging an ABORT.
	abortCopies = 3
)

// conn is the packet connection that the library runs one association on.
type conn struct {
	endpoint *endpoint
	inbox    chan *buffer.Slab
	waiting  atomic.Int64 // bytes in the inbox
	silence  atomic.Int32 // looks since the peer was heard
	closed   chan struct{}
	// digest runs on the library's reading goroutine, after that has handled a piece.
	digest func(*piece)

	// These belong to that goroutine.
	packet *buffer.Slab
	rest   []byte
	piece  piece

	mu sync.Mutex
	translator
	path  path
	watch *time.Timer
	ended bool
	err   error // nil after a graceful shutdown
	// progress tells of an acknowledgement, which acks counts, and of the end.
	progress sync.Cond
	acks     uint64
}

// offer takes a verified packet from the socket. With proven, only the peer can have sent it.
func (c *conn) offer(packet []byte, from netip.AddrPort, proven bool) {
	if proven {
		c.silence.Store(0)
		c.mu.Lock()
		c.path.peer = from // RFC 6951 5.4
		c.mu.Unlock()
	}
	if len(c.inbox) == cap(c.inbox) || c.waiting.Load() > maxInboxBytes {
		return
	}
	b := buffer.GetSlab(len(packet))
	b.Bytes = append(b.Bytes, packet...)
	c.waiting.Add(int64(len(packet)))
	c.inbox <- b
}

// Read gives the library the next piece of a packet.
func (c *conn) Read(b []byte) (int, error) {
	c.digest(&c.piece)
	for {
		if len(c.rest) == 0 && !c.nextPacket() {
			return 0, net.ErrClosed
		}
		c.piece.packet = b[:0:libraryMTU]
		c.mu.Lock()
		hadTag := c.peerTag != 0
		rest, err := c.inbound(&c.piece, headerOf(c.packet.Bytes).tag, c.rest)
		if c.rest = rest; !hadTag && c.peerTag != 0 {
			c.addRoute(c.peerTag, true)
		}
		c.mu.Unlock()
		switch {
		case err != nil:
			c.abort(err)
			return 0, err
		case c.piece.heartbeat != nil:
			c.sendControl(typeHeartbeatAck, c.piece.heartbeat)
		}
		if packet := c.piece.packet; len(packet) > headerSize {
			if kind := packet[headerSize]; kind == typeInit || kind == typeCookieEcho {
				seal(packet) // RFC 9653 5.2: these have a checksum in any case
			}
			return len(c.piece.packet), nil
		}
	}
}

func (c *conn) nextPacket() bool {
	if c.packet != nil {
		c.packet.Release()
		c.packet = nil
	}
	select {
	case c.packet = <-c.inbox:
		c.waiting.Add(-int64(len(c.packet.Bytes)))
		c.rest = c.packet.Bytes[headerSize:]
		return true
	case <-c.closed:
		return false
	}
}

// Write sends one of the library's packets.
func (c *conn) Write(b []byte) (int, error) {
	c.mu.Lock()
	hadTag := c.ownTag != 0
	packet, err := c.outbound(b)
	if !hadTag && c.ownTag != 0 {
		c.addRoute(c.ownTag, false)
	}
	path, ended := c.path, c.ended
	c.mu.Unlock()
	if ended {
		return 0, net.ErrClosed
	}
	if packet != nil {
		c.endpoint.send(seal(packet), path)
	}
	if err != nil {
		c.end(err)
	}
	return len(b), nil
}

// quotedBy reports whether an ICMP message is about this association's INIT.
func (c *conn) quotedBy(quoted []byte) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.sentInit(quoted)
}

// addRoute needs c.mu.
func (c *conn) addRoute(tag uint32, reflected bool) {
	if !c.ended {
		c.endpoint.addRoute(c, route{c.path.peer.Addr(), header{c.remotePort, c.localPort, tag}, reflected})
	}
}

func (c *conn) sendControl(kind uint8, value []byte) {
	c.mu.Lock()
	packet, path, possible := c.control(kind, value), c.path, c.peerTag != 0 && !c.ended
	c.mu.Unlock()
	if possible {
		c.endpoint.send(seal(packet), path)
	}
}

// look probes a quiet peer and gives up on a dead one, which the library never does. Counting
// looks, not time, forgives a pause of this process.
func (c *conn) look() {
	timeout := c.endpoint.config.PeerTimeout
	silence := c.silence.Add(1)
	c.mu.Lock()
	established := c.established
	if !c.ended {
		c.watch.Reset(timeout / looks)
	}
	c.mu.Unlock()
	switch {
	case c.client && !established: // the dial has a limit of its own
	case silence >= looks:
		c.abort(fmt.Errorf("the peer answered nothing for the PeerTimeout of %v: %w", timeout, os.ErrDeadlineExceeded))
	case silence >= quietLooks && established:
		c.sendControl(typeHeartbeat, appendItem(nil, paramHeartbeat, be.AppendUint32(nil, uint32(silence))))
	}
}

// abort ends the association, and tells the peer why unless it came from there.
func (c *conn) abort(cause error) {
	if !errors.Is(cause, errAborted) {
		for range abortCopies {
			c.sendControl(typeAbort, appendItem(nil, causeUserAbort, fmt.Appendf(nil, "%.200s", cause)))
		}
	}
	c.end(cause)
}

// end records the first cause, and makes the library stop.
func (c *conn) end(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended {
		return
	}
	if c.ended, c.err = true, cause; !c.shutDown {
		c.err = cmp.Or(cause, net.ErrClosed)
	}
	c.watch.Stop()
	c.endpoint.remove(c)
	close(c.closed)
	c.progress.Broadcast()
}

// Close is the library's, after a shutdown.
func (c *conn) Close() error {
	c.end(nil)
	return nil
}

// The library asks for no address, and sets deadlines only on its way to Close.

func (*conn) LocalAddr() net.Addr              { return nil }
func (*conn) RemoteAddr() net.Addr             { return nil }
func (*conn) SetDeadline(time.Time) error      { return nil }
func (*conn) SetReadDeadline(time.Time) error  { return nil }
func (*conn) SetWriteDeadline(time.Time) error { return nil }
