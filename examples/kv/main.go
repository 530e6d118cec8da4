// Kv is a key-value store whose server runs no code for a request. It registers a table and
// accepts connections; the clients lock a slot with CmpSwap, fetch it with an RDMA Read and
// change it with an RDMA Write. They have to trust each other: one that dies keeps its lock.
package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log"
	"slices"
	"strconv"

	"github.com/iwarp/iwarp/examples/internal/rnic"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

const (
	writers, visits = 4, 100

	tableAccess = verbs.AccessLocalWrite | verbs.AccessRemoteRead | verbs.AccessRemoteWrite | verbs.AccessRemoteAtomic
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	server, err := rnic.Open(make([]byte, slots*slotSize), tableAccess)
	if err != nil {
		return err
	}
	defer server.Close()
	listener, err := cm.Listen(ctx, "127.0.0.1:0", cm.Options{})
	if err != nil {
		return err
	}
	defer listener.Close()
	address := listener.Addr().String()
	return rnic.Together(ctx,
		func(ctx context.Context) error { return accept(ctx, server, listener, writers+1) },
		func(ctx context.Context) error {
			if err := rnic.Together(ctx, slices.Repeat([]func(context.Context) error{client(address, visit)}, writers)...); err != nil {
				return err
			}
			return client(address, report)(ctx)
		})
}

// accept gives each of so many clients a QP, and the table's STag.
func accept(ctx context.Context, server *rnic.End, listener *cm.Listener, clients int) error {
	answer := cm.Answer{PrivateData: binary.BigEndian.AppendUint32(nil, uint32(server.MR.STag()))}
	for range clients {
		qp, err := server.AddQP()
		if err != nil {
			return err
		}
		request, err := listener.Next(ctx)
		if err != nil {
			return err
		}
		if _, err := request.Accept(ctx, qp, answer); err != nil {
			return err
		}
	}
	return nil
}

// client gives a function that connects, does some work and disconnects.
func client(address string, work func(context.Context, store) error) func(context.Context) error {
	return func(ctx context.Context) error {
		e, err := rnic.Open(make([]byte, slotSize), verbs.AccessLocalWrite)
		if err != nil {
			return err
		}
		defer e.Close()
		conn, err := cm.Dial(ctx, address, e.QP, cm.Options{})
		if err != nil {
			return err
		}
		if len(conn.PrivateData) != 4 {
			return errors.New("the server named no table")
		}
		table := verbs.RemoteBuffer{STag: verbs.STag(binary.BigEndian.Uint32(conn.PrivateData))}
		return errors.Join(work(ctx, store{e, table}), e.QP.Disconnect(ctx))
	}
}

// visit adds to a counter that all clients share. Without the lock, some visits would be lost.
func visit(ctx context.Context, s store) error {
	for range visits {
		err := s.update(ctx, "visits", func(old string) string {
			n, _ := strconv.Atoi(old) // the first finds none
			return strconv.Itoa(n + 1)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func report(ctx context.Context, s store) error {
	value, err := s.get(ctx, "visits")
	if err == nil {
		fmt.Printf("%d clients made %d visits each, and the store counted %s\n", writers, visits, value)
	}
	return err
}
