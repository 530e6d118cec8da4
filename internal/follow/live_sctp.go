package follow

import (
	"encoding/binary"
	"net/netip"
	"time"

	"github.com/iwarp/iwarp/internal/capture"
	"github.com/iwarp/iwarp/sctpadapt"
)

// Association is an SCTP association whose chunks the caller has, as a proxy does.
type Association struct {
	association *association
	tsns        [2]uint32
}

// Association starts to follow one from its first chunk, on the terms of [Follower.Stream].
func (f *Follower) Association(transport capture.Transport, client, server netip.AddrPort) *Association {
	a := &association{follower: f, key: flowKey{transport, [2]netip.AddrPort{client, server}}, sessions: map[uint16]*sctpSession{}}
	for end, address := range a.key.ends {
		a.halves[end] = sctpHalf{address: address, seen: true, tsns: tsnSet{known: true}}
	}
	return &Association{association: a}
}

func (l *Association) tick(at time.Time) {
	f := l.association.follower
	f.tick(f.frame+1, at)
	l.association.last = moment{f.frame, at}
}

// Feed takes the next chunk that the client or the server has sent, and keeps nothing of it.
func (l *Association) Feed(from Side, chunk sctpadapt.Chunk, at time.Time) {
	l.tick(at)
	data := capture.Chunk{Type: chunkData, Flags: flagBeginning | flagEnding}
	if !chunk.Ordered {
		data.Flags |= flagUnordered
	}
	for _, word := range []uint32{l.tsns[from], uint32(chunk.Stream) << 16, chunk.PPID} {
		data.Value = binary.BigEndian.AppendUint32(data.Value, word)
	}
	data.Value = append(data.Value, chunk.Payload...)
	l.tsns[from]++
	l.association.take(int(from), data, capture.SCTPHeaderSize+len(data.Value))
}

// End tells that a side has shut the association down, or has aborted it.
func (l *Association) End(from Side, reset bool, at time.Time) {
	l.tick(at)
	kind := uint8(chunkShutdown)
	if reset {
		kind = chunkAbort
	}
	l.association.take(int(from), capture.Chunk{Type: kind}, 0)
}

// Close comes last, and once.
func (l *Association) Close() { l.association.finish() }
