package main

import (
	"context"
	"io"
	"net"
	"sync"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/iwarp/iwarp/internal/endpoint"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

func init() { scriptCommands["mock"] = mock }

// terminalAttack would retitle a terminal's window and clear it.
const terminalAttack = "\x1b]0;x\a\u009b2J"

// mocks are servers that are not what a client hopes for.
var mocks = map[string]func(context.Context, net.Conn){
	"plain": func(_ context.Context, conn net.Conn) {
		_, _ = io.WriteString(conn, terminalAttack+"220 ready\r\n")
		_, _ = io.Copy(io.Discard, conn)
	},
	"rejecting": func(ctx context.Context, conn net.Conn) {
		if request, err := cm.Server(ctx, conn, cm.Options{}); err == nil {
			_ = request.Reject(ctx, cm.Answer{PrivateData: []byte(terminalAttack)})
		}
	},
	"mute":    func(ctx context.Context, conn net.Conn) { acceptAndSayNothing(ctx, conn, 64) },
	"cramped": func(ctx context.Context, conn net.Conn) { acceptAndSayNothing(ctx, conn, 1) },
}

func acceptAndSayNothing(ctx context.Context, conn net.Conn, receiveSize int) {
	device, _ := verbs.Open(verbs.DeviceOptions{}) // no step here fails but by the client's going
	defer device.Close()
	e, _ := endpoint.New(device, 1)
	defer e.Close()
	inbox, _ := e.Register(receiveSize, verbs.AccessLocalWrite)
	_ = e.PostRecv(0, inbox.SGE())
	if request, err := cm.Server(ctx, conn, cm.Options{}); err == nil {
		_, _ = request.Accept(ctx, e.QP, cm.Answer{})
		select {
		case <-e.QP.Done():
		case <-ctx.Done():
		}
	}
}

// mock KIND NAME sets $NAME to the address of one of the mocks. The kind "absent" is a port that
// the test holds, but does not listen on.
func mock(ts *testscript.TestScript, _ bool, args []string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ts.Check(err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	ts.Defer(func() {
		cancel()
		_ = listener.Close()
		running.Wait()
	})
	if args[0] == "absent" {
		holder, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}).Dial("tcp", listener.Addr().String())
		ts.Check(err)
		ts.Defer(func() { _ = holder.Close() })
		ts.Setenv(args[1], holder.LocalAddr().String())
		return
	}
	ts.Setenv(args[1], listener.Addr().String())
	running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			mocks[args[0]](ctx, conn)
			_ = conn.Close()
		}
	})
}
