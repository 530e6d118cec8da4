package socket

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"time"

	"go.uber.org/goleak"
)

const patience = time.Minute

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type wrapper struct{ net.Conn }

func (w wrapper) NetConn() net.Conn { return w.Conn }
func (w wrapper) CloseWrite() error { return w.Conn.(*net.TCPConn).CloseWrite() }

// eachKind runs a test on a bare socket and on a wrapped one, whose peer is far.
func eachKind(t *testing.T, test func(t *testing.T, conn Conn, far net.Conn)) {
	for _, kind := range []string{"bare", "wrapped"} {
		t.Run(kind, func(t *testing.T) {
			listener := must(net.Listen("tcp", "127.0.0.1:0"))
			defer listener.Close()
			near, far := must(net.Dial("tcp", listener.Addr().String())), must(listener.Accept())
			defer far.Close()
			// The application's own settings must do no harm.
			if err := errors.Join(near.(*net.TCPConn).SetLinger(0), near.SetDeadline(time.Unix(1, 0)), far.SetDeadline(time.Now().Add(patience))); err != nil {
				t.Fatal(err)
			}
			if kind == "wrapped" {
				near = wrapper{near}
			}
			conn := Adopt(near, patience)
			conn.Notify(func() {})
			test(t, conn, far)
		})
	}
}

// The peer echoes, and is heard only while a write is stuck, so writes are cut in many places.
func TestBytesArriveWholeThroughPartialWrites(t *testing.T) {
	eachKind(t, func(t *testing.T, conn Conn, far net.Conn) {
		defer conn.Close(false)
		go func() {
			_, _ = io.Copy(far, struct{ io.Reader }{far})
			_ = far.Close()
		}()
		random, sent, stuck := rand.New(rand.NewPCG(1, 2)), make([]byte, 24<<20), 0
		must(rand.NewChaCha8([32]byte{}).Read(sent))
		var echo []byte
		space := make([]byte, 1<<20)
		listen := func() error {
			n, err := conn.Read(space)
			if echo = append(echo, space[:n]...); n == 0 {
				time.Sleep(10 * time.Microsecond)
			}
			return err
		}
		for rest := bytes.Clone(sent); len(rest) > 0; {
			var pieces [][]byte
			for range 1 + random.IntN(5) {
				size := min(len(rest), 1+random.IntN(200_000))
				pieces, rest = append(pieces, rest[:size], nil), rest[size:]
			}
			drained := must(conn.Write(pieces))
			for _, piece := range pieces {
				clear(piece) // it was only lent
			}
			for ; !drained; drained = must(conn.Flush()) {
				stuck++
				must(0, listen())
			}
		}
		err := conn.CloseWrite()
		for err == nil {
			err = listen()
		}
		if !errors.Is(err, io.EOF) || !bytes.Equal(echo, sent) || stuck == 0 {
			t.Errorf("%d of %d bytes came back before %v, after %d waits", len(echo), len(sent), err, stuck)
		}
	})
}

func TestOnlyAnAbortResets(t *testing.T) {
	for _, abort := range []bool{false, true} {
		eachKind(t, func(t *testing.T, conn Conn, far net.Conn) {
			conn.Close(abort)
			if _, err := far.Read(make([]byte, 1)); err == nil || errors.Is(err, io.EOF) == abort {
				t.Errorf("with abort %v the peer got %v", abort, err)
			}
		})
	}
}
