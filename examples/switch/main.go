// Switch is a socket program that turns to RDMA in mid-connection, as iSER does (RFC 5044 7.1.3).
// The two ends agree on a transfer in lines of text. Then they start iWARP on the same TCP
// connection, and the client fetches the content with one RDMA Read.
package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"log"
	"net"

	"github.com/iwarp/iwarp/examples/internal/rnic"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// maxSize keeps a server from making the client allocate without bounds.
const maxSize = 1 << 30

func main() {
	if err := run(context.Background(), bytes.Repeat([]byte("sixteen bytes..."), 1<<16)); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, content []byte) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return err
	}
	far, err := listener.Accept()
	if err != nil {
		return errors.Join(err, near.Close())
	}
	return rnic.Together(ctx,
		func(ctx context.Context) error { return server(ctx, far, content) },
		func(ctx context.Context) error { return client(ctx, near) })
}

// Both ends read their text without a buffer. A bufio.Reader could take the first bytes of the
// start-up too, which package cm would then never see.
func server(ctx context.Context, socket net.Conn, content []byte) error {
	e, err := rnic.Open(content, verbs.AccessRemoteRead)
	if err != nil {
		return errors.Join(err, socket.Close())
	}
	defer e.Close()
	if _, err = fmt.Fscanf(socket, "GET\n"); err == nil {
		_, err = fmt.Fprintf(socket, "RDMA %d %x\n", len(content), sha256.Sum256(content))
	}
	if err != nil {
		return errors.Join(err, socket.Close())
	}

	request, err := cm.Server(ctx, socket, cm.Options{}) // the socket is no longer ours
	if err != nil {
		return err
	}
	stag := binary.BigEndian.AppendUint32(nil, uint32(e.MR.STag()))
	if _, err := request.Accept(ctx, e.QP, cm.Answer{PrivateData: stag}); err != nil {
		return err
	}
	<-e.QP.Done() // the RNIC serves the Read by itself
	if err := e.QP.Err(); !errors.Is(err, verbs.ErrDisconnected) {
		return err
	}
	return nil
}

func client(ctx context.Context, socket net.Conn) error {
	size, digest, err := ask(socket)
	if err != nil {
		return errors.Join(err, socket.Close())
	}
	fmt.Printf("as text: the server offers %d bytes\n", size)
	e, err := rnic.Open(make([]byte, size), verbs.AccessLocalWrite)
	if err != nil {
		return errors.Join(err, socket.Close())
	}
	defer e.Close()

	conn, err := cm.Client(ctx, socket, e.QP, cm.Options{})
	if err != nil {
		return err
	}
	if len(conn.PrivateData) != 4 {
		return errors.New("the server named no STag")
	}
	source := verbs.RemoteBuffer{STag: verbs.STag(binary.BigEndian.Uint32(conn.PrivateData))}
	if err := e.Do(ctx, verbs.SendWR{Op: verbs.OpRead, Remote: source, SGL: []verbs.SGE{e.MR.SGE()}}); err != nil {
		return err
	}
	if got := sha256.Sum256(e.MR.Bytes()); !bytes.Equal(got[:], digest) {
		return errors.New("the content differs from its digest")
	}
	fmt.Printf("by RDMA: read %d bytes on the same connection, and their digest is right\n", size)
	return e.QP.Disconnect(ctx)
}

// ask is the client's half of the text protocol.
func ask(socket net.Conn) (size uint, digest []byte, err error) {
	if _, err = fmt.Fprintf(socket, "GET\n"); err == nil {
		_, err = fmt.Fscanf(socket, "RDMA %d %x\n", &size, &digest)
	}
	if size > maxSize {
		err = fmt.Errorf("the server offers %d bytes, which is more than %d", size, maxSize)
	}
	return size, digest, err
}
