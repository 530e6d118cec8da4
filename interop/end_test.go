package interop

import (
	"context"
	"math/rand/v2"
	"net/netip"
	"testing"

	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

const fullAccess = verbs.AccessLocalWrite | verbs.AccessRemoteWrite | verbs.AccessRemoteRead | verbs.AccessRemoteInvalidate

// end is one end of a connection, ours or siw's, so that one test serves both directions.
type end interface {
	register(data []byte, access verbs.Access) *region
	receive(into *region)
	post(w work)
	// complete waits for the next completion, which must be a success, and returns its length.
	complete() int
}

// region is registered memory.
type region struct {
	verbs.RemoteBuffer
	size  int
	bytes func() []byte
	mr    *verbs.MR // nil at siw
}

// work is a signalled request for a whole local region.
type work struct {
	op        verbs.Opcode
	solicited bool
	local     *region
	remote    verbs.RemoteBuffer // to read, write or invalidate
}

// ourEnd is our stack, in the test's own process.
type ourEnd struct {
	t    *testing.T
	pd   *verbs.PD
	cq   *verbs.CQ
	qp   *verbs.QP
	conn *cm.Conn
	last verbs.WC
}

func newOurEnd(t *testing.T) *ourEnd {
	device := closing(t, must(verbs.Open(verbs.DeviceOptions{})))
	e := &ourEnd{t: t, pd: closing(t, must(device.AllocPD())), cq: closing(t, must(device.CreateCQ(128)))}
	e.qp = closing(t, must(e.pd.CreateQP(verbs.QPConfig{SendCQ: e.cq, RecvCQ: e.cq, MaxSendWR: 64, MaxRecvWR: 64})))
	return e
}

func (e *ourEnd) register(data []byte, access verbs.Access) *region {
	mr := closing(e.t, must(e.pd.RegisterMR(data, access)))
	return &region{RemoteBuffer: mr.Remote(), size: len(data), bytes: mr.Bytes, mr: mr}
}

func (e *ourEnd) receive(into *region) {
	e.t.Helper()
	_, err := e.qp.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{into.mr.SGE()}})
	noError(e.t, err)
}

func (e *ourEnd) post(w work) {
	e.t.Helper()
	wr := verbs.SendWR{Op: w.op, Flags: verbs.Signaled, SGL: []verbs.SGE{w.local.mr.SGE()}}
	if w.solicited {
		wr.Flags |= verbs.Solicited
	}
	if w.op == verbs.OpSendWithInvalidate {
		wr.Invalidate = w.remote.STag
	} else {
		wr.Remote = w.remote
	}
	_, err := e.qp.PostSend(wr)
	noError(e.t, err)
}

func (e *ourEnd) complete() int {
	e.t.Helper()
	var wcs [1]verbs.WC
	_, err := e.cq.Wait(patient(e.t), wcs[:])
	noError(e.t, err)
	e.last = wcs[0]
	noError(e.t, e.last.Err)
	return e.last.Len
}

// failure waits for the connection to end, and returns why it did.
func (e *ourEnd) failure() error {
	e.t.Helper()
	select {
	case <-e.qp.Done():
	case <-patient(e.t).Done():
		e.t.Fatal("the connection did not end")
	}
	return e.qp.Err()
}

// dial connects in the background, and returns a function that waits for the result.
func (e *ourEnd) dial(address netip.AddrPort, options cm.Options) func() error {
	ctx, result := patient(e.t), make(chan error, 1)
	options.ReplyTimeout = patience
	go func() {
		var err error
		e.conn, err = cm.Dial(ctx, address.String(), e.qp, options)
		result <- err
	}()
	return func() error { return <-result }
}

func (e *ourEnd) accept(request *cm.Request, answer cm.Answer) {
	e.t.Helper()
	var err error
	e.conn, err = request.Accept(patient(e.t), e.qp, answer)
	noError(e.t, err)
}

// listenOurs returns the address of a new listener, and a function that waits for a request.
func listenOurs(t *testing.T, host netip.Addr, options cm.Options) (netip.AddrPort, func() *cm.Request) {
	options.RequestTimeout, options.ReadyTimeout = patience, patience
	listener := closing(t, must(cm.Listen(t.Context(), netip.AddrPortFrom(host, 0).String(), options)))
	return netip.MustParseAddrPort(listener.Addr().String()), func() *cm.Request {
		t.Helper()
		request, err := listener.Next(patient(t))
		noError(t, err)
		return request
	}
}

// noise is bytes that differ with the seed, and have no period that could hide a misplacement.
func noise(size int, seed byte) []byte {
	b := make([]byte, size)
	must(rand.NewChaCha8([32]byte{seed}).Read(b))
	return b
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func closing[T interface{ Close() error }](t *testing.T, object T) T {
	t.Cleanup(func() {
		if err := object.Close(); err != nil {
			t.Error(err)
		}
	})
	return object
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
