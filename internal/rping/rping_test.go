package rping

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// ending is what a server returned.
type ending struct {
	pings int
	err   error
}

type serveFunc func(context.Context, *verbs.Device, *cm.Request, func(*cm.Conn)) (int, error)

// connect gives a client of a server that serves it alone.
func connect(t *testing.T, serve serveFunc, options cm.Options, size int) (*Client, <-chan ending) {
	t.Helper()
	device := must(verbs.Open(verbs.DeviceOptions{}))
	listener := must(cm.Listen(t.Context(), "127.0.0.1:0", options))
	defer listener.Close()
	ended := make(chan ending, 1)
	go func() {
		defer close(ended)
		pings, err := serve(t.Context(), device, must(listener.Next(t.Context())), func(*cm.Conn) {})
		ended <- ending{pings, err}
	}()
	client := must(Dial(t.Context(), device, listener.Addr().String(), options, size))
	t.Cleanup(func() {
		check(client.Close())
		for range ended {
			continue
		}
		check(device.Close())
	})
	return client, ended
}

func TestMessageLayout(t *testing.T) {
	wire := []byte{0, 0, 0x55, 0xd1, 0x2a, 0x3b, 0x4c, 0x60, 0xde, 0xad, 0xbe, 0xef, 0, 0, 0x01, 0x40}
	want := message{verbs.RemoteBuffer{STag: 0xdeadbeef, Offset: 0x55d12a3b4c60}, 320}
	if got := must(parseMessage(wire)); got != want || !bytes.Equal(want.encode(), wire) {
		t.Errorf("parsed %+v, encoded % x", got, want.encode())
	}
}

func TestTextIsRpings(t *testing.T) {
	for ping, want := range map[int]string{
		0:  "rdma-ping-0: ABCDEFGHIJKLMNOPQRSTUVWXYZ[\\]^_`abcdefghijklmnopqr\x00",
		57: "rdma-ping-57: zABCDEFGHIJ\x00",
		58: "rdma-ping-58: ABCDEFGHIJK\x00",
		9:  "rdma\x00",
	} {
		got := make([]byte, len(want))
		if compose(got, ping); string(got) != want {
			t.Errorf("ping %d is %q, want %q", ping, got, want)
		}
	}
}

func TestPings(t *testing.T) {
	const count = 2*receives + 1
	for _, options := range []cm.Options{{}, {Revision: 1}, {Markers: true, NoCRC: true}} {
		for _, size := range []int{1, 26, DefaultSize, 65535, MaxSize} {
			t.Run(fmt.Sprintf("revision %d markers %v size %d", options.Revision, options.Markers, size), func(t *testing.T) {
				client, ended := connect(t, Serve, options, size)
				for range count {
					must(client.Ping(t.Context()))
				}
				if echo := client.Echo(); len(echo) != size-1 || size >= 26 && !bytes.HasPrefix(echo, []byte("rdma-ping-16: QRS")) {
					t.Errorf("the last echo has %d bytes: %.30q", len(echo), echo)
				}
				check(client.Disconnect(t.Context()))
				if got := <-ended; got != (ending{pings: count}) {
					t.Errorf("the server ended with %+v", got)
				}
			})
		}
	}
}

// The server keeps one buffer for all of a client's pings, and a text need not have a NUL.
func TestEchoHasNothingButTheText(t *testing.T) {
	const size, untouched = 300, 0xee
	client, _ := connect(t, Serve, cm.Options{}, size)
	ctx := t.Context()
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.SliceOfN(rapid.ByteRange(0, 40), 0, size).Draw(t, "text")
		copy(client.source.Bytes(), text)
		want := bytes.Repeat([]byte{untouched}, size)
		copy(client.sink.Bytes(), want)
		for _, m := range []message{{client.source.Remote(), uint32(len(text))}, {client.sink.Remote(), size}} {
			check(client.link.send(ctx, m))
			must(client.link.receive(ctx))
		}
		copy(want, bytes.SplitAfter(text, []byte{0})[0])
		if got := client.sink.Bytes(); !bytes.Equal(got, want) {
			t.Fatalf("the sink holds % x", got)
		}
	})
}

