package capture

import (
	"iter"
	"slices"
	"sync"
)

const (
	batchPackets = 1024
	batchCount   = 4
	// smallPayload is the mean size below which unwrapping a packet on another core saves more than
	// it costs to bring its bytes over.
	smallPayload = 256
	batchBytes   = batchPackets * smallPayload
)

// batch is packets on their way between goroutines, and the error that follows them, if any.
type batch struct {
	packets  []Packet
	payloads []byte
	err      error
}

// All yields what [Reader.Next] gives, up to and including its error. With ahead, it may read on
// another goroutine until the loop ends, and hold packets back: that is faster, but not for
// following a pipe.
func (r *Reader) All(ahead bool) iter.Seq2[*Packet, error] {
	return func(yield func(*Packet, error) bool) {
		for {
			size := 0
			for range batchPackets {
				p, err := r.Next()
				if !yield(p, err) || err != nil {
					return
				}
				size += len(p.Payload)
			}
			if ahead && size < batchBytes && !r.readAhead(yield) {
				return
			}
		}
	}
}

// readAhead yields packets for as long as they are small, and reports whether to go on.
func (r *Reader) readAhead(yield func(*Packet, error) bool) bool {
	empty, full := make(chan *batch, batchCount), make(chan *batch, batchCount)
	for i := range r.batches {
		b := &r.batches[i]
		b.packets, b.payloads = slices.Grow(b.packets[:0], batchPackets), slices.Grow(b.payloads[:0], batchBytes)
		empty <- b
	}
	var reading sync.WaitGroup
	defer reading.Wait()
	defer close(empty)
	reading.Go(func() {
		defer close(full)
		for b := range empty {
			small := b.fill(r)
			if full <- b; !small {
				return
			}
		}
	})
	for b := range full {
		for i := range b.packets {
			if !yield(&b.packets[i], nil) {
				return false
			}
		}
		if b.err != nil {
			yield(nil, b.err)
			return false
		}
		empty <- b
	}
	return true
}

// fill reports whether the batch has its number of packets, before its bytes or an error.
func (b *batch) fill(r *Reader) bool {
	b.packets, b.payloads = b.packets[:0], b.payloads[:0]
	for len(b.packets) < batchPackets {
		p, err := r.Next()
		if b.err = err; err != nil {
			return false
		}
		start := len(b.payloads)
		b.payloads, b.packets = append(b.payloads, p.Payload...), append(b.packets, *p)
		if b.packets[len(b.packets)-1].Payload = b.payloads[start:]; len(b.payloads) > batchBytes {
			return false
		}
	}
	return true
}
