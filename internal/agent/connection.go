package agent

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/iwarp/iwarp/verbs"
)

const (
	// base is the arena's first tagged offset. Offsets below it are out of bounds.
	base = 1 << 32
	// reportRoom lies behind the receives.
	reportRoom = 64
	allAccess  = verbs.AccessLocalWrite | verbs.AccessRemoteWrite | verbs.AccessRemoteRead | verbs.AccessRemoteAtomic
)

var pristine = Pattern(0, 251)

// connection is the verbs objects of one tester's connection.
type connection struct {
	agent  *Agent
	device *verbs.Device
	ledger *ledger

	pd, foreign    *verbs.PD
	sendCQ, recvCQ *verbs.CQ
	qp             *verbs.QP
	arena, mail    *verbs.MR
	offers         []*verbs.MR
	objects        []io.Closer
	holding        bool
}

func (c *connection) open() (err error) {
	for _, pd := range []**verbs.PD{&c.pd, &c.foreign} {
		if *pd, err = c.device.AllocPD(); err != nil {
			return err
		}
		c.objects = append(c.objects, *pd)
	}
	for _, cq := range []**verbs.CQ{&c.sendCQ, &c.recvCQ} {
		if *cq, err = c.device.CreateCQ(MaxCount + 1); err != nil {
			return err
		}
		c.objects = append(c.objects, *cq)
	}
	arena := slices.Repeat(pristine, ArenaSize/len(pristine)+1)[:ArenaSize]
	if c.arena, err = c.register(c.pd, arena, base, allAccess); err != nil {
		return err
	}
	if c.mail, err = c.register(c.pd, make([]byte, Receives*ReceiveSize+reportRoom), 0, verbs.AccessLocalWrite); err != nil {
		return err
	}
	c.qp, err = c.pd.CreateQP(verbs.QPConfig{SendCQ: c.sendCQ, RecvCQ: c.recvCQ, MaxSendWR: MaxCount + 1, MaxRecvWR: Receives})
	for slot := uint64(0); err == nil && slot < Receives; slot++ {
		err = c.postReceive(slot)
	}
	return err
}

func (c *connection) register(pd *verbs.PD, memory []byte, at uint64, access verbs.Access) (*verbs.MR, error) {
	mr, err := pd.RegisterMRAt(memory, at, access)
	if err == nil {
		c.objects = append(c.objects, mr)
	}
	return mr, err
}

func (c *connection) room(slot uint64) verbs.SGE {
	return c.mail.Slice(int(slot)*ReceiveSize, int(slot+1)*ReceiveSize)
}

func (c *connection) postReceive(slot uint64) error {
	_, err := c.qp.PostRecv(verbs.RecvWR{ID: slot, SGL: []verbs.SGE{c.room(slot)}})
	return err
}

// close frees everything, and completes the ledger.
func (c *connection) close() (err error) {
	if c.qp != nil {
		err = c.qp.Close()
		var wcs [Receives]verbs.WC
		n, _ := c.recvCQ.Poll(wcs[:]) // an open CQ that cannot overflow
		for _, wc := range wcs[:n] {
			if wc.Err == nil {
				c.ledger.received++
			}
		}
	}
	var arena []byte
	if c.arena != nil {
		arena = c.arena.Bytes()
	}
	for _, object := range slices.Backward(c.objects) {
		err = errors.Join(err, object.Close())
	}
	for piece := range slices.Chunk(arena, len(pristine)) {
		if bytes.HasPrefix(pristine, piece) {
			continue
		}
		for i, b := range piece {
			if b != pristine[i] {
				c.ledger.changed++
			}
		}
	}
	return err
}

func await(ctx context.Context, cq *verbs.CQ) (verbs.WC, error) {
	var wcs [1]verbs.WC
	if ctx.Err() != nil {
		return wcs[0], context.Cause(ctx)
	}
	if _, err := cq.Wait(ctx, wcs[:]); err != nil {
		return wcs[0], err
	}
	return wcs[0], wcs[0].Err
}

// run posts requests, and waits for the last.
func (c *connection) run(ctx context.Context, requests ...verbs.SendWR) error {
	requests[len(requests)-1].Flags |= verbs.Signaled
	if _, err := c.qp.PostSend(requests...); err != nil {
		return err
	}
	_, err := await(ctx, c.sendCQ)
	return err
}

func (c *connection) report(ctx context.Context, m Message) error {
	room := c.mail.Slice(Receives*ReceiveSize, Receives*ReceiveSize+reportRoom)
	room.Buf = room.Buf[:copy(room.Buf, m.Bytes())]
	return c.run(ctx, verbs.SendWR{Op: verbs.OpSend, SGL: []verbs.SGE{room}})
}

// answer takes one message.
func (c *connection) answer(ctx context.Context) error {
	wc, err := await(ctx, c.recvCQ)
	if err != nil {
		return err
	}
	c.ledger.received++
	var command Message
	var isCommand bool
	report := Message{Op: Received, Flags: Immediate, Value: uint64(uint32(wc.Immediate))}
	if wc.Op == verbs.OpRecv {
		data := c.room(wc.ID).Buf[:wc.Len]
		report = Message{Op: Received, Length: uint32(wc.Len), STag: wc.Invalidated, Value: Digest(data)}
		command, isCommand = ParseMessage(data)
	}
	if c.holding = c.holding || command.Op == Hold; !c.holding {
		err = c.postReceive(wc.ID)
	}
	if isCommand && err == nil {
		report, err = c.obey(ctx, command)
	}
	if err != nil {
		return err
	}
	return c.report(ctx, report)
}
