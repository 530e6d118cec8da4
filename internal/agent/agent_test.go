package agent_test

import (
	"context"
	"testing"
	"time"

	"github.com/iwarp/iwarp/internal/agent"
	"github.com/iwarp/iwarp/internal/endpoint"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Package conform's tests give the agent every command that makes sense.
func TestSenselessCommandsAreUnsupported(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	device := must(verbs.Open(verbs.DeviceOptions{}))
	listener := must(cm.Listen(ctx, "127.0.0.1:0", cm.Options{}))
	defer listener.Close()
	served := make(chan error)
	go func() { served <- new(agent.Agent).Serve(ctx, device, must(listener.Next(ctx)), func(*cm.Conn) {}) }()

	e := must(endpoint.New(device, 1))
	inbox := must(e.Register(64, verbs.AccessLocalWrite))
	must(cm.Dial(ctx, listener.Addr().String(), e.QP, cm.Options{PrivateData: agent.Hello(0).Bytes()}))
	ask := func(command agent.Message) agent.Op {
		must(0, e.PostRecv(0, inbox.SGE()))
		must(0, e.Send(ctx, command.Bytes()))
		report, _ := agent.ParseMessage(inbox.Bytes()[:must(e.Receive(ctx)).Len])
		return report.Op
	}
	for _, command := range []agent.Message{
		{Op: 99, Count: 1}, {Op: agent.Send}, {Op: agent.Send, Count: agent.MaxCount + 1}, {Op: agent.Revoke},
		{Op: agent.Read, Count: 2, Length: agent.ArenaSize}, {Op: agent.Write, Count: 2, Length: 1 << 31}, {Op: agent.Read, Flags: agent.Trailed, Length: 1<<32 - 1},
		{Op: agent.FetchAdd, Count: 1, Length: 4}, {Op: agent.Recall, Value: 1},
	} {
		if op := ask(command); op != agent.Unsupported {
			t.Errorf("%+v: the report is %d", command, op)
		}
	}
	offers := 0
	for offers < 100 && ask(agent.Message{Op: agent.Offer}) == agent.Done {
		offers++
	}
	if offers == 0 || offers == 100 {
		t.Errorf("it made %d offers", offers)
	}
	must(0, e.QP.Disconnect(ctx))
	must(0, <-served)
	must(0, e.Close())
	must(0, device.Close()) // fails if the agent has left anything
}
