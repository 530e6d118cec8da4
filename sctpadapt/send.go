package sctpadapt

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/iwarp/iwarp/internal/buffer"
	"github.com/iwarp/iwarp/llp"
)

const (
	// credit is how much memory a session may fill with chunks that wait for their turn, and
	// maxBatch how much one Flush may add.
	credit   = 128 << 10
	maxBatch = 64 << 10
	// sackRoom lets a SACK share the packet of a full segment (RFC 5043 9).
	sackRoom = 16
)

// abortSegment is RDMAP's Terminate for a local failure (RFC 5040 4.8). A Session Terminate gives
// no cause, so without this the peer would take a failure for a graceful close (RFC 5043 11.3).
var abortSegment = []byte{
	0x41, 0x47, 0, 0, 0, 0, // untagged, last; Terminate
	0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 0, // queue 2, message 1, offset 0
	0, 0, 0, 0, // RDMAP, local catastrophic error
}

// outgoing is a chunk's payload. It gets its DDP-SSN as it leaves, so that dropping one leaves
// no gap (RFC 5043 6).
type outgoing struct {
	*buffer.Slab
	function Function // 0 for a segment
}

func (o outgoing) ends() bool { return o.function == Terminate || o.function.Plain() == Reject }

func newSegment(size int, header []byte, payload [][]byte) outgoing {
	b := buffer.GetSlab(SSNSize + size)
	b.Bytes = AppendSegment(b.Bytes, 0, header)
	for _, piece := range payload {
		b.Bytes = append(b.Bytes, piece...)
	}
	return outgoing{Slab: b}
}

// MaxSegment is the size of the largest segment that SCTP does not fragment (RFC 5043 9).
func (s *Session) MaxSegment() int {
	s.maxSegment = max(s.mux.association.MaxChunk()-SSNSize-sackRoom, MinSegment)
	return s.maxSegment
}

// Send copies one segment. One that is larger than MaxSegment makes Flush fail (RFC 5043 9).
func (s *Session) Send(header []byte, payload [][]byte, _ bool) bool {
	if s.full || s.batchCost >= maxBatch {
		return false
	}
	size := len(header)
	for _, piece := range payload {
		size += len(piece)
	}
	if size > s.maxSegment && size > s.MaxSegment() {
		s.oversized = fmt.Errorf("a DDP segment of %d bytes exceeds the %d that the association takes", size, s.maxSegment)
		return true
	}
	chunk := newSegment(size, header, payload)
	s.batch, s.batchCost = append(s.batch, chunk), s.batchCost+cap(chunk.Bytes)
	return true
}

// Flush queues the batch. It has drained unless that has used up the session's credit.
func (s *Session) Flush() (drained bool, err error) {
	s.mux.mu.Lock()
	defer s.mux.mu.Unlock()
	switch {
	case s.outErr != nil:
		err = s.outErr
	case s.oversized != nil:
		err = s.oversized
	case s.ending || !s.established:
		err = fmt.Errorf("the session on stream %d is not open for sending", s.stream)
	}
	if err != nil {
		s.dropBatch()
		return false, err
	}
	for _, chunk := range s.batch {
		s.enqueue(chunk)
	}
	clear(s.batch)
	s.batch, s.batchCost = s.batch[:0], 0
	s.blocked = s.queueCost > credit
	s.full = s.blocked
	return !s.full, nil
}

func (s *Session) dropBatch() {
	for _, chunk := range s.batch {
		chunk.Release()
	}
	s.batch, s.batchCost = nil, 0
}

func (s *Session) enqueue(chunk outgoing) {
	*s.queue.Push() = chunk
	s.queueCost += cap(chunk.Bytes)
	s.ending = chunk.ends()
	s.schedule()
}

func (s *Session) dequeue() outgoing {
	chunk := *s.queue.Front()
	*s.queue.Front() = outgoing{}
	s.queue.Pop()
	s.queueCost -= cap(chunk.Bytes)
	return chunk
}

