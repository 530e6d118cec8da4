package udpsctp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/pion/sctp"

	"github.com/iwarp/iwarp/internal/pionconf"
	"github.com/iwarp/iwarp/sctpadapt"
)

// maxUnacknowledged bounds the chunks from the oldest that the peer lacks. With the fragments of
// one more message, that stays within RFC 5043 10.
const maxUnacknowledged = sctpadapt.MaxAhead / 2

// association is the library's, on a conn.
type association struct {
	conn
	mtu      int
	loopback bool
	library  *sctp.Association

	sending sync.Mutex
	streams map[uint16]*sctp.Stream

	// receiving is closed once handle is set. Until then, DATA waits.
	receiving chan struct{}
	handle    func(sctpadapt.Chunk)
	incoming  *sctp.Stream
	ticket    [ticketSize]byte
	fragments fragments
}

func (a *association) handshake(ctx context.Context) (err error) {
	client, server := pionconf.Options(&a.conn, a.mtu, a.loopback)
	if zero := sctp.WithEnableZeroChecksum(true); a.client {
		a.library, err = sctp.ClientContext(ctx, append(client, zero)...)
	} else {
		a.library, err = sctp.ServerWithOptions(append(server, zero)...)
	}
	if err == nil {
		a.incoming, err = a.library.OpenStream(0, 0)
	}
	if err != nil {
		a.end(err)
		if a.err == errAborted { //nolint:errorlint // one with a reason says more than this
			return syscall.ECONNREFUSED
		}
		return cmp.Or(ctx.Err(), a.err, err)
	}
	a.endpoint.mu.Lock()
	a.endpoint.endHandshake(&a.conn)
	a.endpoint.mu.Unlock()
	a.streams = map[uint16]*sctp.Stream{}
	// With its deadline past, a read returns what there is and never waits.
	return a.incoming.SetReadDeadline(time.Unix(1, 0))
}

func (a *association) Info() sctpadapt.Info {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.info
}

func (a *association) MaxChunk() int { return (a.mtu - headerSize - dataHeaderSize) &^ 3 }

func (a *association) Send(chunk sctpadapt.Chunk) error {
	a.sending.Lock()
	defer a.sending.Unlock()
	stream, err := a.stream(chunk)
	if err == nil {
		err = a.reserve((len(chunk.Payload) + a.MaxChunk() - 1) / a.MaxChunk())
	}
	if err != nil {
		return err
	}
	stream.SetReliabilityParams(!chunk.Ordered, sctp.ReliabilityTypeReliable, 0)
	_, err = stream.WriteSCTP(chunk.Payload, sctp.PayloadProtocolIdentifier(chunk.PPID))
	return err
}

func (a *association) stream(chunk sctpadapt.Chunk) (stream *sctp.Stream, err error) {
	if size, limit := len(chunk.Payload), int(a.library.MaxMessageSize()); size == 0 || size > limit {
		return nil, fmt.Errorf("a chunk has %d bytes, but must have from 1 to %d", size, limit)
	}
	if stream = a.streams[chunk.Stream]; stream != nil {
		return stream, nil
	}
	if count := a.Info().OutStreams; int(chunk.Stream) >= count {
		return nil, fmt.Errorf("there is no stream %d among the association's %d", chunk.Stream, count)
	}
	stream, err = a.library.OpenStream(chunk.Stream, 0)
	a.streams[chunk.Stream] = stream
	return stream, err
}

// reserve waits for room in the window. The library sends first come, first served, so it gets
// only a little more than it can send at once: the sessions' turns then decide the order.
func (a *association) reserve(chunks int) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	for !a.ended {
		acks := a.acks
		a.mu.Unlock()
		room := a.library.BufferedAmount() < min(2*int(a.library.CWND())+a.mtu, pionconf.SendWindow)
		a.mu.Lock()
		if room && a.sent-a.acknowledged < maxUnacknowledged {
			a.sent += uint64(chunks)
			return nil
		}
		for a.acks == acks && !a.ended {
			a.progress.Wait()
		}
	}
	return cmp.Or(a.err, net.ErrClosed)
}

func (a *association) Confirm(ctx context.Context) error {
	defer context.AfterFunc(ctx, a.announce)()
	a.mu.Lock()
	defer a.mu.Unlock()
	for sent := a.sent; a.acknowledged < sent; a.progress.Wait() {
		if a.ended || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), a.err, net.ErrClosed)
		}
	}
	return nil
}

func (a *association) announce() {
	a.mu.Lock()
	a.acks++
	a.mu.Unlock()
	a.progress.Broadcast()
}

// deliver passes on what the library has made of a piece.
func (a *association) deliver(p *piece) {
	if p.acks {
		a.announce()
	}
	if len(p.data) == 0 {
		return
	}
	select {
	case <-a.receiving:
	case <-a.closed:
		return
	}
	for range p.data {
		if _, _, err := a.incoming.ReadSCTP(a.ticket[:]); err != nil {
			return
		}
		chunk := p.redeem(be.Uint32(a.ticket[:]))
		if chunk == nil || int(chunk.stream()) >= a.info.InStreams {
			continue
		}
		if message, ok := a.fragments.add(chunk); ok {
			a.handle(message)
		}
	}
}

func (a *association) Receive(handle func(sctpadapt.Chunk)) error {
	a.handle = handle
	close(a.receiving)
	<-a.closed
	_ = a.library.Close() // waits for the last call of handle
	return a.err
}

func (a *association) Shutdown(ctx context.Context) {
	_ = a.library.Shutdown(ctx) // fails if the peer has begun it
	select {
	case <-a.closed:
	case <-ctx.Done():
		a.Abort("the shutdown took too long")
	}
}

func (a *association) Abort(reason string) { a.abort(errors.New(reason)) }
