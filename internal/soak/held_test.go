package soak

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

const (
	heldSize = 512
	// heldPerCQ keeps the descriptors of the epoll sets few.
	heldPerCQ = 50
)

// standing is the connections that stay up. Each has a slot of its own at either end.
type standing struct {
	qps                []*verbs.QP
	source, sink, slab *verbs.MR
	objects            []io.Closer
}

func own[T io.Closer](s *standing, object T) T {
	s.objects = append(s.objects, object)
	return object
}

func (s *site) hold(ctx context.Context, count int) *standing {
	h := new(standing)
	near, far := own(h, must(s.clients.AllocPD())), own(h, must(s.device.AllocPD()))
	register := func(pd *verbs.PD) *verbs.MR {
		return own(h, must(pd.RegisterMR(make([]byte, count*heldSize), verbs.AccessLocalWrite|verbs.AccessRemoteWrite|verbs.AccessRemoteRead)))
	}
	h.source, h.sink, h.slab = register(near), register(near), register(far)
	cqs := map[*verbs.PD]*verbs.CQ{}
	newQP := func(pd *verbs.PD) *verbs.QP {
		if len(h.qps)%heldPerCQ == 0 {
			cqs[pd] = own(h, must(pd.Device().CreateCQ(2*heldPerCQ)))
		}
		return own(h, must(pd.CreateQP(verbs.QPConfig{SendCQ: cqs[pd], RecvCQ: cqs[pd], MaxSendWR: 2})))
	}
	listener := must(cm.Listen(ctx, "127.0.0.1:0", patient))
	defer listener.Close()
	for range count {
		initiator, responder, accepted := newQP(near), newQP(far), make(chan *cm.Conn)
		go func() { accepted <- must(must(listener.Next(ctx)).Accept(ctx, responder, cm.Answer{})) }()
		must(cm.Dial(ctx, listener.Addr().String(), initiator, patient))
		<-accepted
		h.qps = append(h.qps, initiator)
	}
	return h
}

// verify writes new bytes over each connection, and reads them back.
func (h *standing) verify(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	must(rand.Read(h.source.Bytes()))
	for i, qp := range h.qps {
		from, to, remote := i*heldSize, (i+1)*heldSize, h.slab.Remote().At(i*heldSize)
		must(qp.PostSend(
			verbs.SendWR{Op: verbs.OpWrite, SGL: []verbs.SGE{h.source.Slice(from, to)}, Remote: remote},
			verbs.SendWR{Op: verbs.OpRead, SGL: []verbs.SGE{h.sink.Slice(from, to)}, Remote: remote, Flags: verbs.Signaled},
		))
	}
	for _, qp := range h.qps {
		var wcs [1]verbs.WC
		if _, err := qp.Config().SendCQ.Wait(ctx, wcs[:]); err != nil || wcs[0].Err != nil {
			return fmt.Errorf("a held connection failed: %w", errors.Join(err, wcs[0].Err))
		}
	}
	if !bytes.Equal(h.source.Bytes(), h.sink.Bytes()) {
		return errors.New("the held connections read back other bytes than they wrote")
	}
	return nil
}

func (h *standing) close() (err error) {
	for _, object := range slices.Backward(h.objects) {
		err = errors.Join(err, object.Close())
	}
	return err
}
