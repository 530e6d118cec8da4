package cm_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"sync"

	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// end is a QP and the objects that it needs.
type end struct {
	cq *verbs.CQ
	qp *verbs.QP
}

func newEnd() end {
	device := must(verbs.Open(verbs.DeviceOptions{}))
	cq := must(device.CreateCQ(16))
	return end{cq, must(must(device.AllocPD()).CreateQP(verbs.QPConfig{SendCQ: cq, RecvCQ: cq, MaxSendWR: 8, MaxRecvWR: 8}))}
}

func (e end) close() {
	if err := errors.Join(e.qp.Close(), e.cq.Close(), e.qp.PD().Close(), e.qp.PD().Device().Close()); err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Only the address chooses the transport. This one is SCTP in user space.
func ExampleListen() {
	ctx := context.Background()
	client, server := newEnd(), newEnd()
	defer client.close()
	defer server.close()

	listener := must(cm.Listen(ctx, "sctp+udp://127.0.0.1:0", cm.Options{}))
	defer listener.Close()
	var dialling sync.WaitGroup
	defer dialling.Wait()
	dialling.Go(func() { must(cm.Dial(ctx, listener.Addr().String(), client.qp, cm.Options{})) })

	request := must(listener.Next(ctx))
	fmt.Println(must(request.Accept(ctx, server.qp, cm.Answer{})).Transport)
	// Output: sctp+udp
}

func ExampleDial() {
	ctx := context.Background()
	client, server := newEnd(), newEnd()
	defer client.close()
	defer server.close()

	listener := must(cm.Listen(ctx, "127.0.0.1:0", cm.Options{}))
	defer listener.Close()
	go func() {
		request := must(listener.Next(ctx))
		must(request.Accept(ctx, server.qp, cm.Answer{PrivateData: append([]byte("hello, "), request.PrivateData...)}))
	}()

	conn := must(cm.Dial(ctx, listener.Addr().String(), client.qp, cm.Options{PrivateData: []byte("client")}))
	fmt.Printf("%s\n%v\n", conn.PrivateData, conn)
	fmt.Println(client.qp.Disconnect(ctx))
	// Output:
	// hello, client
	// MPA revision 2, CRC, IRD 32, ORD 32, peer-to-peer (ready-to-receive by Write)
	// <nil>
}

func ExampleRequest_Reject() {
	ctx := context.Background()
	client := newEnd()
	defer client.close()
	listener := must(cm.Listen(ctx, "127.0.0.1:0", cm.Options{}))
	defer listener.Close()
	go func() { _ = must(listener.Next(ctx)).Reject(ctx, cm.Answer{PrivateData: []byte("too busy")}) }()

	_, err := cm.Dial(ctx, listener.Addr().String(), client.qp, cm.Options{})
	if rejected, ok := errors.AsType[*cm.RejectedError](err); ok {
		fmt.Printf("%s\n", rejected.PrivateData)
	}
	// Output: too busy
}

// RDMA can start on any connection, after the application has used it for something else.
func ExampleClient() {
	ctx := context.Background()
	client, server := newEnd(), newEnd()
	defer client.close()
	defer server.close()
	near, far := net.Pipe()

	var responder sync.WaitGroup
	defer responder.Wait()
	responder.Go(func() {
		must(far.Read(make([]byte, 6)))
		must(must(cm.Server(ctx, far, cm.Options{})).Accept(ctx, server.qp, cm.Answer{}))
	})
	must(near.Write([]byte("RDMA?\n")))
	conn := must(cm.Client(ctx, near, client.qp, cm.Options{}))
	fmt.Println("revision", conn.Revision)
	// Output: revision 2
}
