package verbs_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"log"

	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// endpoint is the objects that one end of a connection needs.
type endpoint struct {
	device *verbs.Device
	pd     *verbs.PD
	cq     *verbs.CQ
	qp     *verbs.QP
	mr     *verbs.MR
}

func newEndpoint(access verbs.Access) *endpoint {
	device := must(verbs.Open(verbs.DeviceOptions{}))
	pd := must(device.AllocPD())
	cq := must(device.CreateCQ(16))
	qp := must(pd.CreateQP(verbs.QPConfig{SendCQ: cq, RecvCQ: cq, MaxSendWR: 8, MaxRecvWR: 8, MaxInline: 64}))
	return &endpoint{device, pd, cq, qp, must(pd.RegisterMR(make([]byte, 64), access))}
}

func (e *endpoint) close() {
	for _, object := range []interface{ Close() error }{e.qp, e.mr, e.cq, e.pd, e.device} {
		if err := object.Close(); err != nil {
			log.Fatal(err)
		}
	}
}

// wait returns the next completion, which must be a success.
func (e *endpoint) wait(ctx context.Context) verbs.WC {
	var wcs [1]verbs.WC
	must(e.cq.Wait(ctx, wcs[:]))
	return must(wcs[0], wcs[0].Err)
}

// connect joins two endpoints. The server tells its region's STag in the private data.
func connect(ctx context.Context, client, server *endpoint) verbs.RemoteBuffer {
	listener := must(cm.Listen(ctx, "127.0.0.1:0", cm.Options{}))
	defer listener.Close()
	go func() {
		stag := binary.BigEndian.AppendUint32(nil, uint32(server.mr.STag()))
		must(must(listener.Next(ctx)).Accept(ctx, server.qp, cm.Answer{PrivateData: stag}))
	}()
	conn := must(cm.Dial(ctx, listener.Addr().String(), client.qp, cm.Options{}))
	return verbs.RemoteBuffer{STag: verbs.STag(binary.BigEndian.Uint32(conn.PrivateData))}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// The objects of one end are made from the outside in, and closed in the opposite order.
func ExampleOpen() {
	device := must(verbs.Open(verbs.DeviceOptions{}))
	defer device.Close()
	pd := must(device.AllocPD())
	defer pd.Close()
	cq := must(device.CreateCQ(16))
	defer cq.Close()
	inbox := must(pd.RegisterMR(make([]byte, 64), verbs.AccessLocalWrite))
	defer inbox.Close()
	qp := must(pd.CreateQP(verbs.QPConfig{SendCQ: cq, RecvCQ: cq, MaxSendWR: 8, MaxRecvWR: 8}))
	defer qp.Close()

	must(qp.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{inbox.SGE()}}))
	fmt.Println(qp.State()) // until cm.Dial or Request.Accept connects it
	// Output: Idle
}

// A graceful close finishes what has been posted, and flushes the receives that are left.
func ExampleQP_Disconnect() {
	ctx := context.Background()
	client, server := newEndpoint(0), newEndpoint(verbs.AccessLocalWrite)
	defer client.close()
	defer server.close()
	inbox := verbs.RecvWR{SGL: []verbs.SGE{server.mr.SGE()}}
	must(server.qp.PostRecv(inbox, inbox))
	connect(ctx, client, server)
	must(client.qp.PostSend(verbs.SendWR{SGL: []verbs.SGE{client.mr.SGE()}}))

	fmt.Println(client.qp.Disconnect(ctx))
	<-server.qp.Done()
	wcs := make([]verbs.WC, 2)
	for _, wc := range wcs[:must(server.cq.Poll(wcs))] {
		fmt.Println(wc.Status)
	}
	fmt.Println(server.qp.Err())
	// Output:
	// <nil>
	// success
	// flushed
	// the connection was closed
}

// A Send lands in a receive that the peer has posted beforehand.
func Example() {
	ctx := context.Background()
	client, server := newEndpoint(0), newEndpoint(verbs.AccessLocalWrite)
	defer client.close()
	defer server.close()

	// The receive comes first: a Send that finds none ends the connection.
	must(server.qp.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{server.mr.SGE()}}))
	connect(ctx, client, server)

	n := copy(client.mr.Bytes(), "hello")
	must(client.qp.PostSend(verbs.SendWR{Op: verbs.OpSend, Flags: verbs.Signaled, SGL: []verbs.SGE{client.mr.Slice(0, n)}}))
	client.wait(ctx) // now the buffer is ours again

	received := server.wait(ctx)
	fmt.Printf("%s\n", server.mr.Bytes()[:received.Len])
	// Output: hello
}

// A Write and a Read reach the peer's memory while its application does nothing.
func ExampleQP_PostSend() {
	ctx := context.Background()
	client := newEndpoint(verbs.AccessLocalWrite)
	server := newEndpoint(verbs.AccessLocalWrite | verbs.AccessRemoteWrite | verbs.AccessRemoteRead)
	defer client.close()
	defer server.close()
	remote := connect(ctx, client, server)

	must(client.qp.PostSend(
		verbs.SendWR{Op: verbs.OpWrite, Flags: verbs.Inline, SGL: []verbs.SGE{{Buf: []byte("there and back")}}, Remote: remote},
		verbs.SendWR{Op: verbs.OpRead, Flags: verbs.Signaled, SGL: []verbs.SGE{client.mr.Slice(0, 4)}, Remote: remote.At(10)},
	))
	read := client.wait(ctx)
	fmt.Printf("%v: %s\n", read.Op, client.mr.Bytes()[:read.Len])
	// Output: Read: back
}

// Polling never blocks, and gives the lowest latency.
func ExampleCQ_Poll() {
	client, server := newEndpoint(0), newEndpoint(verbs.AccessLocalWrite)
	defer client.close()
	defer server.close()
	must(server.qp.PostRecv(verbs.RecvWR{ID: 7, SGL: []verbs.SGE{server.mr.SGE()}}))
	connect(context.Background(), client, server)
	must(client.qp.PostSend(verbs.SendWR{Flags: verbs.Inline, SGL: []verbs.SGE{{Buf: []byte("ping")}}}))

	wcs := make([]verbs.WC, 16)
	n := 0
	for n == 0 {
		n = must(server.cq.Poll(wcs))
	}
	fmt.Println(wcs[0].Op, wcs[0].ID, wcs[0].Status, wcs[0].Len)
	// Output: receive 7 success 4
}

// Both ends learn in words why a connection failed.
func ExampleQP_Err() {
	client, server := newEndpoint(0), newEndpoint(verbs.AccessLocalWrite)
	defer client.close()
	defer server.close()
	must(server.qp.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{server.mr.Slice(0, 63)}}))
	connect(context.Background(), client, server)
	must(client.qp.PostSend(verbs.SendWR{SGL: []verbs.SGE{client.mr.SGE()}}))

	<-server.qp.Done()
	<-client.qp.Done()
	fmt.Println(server.qp.Err())
	fmt.Println(client.qp.Err())
	// Output:
	// peer sent a 64-byte Send, but the posted receive holds 63 (RFC 5041 7.2, Terminate 1/2/5)
	// peer terminated the connection: our message was longer than the receive that it had posted (Terminate 1/2/5)
}