func TestServerSaysWhatTheClientDidWrong(t *testing.T) {
	// firstHalf returns once the server has fetched a whole text.
	firstHalf := func(ctx context.Context, c *Client) {
		compose(c.source.Bytes(), 0)
		check(c.link.send(ctx, message{c.source.Remote(), DefaultSize}))
		must(c.link.receive(ctx))
	}
	for want, misbehave := range map[string]func(context.Context, *Client) error{
		"a 5-byte Send, but rping's messages have 16": func(ctx context.Context, c *Client) error {
			return c.link.Send(ctx, []byte("hello"))
		},
		"Terminate 1/2/5": func(ctx context.Context, c *Client) error { return c.link.Send(ctx, make([]byte, messageSize+1)) },
		"a text of 4294967295 bytes, but the limit is 65536": func(ctx context.Context, c *Client) error {
			return c.link.send(ctx, message{c.source.Remote(), 1<<32 - 1})
		},
		"peer terminated the connection": func(ctx context.Context, c *Client) error {
			return c.link.send(ctx, message{c.source.Remote(), DefaultSize + 1})
		},
		"offered 63 bytes for the echo of a text of 64": func(ctx context.Context, c *Client) error {
			firstHalf(ctx, c)
			return c.link.send(ctx, message{c.sink.Remote(), DefaultSize - 1})
		},
		"left in the middle of a ping": func(ctx context.Context, c *Client) error {
			firstHalf(ctx, c)
			return c.Disconnect(ctx)
		},
	} {
		t.Run(want, func(t *testing.T) {
			client, ended := connect(t, Serve, cm.Options{}, DefaultSize)
			_ = misbehave(t.Context(), client) // the server's answer may overtake its completion
			if got := <-ended; got.err == nil || !strings.Contains(got.err.Error(), want) {
				t.Errorf("the server ended with %+v", got)
			}
			<-client.link.QP.Done()
		})
	}
}

// spoiling is a server that changes the text before it writes it back.
func spoiling(spoil func(text []byte) []byte) serveFunc {
	return func(ctx context.Context, device *verbs.Device, request *cm.Request, _ func(*cm.Conn)) (int, error) {
		s := echoer{link: must(newLink(device))}
		defer s.Close()
		must(request.Accept(ctx, s.QP, cm.Answer{}))
		text := must(s.fetch(ctx, must(s.receive(ctx))))
		check(s.send(ctx, message{}))
		text.Buf = spoil(text.Buf)
		check(s.Do(ctx, verbs.SendWR{Op: verbs.OpWrite, SGL: []verbs.SGE{text}, Remote: must(s.receive(ctx)).buffer}))
		return 1, s.send(ctx, message{})
	}
}

func TestClientVerifiesEveryByte(t *testing.T) {
	for want, spoil := range map[string]func([]byte) []byte{
		"byte 13 of 64 is 0x40, not 0x41": func(text []byte) []byte { text[13] ^= 1; return text },
		"did not write byte 63 of 64":     func(text []byte) []byte { return text[:63] },
		"did not write byte 0 of 64":      func(text []byte) []byte { return text[:0] },
	} {
		client, _ := connect(t, spoiling(spoil), cm.Options{}, DefaultSize)
		if _, err := client.Ping(t.Context()); !errors.Is(err, ErrMismatch) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestDialRefusesBadSizes(t *testing.T) {
	for _, size := range []int{-1, 0, MaxSize + 1} {
		if _, err := Dial(t.Context(), nil, "", cm.Options{}, size); !errors.Is(err, verbs.ErrInvalid) {
			t.Errorf("size %d: got %v", size, err)
		}
	}
}
