package demo

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"

	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// script lists the scenes. Each goes on from where the one before it ended.
var script = []struct {
	title, lesson string
	play          func(*stage, context.Context) error
}{
	{"Connect", "iWARP starts as a plain TCP connection. The two ends swap one MPA frame each to agree on the " +
		"options, and their applications may add private data. From then on, every byte travels in a frame " +
		"called an FPDU.", (*stage).connect},
	{"Send", "A Send says nothing about where its data belongs: it is untagged. It lands in the next receive " +
		"that the peer has posted, and a completion tells the peer so. With no receive posted, the connection fails.", (*stage).send},
	{"RDMA Write", "A Write is tagged: it names a region of the peer's memory by its STag, and an offset in it. " +
		"The peer's RNIC checks the rights and bounds and places the data. Its application is not told.", (*stage).write},
	{"RDMA Read", "A Read is two messages. The request names a source in the peer's memory and a sink in ours. " +
		"The peer's RNIC answers by itself, with a message that is tagged for that sink.", (*stage).read},
	{"A long message", "DDP cuts a long message into segments, so that each FPDU fits a TCP segment, here one of " +
		"Ethernet's size. Each says where its own bytes belong, so no message needs reassembling.", (*stage).writeLong},
	{"Close", "iWARP has no goodbye of its own. Each end finishes its work, and closes its half of the TCP " +
		"connection.", (*stage).disconnect},
}

// The data of the scenes, and where it goes.
const (
	greeting = "hello, server"

	written   = "straight into your memory"
	writtenAt = 256

	fetched    = "your memory"
	fetchedAt  = writtenAt + len(written) - len(fetched)
	fetchedTo  = 64
	longSize   = 3000
	longAt     = 1000
	receiveLen = 64
)

func (s *stage) connect(ctx context.Context) error {
	client, server := &s.client, &s.server
	s.note(server, "registers %d bytes of memory that its peer may read and write; the RNIC gives this region a name, "+
		"the steering tag (STag) %v", regionSize, server.region.STag())
	s.note(client, "registers %d bytes for its own use, gets STag %v, and dials", regionSize, client.region.STag())
	conn, err := s.startUp(ctx)
	if err != nil {
		return err
	}
	request, err := s.watchFrame(ctx, client, mpa.Request)
	if err != nil {
		return err
	}
	s.note(server, "accepts, and puts its STag in the private data")
	reply, err := s.watchFrame(ctx, server, mpa.Reply)
	if err != nil {
		return err
	}
	// RFC 5044 7.1.1: either end can demand CRCs, and each asks for the markers that it receives.
	client.decoder.Format = mpa.Format{CRC: request.CRC || reply.CRC, Markers: reply.Markers}
	server.decoder.Format = mpa.Format{CRC: request.CRC || reply.CRC, Markers: request.Markers}
	s.remote = verbs.RemoteBuffer{STag: verbs.STag(binary.BigEndian.Uint32(conn.PrivateData))}
	s.note(client, "is connected, with %v", conn)
	return s.watchReady(ctx, conn.RTR)
}

func (s *stage) startUp(ctx context.Context) (*cm.Conn, error) {
	accepted := make(chan error, 1)
	go func() {
		request, err := cm.Server(ctx, s.server.socket, s.options)
		if err == nil {
			stag := binary.BigEndian.AppendUint32(nil, uint32(s.server.region.STag()))
			_, err = request.Accept(ctx, s.server.QP, cm.Answer{PrivateData: stag})
		}
		accepted <- err
	}()
	conn, err := cm.Client(ctx, s.client.socket, s.client.QP, s.options)
	return conn, errors.Join(err, <-accepted)
}

func (s *stage) watchReady(ctx context.Context, ready llp.RTR) error {
	if ready == 0 {
		s.note(&s.server, "may send nothing until the client's first message has arrived")
		return nil
	}
	s.note(&s.server, "may not send first, so the client's RNIC frees it with an empty %v that no application sees", ready)
	if err := s.watch(ctx, &s.client); err != nil || ready != llp.RTRRead {
		return err
	}
	return s.watch(ctx, &s.server)
}

func (s *stage) send(ctx context.Context) error {
	client, server := &s.client, &s.server
	s.note(server, "posts a receive of %d bytes", receiveLen)
	if err := server.PostRecv(0, server.region.Slice(0, receiveLen)); err != nil {
		return err
	}
	s.note(client, "posts a Send of %q", greeting)
	if err := client.Send(ctx, []byte(greeting)); err != nil {
		return err
	}
	if err := s.watch(ctx, client); err != nil {
		return err
	}
	wc, err := server.Receive(ctx)
	if err != nil {
		return err
	}
	received := server.region.Bytes()[:wc.Len]
	s.note(server, "gets a completion: its receive holds %d bytes, %q", wc.Len, received)
	return same(received, []byte(greeting))
}

func (s *stage) write(ctx context.Context) error {
	s.note(&s.client, "posts a Write of %q to STag %v, offset %d", written, s.remote.STag, writtenAt)
	if err := s.writeAt(ctx, writtenAt, []byte(written)); err != nil {
		return err
	}
	s.note(&s.server, "gets no completion, but finds %q at offset %d", s.server.region.Bytes()[writtenAt:][:len(written)], writtenAt)
	return nil
}

// writeAt returns once data is in the server's region.
func (s *stage) writeAt(ctx context.Context, offset int, data []byte) error {
	source := s.client.region.Slice(0, copy(s.client.region.Bytes(), data))
	if err := s.client.Do(ctx, verbs.SendWR{Op: verbs.OpWrite, SGL: []verbs.SGE{source}, Remote: s.remote.At(offset)}); err != nil {
		return err
	}
	if err := s.watch(ctx, &s.client); err != nil {
		return err
	}
	return s.server.awaitWrite(ctx, offset, data)
}

func (s *stage) read(ctx context.Context) error {
	client, server := &s.client, &s.server
	sink := client.region.Slice(fetchedTo, fetchedTo+len(fetched))
	s.note(client, "posts a Read of %d bytes from STag %v, offset %d", len(fetched), s.remote.STag, fetchedAt)
	if err := client.Do(ctx, verbs.SendWR{Op: verbs.OpRead, SGL: []verbs.SGE{sink}, Remote: s.remote.At(fetchedAt)}); err != nil {
		return err
	}
	for _, from := range []*actor{client, server} {
		if err := s.watch(ctx, from); err != nil {
			return err
		}
	}
	s.note(client, "gets a completion: it has read %q", sink.Buf)
	return same(sink.Buf, []byte(fetched))
}

func (s *stage) writeLong(ctx context.Context) error {
	const digits = "0123456789"
	s.note(&s.client, "posts one Write of %d bytes to offset %d", longSize, longAt)
	if err := s.writeAt(ctx, longAt, bytes.Repeat([]byte(digits), longSize/len(digits))); err != nil {
		return err
	}
	s.note(&s.server, "finds all %d bytes in place", longSize)
	return nil
}

func (s *stage) disconnect(ctx context.Context) error {
	s.note(&s.client, "disconnects")
	for _, a := range []*actor{&s.client, &s.server} {
		if err := a.QP.Disconnect(ctx); err != nil {
			return err
		}
		if err := s.watchEnd(ctx, a); err != nil {
			return err
		}
	}
	s.note(&s.server, "sees the end of the stream, and closes its half too")
	return nil
}
