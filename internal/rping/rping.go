// Package rping speaks the protocol of rdma-core's rping, in both roles.
//
// One ping takes four Sends of 16 bytes, a Read and a Write:
//
//	client                         server
//	Send: where the text is   ->
//	                          <-   Read the text, then Send: go ahead
//	Send: where to put it     ->
//	                          <-   Write the text up to its NUL, then Send: go ahead
package rping

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/iwarp/iwarp/internal/endpoint"
	"github.com/iwarp/iwarp/verbs"
)

const (
	// DefaultSize is rping's own default size of the text, with its NUL.
	DefaultSize = 64
	// MaxSize is one byte more than rping allows, so that a round 64 KiB works too.
	MaxSize = 64 << 10

	messageSize = 16
	// receives leaves room for a peer that sends ahead of its turn.
	receives = 8
)

// message is the client's advertisement of a buffer. The server's go-ahead has the same size,
// and no meaning.
type message struct {
	buffer verbs.RemoteBuffer
	size   uint32
}

func (m message) encode() []byte {
	b := binary.BigEndian.AppendUint64(make([]byte, 0, messageSize), m.buffer.Offset)
	b = binary.BigEndian.AppendUint32(b, uint32(m.buffer.STag))
	return binary.BigEndian.AppendUint32(b, m.size)
}

func parseMessage(b []byte) (message, error) {
	if len(b) != messageSize {
		return message{}, fmt.Errorf("peer sent a %d-byte Send, but rping's messages have %d bytes; it must be another program",
			len(b), messageSize)
	}
	return message{
		buffer: verbs.RemoteBuffer{Offset: binary.BigEndian.Uint64(b), STag: verbs.STag(binary.BigEndian.Uint32(b[8:]))},
		size:   binary.BigEndian.Uint32(b[12:]),
	}, nil
}

// link is one end of a connection, with its receives always posted.
type link struct {
	*endpoint.Endpoint
	inbox *verbs.MR
}

func newLink(device *verbs.Device) (*link, error) {
	e, err := endpoint.New(device, receives)
	if err != nil {
		return nil, err
	}
	l := &link{Endpoint: e}
	l.inbox, err = e.Register(receives*messageSize, verbs.AccessLocalWrite)
	for slot := uint64(0); err == nil && slot < receives; slot++ {
		err = e.PostRecv(slot, l.room(slot))
	}
	if err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return l, nil
}

func (l *link) room(slot uint64) verbs.SGE {
	return l.inbox.Slice(int(slot)*messageSize, int(slot+1)*messageSize)
}

func (l *link) send(ctx context.Context, m message) error { return l.Send(ctx, m.encode()) }

func (l *link) receive(ctx context.Context) (message, error) {
	wc, err := l.Receive(ctx)
	if err != nil {
		return message{}, err
	}
	room := l.room(wc.ID)
	m, err := parseMessage(room.Buf[:wc.Len])
	if err != nil {
		return m, err
	}
	return m, l.PostRecv(wc.ID, room)
}