// dropQueue drops the queued segments, and with all the control messages too.
func (s *Session) dropQueue(all bool) {
	for range s.queue.Len() {
		if chunk := s.dequeue(); all || chunk.function == 0 {
			chunk.Release()
		} else {
			s.enqueue(chunk)
		}
	}
}

func (s *Session) queueControl(c *Control) {
	b := buffer.GetSlab(controlHeaderSize + llp.TermsSize + len(c.PrivateData))
	b.Bytes = c.Append(b.Bytes)
	s.enqueue(outgoing{b, c.Function})
}

// end queues the Session Terminate: with failed, in place of the segments that wait.
func (s *Session) end(failed bool) {
	if s.ending {
		return
	}
	if failed && s.established {
		s.dropQueue(false)
		s.enqueue(newSegment(len(abortSegment), abortSegment, nil))
	}
	// A Terminate in place of an answer has nothing to overtake.
	s.openingArrived = s.openingArrived || s.queue.Tail() == 0
	s.queueControl(&Control{Function: Terminate})
}

// schedule gives the session a turn, if it has a chunk for one.
func (s *Session) schedule() {
	if m := s.mux; !s.slot.scheduled && s.queue.Len() > 0 {
		s.slot.scheduled = true
		*m.turns.Push() = s.slot
		m.wakeWriter.send()
	}
}

// write sends one chunk of each session in turn, so that none waits for another's backlog.
func (m *Mux) write() {
	for m.wakeWriter.wait(m.ended) {
		for m.writeNext() { // the condition does the work
		}
	}
}

func (m *Mux) writeNext() bool {
	s, chunk, ready := m.nextTurn()
	if s == nil {
		return false
	}
	ppid := uint32(PPIDControl)
	if chunk.function == 0 {
		ppid = PPIDSegment
	}
	err := m.association.Send(Chunk{Stream: s.stream, PPID: ppid, Payload: chunk.Bytes})
	chunk.Release()
	m.sent.Add(1)
	switch {
	case err != nil:
		// If the association is ending, its receiving side is about to say why.
		if !m.ended.await(lingerTime) {
			m.association.Abort(err.Error())
		}
		<-m.ended
		return false
	case chunk.ends():
		m.locked(func() { m.requestConfirmation(s, true) })
	case ready != nil:
		ready()
	}
	return true
}

// nextTurn takes the next chunk to send. ready is set if its session has credit again.
func (m *Mux) nextTurn() (s *Session, chunk outgoing, ready func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for m.turns.Len() > 0 {
		slot := *m.turns.Front()
		m.turns.Pop()
		slot.scheduled, s = false, slot.session
		if s.queue.Len() == 0 {
			continue
		}
		if s.queue.Front().function == Terminate && !s.openingArrived {
			m.requestConfirmation(s, false) // RFC 5043 6.6
			continue
		}
		chunk = s.dequeue()
		binary.BigEndian.PutUint16(chunk.Bytes, s.ssn)
		s.ssn++
		s.endSent = chunk.ends()
		s.schedule()
		if s.blocked && s.queueCost <= credit/2 {
			s.blocked, ready = false, s.ready
		}
		return s, chunk, ready
	}
	return nil, chunk, nil
}

// confirmation is a session that waits for the acknowledgement of its first or last chunk.
type confirmation struct {
	session *Session
	last    bool
}

func (m *Mux) requestConfirmation(s *Session, last bool) {
	m.unconfirmed[s.stream] = confirmation{s, last}
	m.wakeConfirm.send()
}

func (m *Mux) confirm(ctx context.Context) {
	for m.wakeConfirm.wait(m.ended) {
		var waiting map[uint16]confirmation
		m.locked(func() { waiting, m.unconfirmed = m.unconfirmed, map[uint16]confirmation{} })
		if m.association.Confirm(ctx) != nil {
			return
		}
		m.locked(func() {
			for _, c := range waiting {
				s := c.session
				s.openingArrived, s.delivered = true, s.delivered || c.last
				s.schedule()
				s.settle()
				if c.last {
					s.awaitPeersEnd()
				}
			}
		})
	}
}
