package verbs_test

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/iwarp/iwarp/verbs"
)

// An atomic changes a word of the peer's, and brings back its former value.
func ExampleAtomic() {
	ctx := context.Background()
	client, server := newEndpoint(verbs.AccessLocalWrite), newEndpoint(verbs.AccessLocalWrite|verbs.AccessRemoteAtomic)
	defer client.close()
	defer server.close()
	counter, former := connect(ctx, client, server), client.mr.Slice(0, 8)

	for _, wr := range []verbs.SendWR{
		{Op: verbs.OpFetchAdd, Atomic: &verbs.Atomic{Add: 5}},
		{Op: verbs.OpCmpSwap, Atomic: &verbs.Atomic{Compare: 5, Swap: 42}},
		{Op: verbs.OpCmpSwap, Atomic: &verbs.Atomic{Compare: 5, Swap: 43}},
	} {
		wr.Flags, wr.Remote, wr.SGL = verbs.Signaled, counter, []verbs.SGE{former}
		must(client.qp.PostSend(wr))
		fmt.Println(client.wait(ctx).Op, "found", binary.NativeEndian.Uint64(former.Buf))
	}
	// Output:
	// FetchAdd found 0
	// CmpSwap found 5
	// CmpSwap found 42
}

// Immediate data tells the peer that a Write has arrived. It takes a receive, which needs no memory.
func ExampleSendWR_immediate() {
	ctx := context.Background()
	client, server := newEndpoint(0), newEndpoint(verbs.AccessLocalWrite|verbs.AccessRemoteWrite)
	defer client.close()
	defer server.close()
	must(server.qp.PostRecv(verbs.RecvWR{}))
	remote := connect(ctx, client, server)

	must(client.qp.PostSend(verbs.SendWR{
		Op: verbs.OpWriteWithImmediate, Flags: verbs.Inline, SGL: []verbs.SGE{{Buf: []byte("hello")}}, Remote: remote.At(16), Immediate: 16,
	}))
	wc := server.wait(ctx)
	fmt.Printf("%s\n", server.mr.Bytes()[wc.Immediate:][:wc.Len])
	// Output: hello
}

// A window opens a few bytes to the peer, which closes it again when it has done.
func ExamplePD_AllocMW() {
	ctx := context.Background()
	client, server := newEndpoint(0), newEndpoint(verbs.AccessLocalWrite|verbs.AccessBindMW)
	defer client.close()
	defer server.close()
	must(server.qp.PostRecv(verbs.RecvWR{}))
	connect(ctx, client, server)

	window, opening := must(server.pd.AllocMW(verbs.MWType2)), server.mr.Bytes()[8:13]
	defer window.Close()
	must(server.qp.PostSend(verbs.SendWR{
		Op: verbs.OpBindMW, Flags: verbs.Signaled,
		Bind: &verbs.Bind{MW: window, MR: server.mr, Buf: opening, Access: verbs.AccessRemoteWrite},
	}))
	server.wait(ctx)

	remote := window.Remote() // a real server would send this
	must(client.qp.PostSend(
		verbs.SendWR{Op: verbs.OpWrite, Flags: verbs.Inline, SGL: []verbs.SGE{{Buf: []byte("hello")}}, Remote: remote},
		verbs.SendWR{Op: verbs.OpSendWithInvalidate, Invalidate: remote.STag},
	))
	closed := server.wait(ctx).Invalidated == remote.STag
	fmt.Printf("%s, closed: %t\n", opening, closed)
	// Output: hello, closed: true
}

// A fast registration takes effect in its turn, so the requests behind it can use the memory.
func ExamplePD_AllocMR() {
	ctx := context.Background()
	client, server := newEndpoint(0), newEndpoint(verbs.AccessRemoteRead)
	defer client.close()
	defer server.close()
	copy(server.mr.Bytes(), "hello")
	remote := connect(ctx, client, server)

	mr, sink := must(client.pd.AllocMR()), make([]byte, 5)
	defer mr.Close()
	must(client.qp.PostSend(
		verbs.SendWR{Op: verbs.OpFastRegister, Bind: &verbs.Bind{MR: mr, Buf: sink, Access: verbs.AccessLocalWrite}},
		verbs.SendWR{Op: verbs.OpReadWithInvalidate, Flags: verbs.Signaled, SGL: []verbs.SGE{{Buf: sink, MR: mr}}, Remote: remote},
	))
	fmt.Printf("%v: %s\n", client.wait(ctx).Op, sink)
	// Output: Read with Invalidate: hello
}

// An SRQ's limit says when it is time to post more receives.
func ExampleSRQ_SetLimit() {
	ctx := context.Background()
	client, server := newEndpoint(0), newEndpoint(0)
	defer client.close()
	defer server.close()
	srq := must(server.pd.CreateSRQ(verbs.SRQConfig{MaxRecvWR: 4}))
	defer srq.Close()
	_ = server.qp.Close()
	server.qp = must(server.pd.CreateQP(verbs.QPConfig{SendCQ: server.cq, RecvCQ: server.cq, SRQ: srq}))
	defer server.qp.Close()

	must(srq.PostRecv(make([]verbs.RecvWR, 4)...))
	must(0, srq.SetLimit(2))
	connect(ctx, client, server)
	must(client.qp.PostSend(make([]verbs.SendWR, 3)...))
	fmt.Println(must(server.device.NextEvent(ctx)).Type)
	// Output: SRQ limit reached
}

// An event has the Terminate that ended a connection. Afterwards the QP can be made idle again.
func ExampleDevice_NextEvent() {
	ctx := context.Background()
	client, server := newEndpoint(0), newEndpoint(0)
	defer client.close()
	defer server.close()
	connect(ctx, client, server)
	must(client.qp.PostSend(verbs.SendWR{Op: verbs.OpSend}))

	event := must(client.device.NextEvent(ctx))
	fmt.Println(event.Type, event.Terminate.Code)
	must(0, client.qp.Modify(verbs.StateError))
	must(0, client.qp.Modify(verbs.StateIdle))
	fmt.Println(client.qp.State())
	// Output:
	// Terminate received 1/2/2
	// Idle
}

func ExampleAuditor() {
	auditor := &verbs.Auditor{Report: func(m *verbs.Mistake) { fmt.Println(m) }}
	device := must(verbs.Open(verbs.DeviceOptions{Auditor: auditor}))
	defer device.Close()
	must(device.AllocPD())

	for _, leak := range auditor.Leaks() {
		fmt.Println(leak)
		_ = leak.Object.Close()
	}
	// Output: an object was leaked: the PD was never closed
}
