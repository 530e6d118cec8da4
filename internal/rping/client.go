package rping

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// ErrMismatch reports an echo that differs from the text.
var ErrMismatch = errors.New("the echo differs from the text")

// Client is a connection to an rping server.
type Client struct {
	// Conn says what was negotiated.
	Conn *cm.Conn

	link         *link
	source, sink *verbs.MR
	pings        int
}

// Dial connects to a server, for pings of size bytes. It sets the Read depths of options itself.
func Dial(ctx context.Context, device *verbs.Device, address string, options cm.Options, size int) (*Client, error) {
	if size < 1 || size > MaxSize {
		return nil, fmt.Errorf("%w: the size of a ping is %d, but must be from 1 to %d", verbs.ErrInvalid, size, MaxSize)
	}
	l, err := newLink(device)
	if err != nil {
		return nil, err
	}
	c := &Client{link: l}
	if err := c.connect(ctx, address, options, size); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return c, nil
}

func (c *Client) connect(ctx context.Context, address string, options cm.Options, size int) (err error) {
	if c.source, err = c.link.Register(size, verbs.AccessRemoteRead); err != nil {
		return err
	}
	if c.sink, err = c.link.Register(size, verbs.AccessLocalWrite|verbs.AccessRemoteWrite); err != nil {
		return err
	}
	options.Depths = &cm.Depths{IRD: 1, ORD: 1}
	c.Conn, err = cm.Dial(ctx, address, c.link.QP, options)
	return err
}

// Ping has the server fetch a new text and put it back, checks every byte, and returns the time
// that the exchange took. After an error, only Close is of use.
func (c *Client) Ping(ctx context.Context) (time.Duration, error) {
	text, echo := c.source.Bytes(), c.sink.Bytes()
	compose(text, c.pings)
	c.pings++
	for i := range echo {
		echo[i] = ^text[i] // a byte that is not written must not match
	}
	start := time.Now()
	for _, mr := range []*verbs.MR{c.source, c.sink} {
		if err := c.link.send(ctx, message{mr.Remote(), uint32(len(text))}); err != nil {
			return 0, err
		}
		if _, err := c.link.receive(ctx); err != nil {
			return 0, err
		}
	}
	return time.Since(start), compare(text, echo)
}

// Echo is the text that the last ping brought back, without its NUL.
func (c *Client) Echo() []byte { return bytes.TrimSuffix(c.sink.Bytes(), []byte{0}) }

// Disconnect closes the connection gracefully.
func (c *Client) Disconnect(ctx context.Context) error { return c.link.QP.Disconnect(ctx) }

// Close frees the client.
func (c *Client) Close() error { return c.link.Close() }

// compose writes the text that rping's own client would: a heading, then the characters from
// 'A' to 'z' over and over, starting one later with each ping.
func compose(text []byte, ping int) {
	const characters = 'z' - 'A' + 1
	rest := text[copy(text, fmt.Sprintf("rdma-ping-%d: ", ping)):]
	for i := range rest {
		rest[i] = byte('A' + (ping%characters+i)%characters)
	}
	text[len(text)-1] = 0
}

func compare(text, echo []byte) error {
	for i := range text {
		switch echo[i] {
		case text[i]:
		case ^text[i]:
			return fmt.Errorf("%w: the server did not write byte %d of %d", ErrMismatch, i, len(text))
		default:
			return fmt.Errorf("%w: byte %d of %d is %#02x, not %#02x", ErrMismatch, i, len(text), echo[i], text[i])
		}
	}
	return nil
}
