package udpsctp

import (
	"maps"
	"slices"

	"github.com/iwarp/iwarp/sctpadapt"
)

const (
	// maxFragmentBytes bounds the fragments that wait for the rest of their messages.
	// fragmentCost is counted for each beside its bytes.
	maxFragmentBytes = 2 << 20
	fragmentCost     = 512
)

// dataChunk is a DATA chunk of at least dataHeaderSize bytes.
type dataChunk []byte

func (c dataChunk) has(flags uint8) bool { return c[1]&flags == flags }
func (c dataChunk) tsn() uint32          { return be.Uint32(c[4:]) }
func (c dataChunk) stream() uint16       { return be.Uint16(c[8:]) }
func (c dataChunk) cost() int            { return len(c) + fragmentCost }

func (c dataChunk) message() sctpadapt.Chunk {
	return sctpadapt.Chunk{Stream: c.stream(), PPID: be.Uint32(c[12:]), Ordered: !c.has(flagUnordered), Payload: c[dataHeaderSize:]}
}

// fragments joins messages (RFC 9260 6.9). The library would do that in the receive window that
// all streams share, so that one stream could stop the others.
type fragments struct {
	byTSN map[uint32]dataChunk
	cost  int
}

// add takes a chunk that is no duplicate, and gives the message that it completes.
func (f *fragments) add(chunk dataChunk) (message sctpadapt.Chunk, ok bool) {
	if chunk.has(flagsWhole) {
		return chunk.message(), true
	}
	if f.byTSN == nil {
		f.byTSN = map[uint32]dataChunk{}
	}
	f.byTSN[chunk.tsn()] = slices.Clone(chunk)
	f.cost += chunk.cost()
	if last, ok := f.walk(chunk, 1, flagEnd); ok {
		if first, ok := f.walk(chunk, ^uint32(0), flagBegin); ok {
			return f.join(first, last), true
		}
	}
	if f.cost > maxFragmentBytes {
		return sctpadapt.Chunk{Stream: f.evict(), Oversized: true}, true
	}
	return message, false
}

// walk follows consecutive TSNs to the fragment that has flag.
func (f *fragments) walk(from dataChunk, step uint32, flag uint8) (tsn uint32, ok bool) {
	for chunk := from; chunk != nil && chunk.stream() == from.stream(); chunk = f.byTSN[chunk.tsn()+step] {
		if chunk.has(flag) {
			return chunk.tsn(), true
		}
	}
	return 0, false
}

func (f *fragments) join(first, last uint32) sctpadapt.Chunk {
	message := f.byTSN[first].message()
	message.Payload = nil
	for tsn := first; tsn != last+1; tsn++ {
		message.Payload = append(message.Payload, f.byTSN[tsn][dataHeaderSize:]...)
		f.cost -= f.byTSN[tsn].cost()
		delete(f.byTSN, tsn)
	}
	if len(message.Payload) > sctpadapt.MaxMessage {
		return sctpadapt.Chunk{Stream: message.Stream, Oversized: true}
	}
	return message
}

// evict drops the fragments of the stream that holds the most.
func (f *fragments) evict() (stream uint16) {
	held := map[uint16]int{}
	for _, chunk := range f.byTSN {
		if held[chunk.stream()] += chunk.cost(); held[chunk.stream()] > held[stream] {
			stream = chunk.stream()
		}
	}
	f.cost -= held[stream]
	maps.DeleteFunc(f.byTSN, func(_ uint32, chunk dataChunk) bool { return chunk.stream() == stream })
	return stream
}
