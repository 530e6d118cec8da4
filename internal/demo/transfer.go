package demo

import (
	"bytes"
	"context"
	"encoding/binary"

	"github.com/iwarp/iwarp/verbs"
)

// The data of the steps, and where it goes.
const (
	greeting   = "hello, server"
	receiveLen = 64

	written   = "straight into your memory"
	writtenAt = 256

	fetched   = "your memory"
	fetchedAt = writtenAt + len(written) - len(fetched)
	fetchedTo = 64

	longSize, longAt = 3000, 1000
	markedSize       = 600
	wordSize         = 8
)

func digits(size int) []byte { return bytes.Repeat([]byte("0123456789"), size/10) }

// source puts data in the client's region.
func (s *stage) source(data []byte) []verbs.SGE {
	return []verbs.SGE{s.client.region.Slice(0, copy(s.client.region.Bytes(), data))}
}

func (s *stage) send(ctx context.Context) error {
	s.note(&s.server, "posts a receive of %d bytes", receiveLen)
	s.note(&s.client, "posts a Send of %q", greeting)
	_, err := s.deliver(ctx, verbs.SendWR{Op: verbs.OpSend}, greeting)
	return err
}

// deliver has the server post a receive, and the client fill it.
func (s *stage) deliver(ctx context.Context, request verbs.SendWR, message string) (wc verbs.WC, err error) {
	client, server := &s.client, &s.server
	if err := server.PostRecv(0, server.region.Slice(0, receiveLen)); err != nil {
		return wc, err
	}
	request.SGL = s.source([]byte(message))
	if err := client.Do(ctx, request); err != nil {
		return wc, err
	}
	s.show(client)
	if wc, err = server.Receive(ctx); err != nil {
		return wc, err
	}
	received := server.region.Bytes()[:wc.Len]
	s.note(server, "gets a completion: its receive holds %d bytes, %q", wc.Len, received)
	return wc, same(received, []byte(message))
}

func (s *stage) write(ctx context.Context) error {
	s.note(&s.client, "posts a Write of %q to STag %v, offset %d", written, s.remote.STag, writtenAt)
	if err := s.writeAt(ctx, writtenAt, []byte(written)); err != nil {
		return err
	}
	s.note(&s.server, "gets no completion, but finds %q at offset %d", s.server.region.Bytes()[writtenAt:][:len(written)], writtenAt)
	return nil
}

func (s *stage) postWrite(ctx context.Context, offset int, data []byte) error {
	return s.client.Do(ctx, verbs.SendWR{Op: verbs.OpWrite, SGL: s.source(data), Remote: s.remote.At(offset)})
}

// writeAt returns once data is in the server's region.
func (s *stage) writeAt(ctx context.Context, offset int, data []byte) error {
	if err := s.postWrite(ctx, offset, data); err != nil {
		return err
	}
	s.show(&s.client)
	return s.server.awaitWrite(ctx, offset, data)
}

func (s *stage) writeLong(ctx context.Context) error { return s.writeDigits(ctx, longAt, longSize) }

func (s *stage) writeMarked(ctx context.Context) error { return s.writeDigits(ctx, 0, markedSize) }

func (s *stage) writeDigits(ctx context.Context, offset, size int) error {
	s.note(&s.client, "posts one Write of %d bytes to offset %d", size, offset)
	if err := s.writeAt(ctx, offset, digits(size)); err != nil {
		return err
	}
	s.note(&s.server, "finds all %d bytes in place", size)
	return nil
}

func (s *stage) announce(ctx context.Context) error {
	const notice = "look at 256"
	s.note(&s.server, "posts another receive")
	s.note(&s.client, "posts a Send of %q", notice)
	_, err := s.deliver(ctx, verbs.SendWR{Op: verbs.OpSend}, notice)
	return err
}

func (s *stage) readOwn(ctx context.Context) error {
	copy(s.server.region.Bytes()[fetchedAt:], fetched)
	s.note(&s.server, "stores %q at offset %d of its region, and makes no further call", fetched, fetchedAt)
	return s.read(ctx)
}

func (s *stage) read(ctx context.Context) error {
	client := &s.client
	sink := client.region.Slice(fetchedTo, fetchedTo+len(fetched))
	s.note(client, "posts a Read of %d bytes from STag %v, offset %d", len(fetched), s.remote.STag, fetchedAt)
	if err := client.Do(ctx, verbs.SendWR{Op: verbs.OpRead, SGL: []verbs.SGE{sink}, Remote: s.remote.At(fetchedAt)}); err != nil {
		return err
	}
	s.show(client, &s.server)
	s.note(client, "gets a completion: it has read %q", sink.Buf)
	return same(sink.Buf, []byte(fetched))
}

func (s *stage) fetchAdd(ctx context.Context) error {
	const start, add = 40, 2
	binary.NativeEndian.PutUint64(s.server.region.Bytes(), start)
	s.note(&s.server, "has the number %d at offset 0 of a region that allows atomics", start)
	s.note(&s.client, "posts a FetchAdd of %d", add)
	return s.atomic(ctx, verbs.OpFetchAdd, &verbs.Atomic{Add: add})
}

func (s *stage) cmpSwap(ctx context.Context) error {
	const compare, swap = 42, 7
	s.note(&s.client, "posts a CmpSwap: if the word is %d, make it %d", compare, swap)
	return s.atomic(ctx, verbs.OpCmpSwap, &verbs.Atomic{Compare: compare, Swap: swap})
}

func (s *stage) atomic(ctx context.Context, op verbs.Opcode, operands *verbs.Atomic) error {
	client, server := &s.client, &s.server
	former := client.region.Slice(0, wordSize)
	if err := client.Do(ctx, verbs.SendWR{Op: op, SGL: []verbs.SGE{former}, Remote: s.remote, Atomic: operands}); err != nil {
		return err
	}
	s.show(client, server)
	s.note(client, "gets a completion: the word was %d", binary.NativeEndian.Uint64(former.Buf))
	s.note(server, "gets no completion, but now has %d there", binary.NativeEndian.Uint64(server.region.Bytes()))
	return nil
}
