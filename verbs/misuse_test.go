package verbs_test

import (
	"context"
	"errors"
	"testing"

	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

func errorOf[T any](_ T, err error) error { return err }

func TestBadRequestsAreRefusedAndLeaveNoTrace(t *testing.T) {
	client, server := newNode(t), newNode(t)
	tcp.join(client, server, cm.Options{}, cm.Options{})
	mr, closed, remote := client.blank(100), client.blank(1), server.blank(100).Remote()
	check(t, closed.Close())
	short := closing(t, must(client.pd.RegisterMR(mr.Bytes()[10:20], remoteAccess)))
	unwritable := []verbs.SGE{client.region([]byte{0}, verbs.AccessRemoteRead).SGE()}
	lists := map[string][]verbs.SGE{
		"no MR":          {{Buf: mr.Bytes()}},
		"foreign bytes":  {{Buf: make([]byte, 1), MR: mr}},
		"starts too low": {{Buf: mr.Bytes()[9:11], MR: short}},
		"ends too high":  {{Buf: mr.Bytes()[19:21], MR: short}},
		"another PD":     {server.blank(1).SGE()},
		"closed MR":      {mr.SGE(), closed.SGE()},
		"long list":      make([]verbs.SGE, 5),
	}
	requests := map[string]verbs.SendWR{
		"receive opcode":       {Op: verbs.OpRecv},
		"unknown opcode":       {Op: 200},
		"unknown flag":         {Flags: 0x80},
		"inline Read":          {Op: verbs.OpRead, Flags: verbs.Inline},
		"long inline":          {Flags: verbs.Inline, SGL: []verbs.SGE{mr.Slice(0, 65)}},
		"Write without STag":   writeWR(0, verbs.RemoteBuffer{}, mr.SGE()),
		"nothing to revoke":    {Op: verbs.OpSendWithInvalidate},
		"Read into unwritable": readWR(0, remote, unwritable...),
	}
	for name, list := range lists {
		requests[name] = sendWR(0, list...)
	}
	for name, wr := range requests {
		if n, err := client.qp.PostSend(writeWR(1, remote), wr, writeWR(2, remote)); n != 1 || !errors.Is(err, verbs.ErrInvalid) {
			t.Fatalf("%s: %d requests were accepted, error %v", name, n, err)
		}
		client.succeeds(1)
	}
	lists["unwritable"] = unwritable
	for name, list := range lists {
		if n, err := client.qp.PostRecv(verbs.RecvWR{SGL: list}); n != 0 || !errors.Is(err, verbs.ErrInvalid) {
			t.Fatalf("%s: %d receives were accepted, error %v", name, n, err)
		}
	}
	check(t, client.qp.Disconnect(testContext(t)))
	client.expectNothing()
}

func TestBadArgumentsAreRefused(t *testing.T) {
	n, limits := newNode(t), newNode(t).device.Limits()
	createQP := func(change func(*verbs.QPConfig)) error {
		config := verbs.QPConfig{SendCQ: n.cq, RecvCQ: n.cq}
		change(&config)
		return errorOf(n.pd.CreateQP(config))
	}
	for name, err := range map[string]error{
		"negative timeout":       errorOf(verbs.Open(verbs.DeviceOptions{CloseTimeout: -1})),
		"empty CQ":               errorOf(n.device.CreateCQ(0)),
		"huge CQ":                errorOf(n.device.CreateCQ(limits.MaxCQE + 1)),
		"remote write only":      errorOf(n.pd.RegisterMR(nil, verbs.AccessRemoteWrite)),
		"unknown access":         errorOf(n.pd.RegisterMR(nil, 0x80)),
		"no CQ":                  createQP(func(c *verbs.QPConfig) { c.RecvCQ = nil }),
		"CQ of another device":   createQP(func(c *verbs.QPConfig) { c.SendCQ = newNode(t).cq }),
		"negative depth":         createQP(func(c *verbs.QPConfig) { c.MaxSendWR = -1 }),
		"deep queue":             createQP(func(c *verbs.QPConfig) { c.MaxRecvWR = limits.MaxWR + 1 }),
		"long lists":             createQP(func(c *verbs.QPConfig) { c.MaxSendSGE = limits.MaxSendSGE + 1 }),
		"large inline":           createQP(func(c *verbs.QPConfig) { c.MaxInline = limits.MaxInline + 1 }),
		"Send while idle":        errorOf(n.qp.PostSend(sendWR(1))),
		"Disconnect while idle":  n.qp.Disconnect(t.Context()),
		"Start on nothing":       n.qp.Start(nil, llp.Params{}, verbs.StartOptions{}),
		"Wait without any space": errorOf(n.cq.Wait(t.Context(), nil)),
	} {
		if !errors.Is(err, verbs.ErrInvalid) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestFullReceiveQueueIsRefused(t *testing.T) {
	n, err := newNode(t).qp.PostRecv(make([]verbs.RecvWR, queueDepth+1)...)
	if wantError(t, err, verbs.ErrQueueFull); n != queueDepth {
		t.Fatalf("%d receives were accepted", n)
	}
}

// The fixture closes everything once more at the end.
func TestObjectsCloseChildrenFirstAndThenRefuseUse(t *testing.T) {
	n := newNode(t)
	mr := n.blank(1)
	n.receive(1)
	wantError(t, n.device.Close(), verbs.ErrInUse, "PD")
	wantError(t, n.pd.Close(), verbs.ErrInUse, "QP")
	wantError(t, n.cq.Close(), verbs.ErrInUse, "QP")
	check(t, n.qp.Close())
	n.expect(1, verbs.StatusFlushed)
	wantError(t, n.pd.Close(), verbs.ErrInUse, "MR")
	check(t, errors.Join(mr.Close(), n.pd.Close()))
	wantError(t, n.device.Close(), verbs.ErrInUse, "CQ")
	check(t, errors.Join(n.cq.Close(), n.device.Close()))
	for i, err := range []error{
		errorOf(n.qp.PostSend(sendWR(1))), errorOf(n.qp.PostRecv(verbs.RecvWR{})), n.qp.Connectable(),
		errorOf(n.cq.Poll(make([]verbs.WC, 1))), errorOf(n.cq.Wait(t.Context(), make([]verbs.WC, 1))),
		errorOf(n.pd.RegisterMR(nil, 0)), errorOf(n.pd.CreateQP(verbs.QPConfig{SendCQ: n.cq, RecvCQ: n.cq})),
		errorOf(n.device.AllocPD()), errorOf(n.device.CreateCQ(1)),
	} {
		if !errors.Is(err, verbs.ErrClosed) {
			t.Errorf("call %d gave %v", i, err)
		}
	}
}

func TestWaitEndsWithItsContextOrItsCQ(t *testing.T) {
	cq := must(newNode(t).device.CreateCQ(1))
	ctx, cancel := context.WithCancel(t.Context())
	results := make(chan error)
	for _, ctx := range []context.Context{ctx, t.Context(), t.Context()} {
		go func() { results <- errorOf(cq.Wait(ctx, make([]verbs.WC, 1))) }()
	}
	cancel()
	wantError(t, <-results, context.Canceled)
	check(t, cq.Close())
	wantError(t, <-results, verbs.ErrClosed)
	wantError(t, <-results, verbs.ErrClosed)
}
