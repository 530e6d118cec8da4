package verbs

import (
	"fmt"
	"hash/crc32"
	"runtime/debug"
	"slices"
)

// posting is a request that owns its memory, as an [Auditor] sees it. That lasts until the
// application can know that the RNIC has done with it, however early the RNIC really had.
type posting struct {
	qp       *QP // nil on an SRQ
	id       uint64
	op       Opcode
	position uint32 // it is over when its queue has freed so many slots
	list     []SGE
	origin   origin
	// silent is an unsignalled Send or Write, which an answer from the peer also ends.
	silent bool
	// watched is set while the memory has to keep its digest.
	watched bool
	digest  uint32
}

// postedSend needs qp.mu.
func (a *Auditor) postedSend(qp *QP, wr *SendWR) {
	if wr.Flags&Inline != 0 || len(wr.SGL) == 0 || qp.stream.Err() != nil {
		return
	}
	p := posting{qp: qp, id: wr.ID, op: wr.Op, position: qp.send.posted, list: slices.Clone(wr.SGL), origin: here()}
	a.mu.Lock()
	defer a.mu.Unlock()
	if !fetchingOps.has(wr.Op) {
		p.silent = wr.Flags&Signaled == 0 && !qp.config.SignalAll
		p.digest, p.watched = digestOf(p.list)
	}
	a.sends[&qp.send.slots] = append(a.sends[&qp.send.slots], p)
}

// postedReceive needs the queue's lock.
func (a *Auditor) postedReceive(qp *QP, queue *slots, wr *RecvWR) {
	if qp != nil && qp.stream.Err() != nil {
		return
	}
	p := posting{qp: qp, id: wr.ID, op: OpRecv, position: queue.posted, list: slices.Clone(wr.SGL), origin: here()}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.receives[queue] = append(a.receives[queue], p)
}

// polled ends the requests that the completions tell of.
func (a *Auditor) polled(wcs []WC) {
	a.mu.Lock()
	defer a.mu.Unlock()
	answered := false
	for i := range wcs {
		wc := &wcs[i]
		switch queue := wc.QP.queueOf(wc.Op); {
		case wc.Op < OpRecv:
			a.endFreed(a.sends, &queue.slots)
		case queue.shared == nil:
			a.endFreed(a.receives, &queue.slots)
		default: // an SRQ's receives complete in any order
			shared := a.receives[queue.shared]
			if at := slices.IndexFunc(shared, func(p posting) bool { return p.id == wc.ID }); at >= 0 {
				a.receives[queue.shared] = slices.Delete(shared, at, at+1)
			}
		}
		answered = answered || wc.Op >= OpRecv
	}
	if answered {
		a.endIf(a.sends, func(p *posting) bool { return p.silent })
	}
}

// answered ends the unsignalled requests, for an application that looks for a Write's last byte.
func (a *Auditor) answered() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.endIf(a.sends, func(p *posting) bool { return p.silent })
}

// placing runs before the RNIC itself changes memory, which is no mistake of the application's.
// An unasked change, by a Write or an atomic, is an answer that the application may be spinning on.
func (a *Auditor) placing(device *Device, bytes []byte, unasked bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	overlaps := func(sge SGE) bool {
		start, other := addressOf(sge.Buf), addressOf(bytes)
		return start < other+uintptr(len(bytes)) && other < start+uintptr(len(sge.Buf))
	}
	a.endIf(a.sends, func(p *posting) bool {
		if p.watched && slices.ContainsFunc(p.list, overlaps) {
			a.verify(p)
		}
		return unasked && p.silent && p.qp.pd.device == device
	})
}

// stopped ends the requests of a QP that has flushed them.
func (a *Auditor) stopped(qp *QP) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.endIf(a.sends, func(p *posting) bool { return p.qp == qp })
	delete(a.receives, &qp.recv.slots)
}

// deregistered reports the first request that names mr, and forgets them all. It needs a.mu.
func (a *Auditor) deregistered(mr *MR) {
	reported := false
	names := func(p *posting) bool {
		if !slices.ContainsFunc(p.list, func(sge SGE) bool { return sge.MR == mr && len(sge.Buf) > 0 }) {
			return false
		}
		if p.watched = false; !reported {
			reported = true
			a.Report(&Mistake{ErrRegionInUse, fmt.Sprintf(
				"%s was closed under the %v; first poll that request's completion, or close its queue", mr.describe(), p), mr, p.origin.String()})
		}
		return true
	}
	a.endIf(a.sends, names)
	a.endIf(a.receives, names)
}

func (a *Auditor) endFreed(queues map[*slots][]posting, queue *slots) {
	postings, freed := queues[queue], queue.freed.Load()
	for ; len(postings) > 0 && int32(freed-postings[0].position) >= 0; postings = postings[1:] {
		a.verify(&postings[0])
	}
	if queues[queue] = postings; len(postings) == 0 {
		delete(queues, queue)
	}
}

func (a *Auditor) endIf(queues map[*slots][]posting, over func(*posting) bool) {
	for queue, postings := range queues {
		kept := postings[:0]
		for i := range postings {
			if over(&postings[i]) {
				a.verify(&postings[i])
			} else {
				kept = append(kept, postings[i])
			}
		}
		if queues[queue] = kept; len(kept) == 0 {
			delete(queues, queue)
		}
	}
}

// verify ends the watch on a request's memory.
func (a *Auditor) verify(p *posting) {
	if !p.watched {
		return
	}
	p.watched = false
	if digest, readable := digestOf(p.list); digest == p.digest && readable {
		return
	}
	until := "its completion"
	if p.silent {
		until = "a later completion or receive"
	}
	a.Report(&Mistake{ErrBufferChanged, fmt.Sprintf(
		"the memory of the %v belongs to the RNIC until %s has been polled; wait for that, or post it inline", p, until), p.qp, p.origin.String()})
}

func (p *posting) String() string {
	if p.qp == nil {
		return fmt.Sprintf("%v with ID %d on an SRQ", p.op, p.id)
	}
	return fmt.Sprintf("%v with ID %d on QP %d", p.op, p.id, p.qp.number)
}

// digestOf survives memory that a C program has unmapped.
func digestOf(list []SGE) (digest uint32, readable bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { readable = recover() == nil }()
	for _, sge := range list {
		digest = crc32.Update(digest, crc32.IEEETable, sge.Buf)
	}
	return digest, true
}
