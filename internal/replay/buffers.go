package replay

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/iwarp/iwarp/internal/capture"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
)

const (
	// guardSize keeps a word aligned behind the guard.
	guardSize = 16
	guardByte = 0xa5

	writable = verbs.AccessLocalWrite | verbs.AccessRemoteWrite
)

// flaw is what was wrong with the buffer of a message that the captured side refused.
type flaw uint8

const (
	sound flaw = iota
	missing
	short
	denied
	foreign
)

// flaws goes by the codes of RFC 5040 4.8 and RFC 5041 7.2. Any other shows in the message itself.
var flaws = map[rule.Code]flaw{
	{Layer: 0, Type: 1, Number: 0}: missing, {Layer: 1, Type: 1, Number: 0}: missing, {Layer: 1, Type: 2, Number: 2}: missing,
	{Layer: 0, Type: 1, Number: 1}: short, {Layer: 1, Type: 1, Number: 1}: short, {Layer: 1, Type: 2, Number: 5}: short,
	{Layer: 0, Type: 1, Number: 2}: denied, {Layer: 0, Type: 1, Number: 9}: denied, {Layer: 0, Type: 2, Number: 9}: denied,
	{Layer: 0, Type: 1, Number: 3}: foreign, {Layer: 1, Type: 1, Number: 2}: foreign,
}

func (u *understudy) flawOf(m *message) flaw {
	if m != u.script.culprit || m.From == u.side {
		return sound
	}
	return flaws[u.script.terminate.code]
}

// register makes a region between guard bytes, at the captured offset.
func (u *understudy) register(d *duty, size int64, offset uint64, access verbs.Access, f flaw) (*verbs.MR, error) {
	if u.size += size + segmentCost; u.size > MaxBytes {
		return nil, fmt.Errorf("the buffers that the capture implies are %w of %d MiB", capture.ErrLimit, MaxBytes>>20)
	}
	pd := u.pd
	switch f {
	case short:
		size = max(size-1, 0)
	case denied:
		access = verbs.AccessLocalWrite
	case foreign:
		var err error
		if pd, err = pd.Device().AllocPD(); u.keep(pd, err) != nil {
			return nil, err
		}
	}
	// The slack lets a word lie as far from alignment as its offset does.
	skew := int(offset % rdmap.AtomicSize)
	d.memory = bytes.Repeat([]byte{guardByte}, skew+2*guardSize+int(size)+rdmap.AtomicSize)[skew:][:2*guardSize+size]
	if offset > math.MaxUint64-uint64(size) { // no region wraps, so the message is out of bounds anywhere
		offset = uint64(skew)
	}
	mr, err := pd.RegisterMRAt(d.memory[guardSize:][:size], offset, access)
	return mr, u.keep(mr, err)
}

func (u *understudy) newDuty(m *message) (d *duty, id uint64) {
	d = &duty{message: m}
	u.duties = append(u.duties, d)
	return d, uint64(len(u.duties) - 1)
}

// result is what the response to a request brings, as it lies in memory, or nil if none is captured.
func result(request *message) []byte {
	var atomic rdmap.AtomicResponse
	switch r := request.response; {
	case r == nil:
		return nil
	case r.Ref.Op == rdmap.OpAtomicResponse && atomic.Parse(r.Payload):
		return binary.NativeEndian.AppendUint64(nil, atomic.Original)
	default:
		return r.Payload
	}
}

// prepareFor makes the receive that a played message needs.
func (u *understudy) prepareFor(m *message) error {
	op, f := m.Ref.Op, u.flawOf(m)
	if op.Invalidates() && f != short && u.script.terminate != nil && u.script.terminate.code != rule.NoBuffer.Code {
		f = sound // the flaw is the target's
	}
	if op.Tagged() || op.Queue() != rdmap.QueueSend || f == missing {
		return nil
	}
	d, id := u.newDuty(m)
	d.want = &verbs.WC{Op: verbs.OpRecv, Len: len(m.Payload), Solicited: op.Solicited()}
	if d.content = m.Payload; op.Immediate() && len(m.Payload) == rdmap.ImmediateSize {
		d.want.Op, d.want.Immediate, d.content = verbs.OpRecvImmediate, binary.BigEndian.Uint64(m.Payload), nil
	}
	mr, err := u.register(d, int64(len(m.Payload)), 0, verbs.AccessLocalWrite, f)
	if err == nil {
		u.receives = append(u.receives, verbs.RecvWR{ID: id, SGL: []verbs.SGE{mr.SGE()}})
	}
	return err
}

// prepareOwn makes the request that sends a message of the understudy's side. Its stack sends
// responses and Terminates by itself.
func (u *understudy) prepareOwn(m *message) error {
	var (
		read   rdmap.ReadRequest
		atomic rdmap.AtomicRequest
		wr     verbs.SendWR
	)
	at, _ := target(m.Segment)
	size, offset, access := int64(len(m.Payload)), uint64(0), verbs.AccessLocalWrite
	switch op := m.Ref.Op; {
	case m.unfinished || laneOf(op) != lanePosted:
		return nil
	case op == rdmap.OpWrite:
		wr.Op = verbs.OpWrite
	case op == rdmap.OpReadRequest && read.Parse(m.Payload):
		wr.Op, size, offset, access = verbs.OpRead, int64(read.Size), read.SinkOffset, u.pd.Device().ReadSinkAccess()
	case op == rdmap.OpAtomicRequest && atomic.Parse(m.Payload):
		wr.Op, wr.Atomic, size = verbs.OpFetchAdd, &verbs.Atomic{Add: atomic.Data, AddMask: atomic.Mask}, rdmap.AtomicSize
		if atomic.Op == rdmap.CmpSwap {
			wr.Op, wr.Atomic = verbs.OpCmpSwap, &verbs.Atomic{Compare: atomic.Compare, Ignore: ^atomic.CompareMask, Swap: atomic.Data, Keep: ^atomic.Mask}
		}
	case op.Immediate() && size == rdmap.ImmediateSize:
		wr.Op, wr.Immediate, size = verbs.OpImmediate, binary.BigEndian.Uint64(m.Payload), 0
	case op.Invalidates():
		wr.Op, wr.Invalidate = verbs.OpSendWithInvalidate, at.stag
	case op != rdmap.OpSend && op != rdmap.OpSendSolicited:
		u.failure = cmp.Or(u.failure, fmt.Errorf("no request gives the malformed %v in frame %d", op, m.Frame))
		return nil
	}
	d, id := u.newDuty(m)
	wr.ID, wr.Remote, d.want = id, verbs.RemoteBuffer{STag: at.stag, Offset: at.offset}, &verbs.WC{Op: wr.Op, Len: int(size)}
	if m.Ref.Op.Solicited() {
		wr.Flags = verbs.Solicited
	}
	if size > 0 {
		mr, err := u.register(d, size, offset, access, sound)
		if err != nil {
			return err
		}
		if wr.SGL, d.content = []verbs.SGE{mr.SGE()}, result(m); !isRequest(m.Ref.Op) {
			copy(mr.Bytes(), m.Payload)
		}
	}
	u.sends = append(u.sends, wr)
	return nil
}
