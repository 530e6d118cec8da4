// Echo shows flow control by credits. iWARP has none of its own for Sends: one that finds no
// receive ends the connection. So the server says in its private data how many receives it has
// posted, the client spends one of these credits on each Send, and each echo gives one back.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/iwarp/iwarp/examples/internal/rnic"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

const (
	// window is how many receives the server keeps posted.
	window   = 8
	slotSize = rnic.MaxInline
)

func main() {
	if err := run(context.Background(), 1000); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, count int) error {
	listener, err := cm.Listen(ctx, "127.0.0.1:0", cm.Options{})
	if err != nil {
		return err
	}
	defer listener.Close()
	return rnic.Together(ctx,
		func(ctx context.Context) error { return server(ctx, listener) },
		func(ctx context.Context) error { return client(ctx, listener.Addr().String(), count) })
}

// slot is the memory of the receive with the given ID.
func slot(e *rnic.End, id uint64) verbs.SGE { return e.MR.Slice(int(id)*slotSize, int(id+1)*slotSize) }

func postReceive(e *rnic.End, id uint64) error {
	_, err := e.QP.PostRecv(verbs.RecvWR{ID: id, SGL: []verbs.SGE{slot(e, id)}})
	return err
}

// send copies the message, so its memory is free at once. Polling the completion frees its slot
// in the send queue.
func send(e *rnic.End, message []byte) error {
	_, err := e.QP.PostSend(verbs.SendWR{Op: verbs.OpSend, Flags: verbs.Inline | verbs.Signaled, SGL: []verbs.SGE{{Buf: message}}})
	return err
}

func server(ctx context.Context, listener *cm.Listener) error {
	e, err := rnic.Open(make([]byte, window*slotSize), verbs.AccessLocalWrite)
	if err != nil {
		return err
	}
	defer e.Close()
	request, err := listener.Next(ctx)
	if err != nil {
		return err
	}
	defer request.Close()
	for id := range uint64(window) {
		if err := postReceive(e, id); err != nil {
			return err
		}
	}
	if _, err := request.Accept(ctx, e.QP, cm.Answer{PrivateData: []byte{window}}); err != nil {
		return err
	}
	if err := echo(ctx, e); !errors.Is(err, verbs.ErrDisconnected) {
		return err
	}
	return nil
}

// echo answers each message until the connection ends.
func echo(ctx context.Context, e *rnic.End) error {
	var message [slotSize]byte
	for {
		wc, err := e.Wait(ctx)
		if err != nil {
			return err
		}
		if wc.Op != verbs.OpRecv {
			continue
		}
		// The receive is posted again first, because the echo is the promise that it is there.
		copy(message[:], slot(e, wc.ID).Buf)
		if err := errors.Join(postReceive(e, wc.ID), send(e, message[:wc.Len])); err != nil {
			return err
		}
	}
}

func client(ctx context.Context, address string, count int) error {
	e, err := rnic.Open(make([]byte, window*slotSize), verbs.AccessLocalWrite)
	if err != nil {
		return err
	}
	defer e.Close()
	conn, err := cm.Dial(ctx, address, e.QP, cm.Options{})
	if err != nil {
		return err
	}
	if len(conn.PrivateData) != 1 || conn.PrivateData[0] == 0 {
		return errors.New("the server granted no credits")
	}
	credits := min(int(conn.PrivateData[0]), window)
	if err := converse(ctx, e, credits, count); err != nil {
		return err
	}
	fmt.Printf("%d messages came back, with at most %d under way\n", count, credits)
	return e.QP.Disconnect(ctx)
}

// converse sends count messages as fast as its credits allow, and checks the echoes.
func converse(ctx context.Context, e *rnic.End, credits, count int) error {
	text := func(n int) []byte { return fmt.Appendf(nil, "message %d", n) }
	for sent, echoed := 0, 0; echoed < count; {
		for ; credits > 0 && sent < count; credits, sent = credits-1, sent+1 {
			// The server needs no credits: each message has a receive waiting for its echo.
			if err := errors.Join(postReceive(e, uint64(sent%window)), send(e, text(sent))); err != nil {
				return err
			}
		}
		wc, err := e.Wait(ctx)
		if err != nil {
			return err
		}
		if wc.Op == verbs.OpRecv {
			if got := slot(e, wc.ID).Buf[:wc.Len]; string(got) != string(text(echoed)) {
				return fmt.Errorf("%q came back as %q", text(echoed), got)
			}
			credits, echoed = credits+1, echoed+1
		}
	}
	return nil
}
