package follow

import (
	"bytes"
	"encoding/binary"

	"github.com/iwarp/iwarp/internal/capture"
	"github.com/iwarp/iwarp/sctpadapt"
)

const (
	dataHeaderSize  = 12
	idataHeaderSize = 16

	flagEnding    = 1
	flagBeginning = 2
	flagUnordered = 4

	// maxFragments limits the fragments that wait in one direction. Past it they become gaps.
	maxFragments = 1024
)

// dataChunk is a DATA chunk, or the user message that several make up.
type dataChunk struct {
	Origin
	tsn, ppid uint32
	stream    uint16
	flags     uint8
	// early tells that it came while a chunk sent before it was missing.
	early bool
}

func (d *dataChunk) moment() moment { return moment{d.Frame, d.Time} }
func (d *dataChunk) cost() int      { return len(d.Raw) + packetCost }

// own gives a copy that outlasts the packet.
func (d *dataChunk) own() *dataChunk {
	c := *d
	c.Raw, c.Pieces = bytes.Clone(d.Raw), append([]Piece(nil), d.Pieces...)
	return &c
}

// control decodes a session control message, if it is one and the capture has what matters of it.
func (d *dataChunk) control() (c sctpadapt.Control, legible bool, err error) {
	if d.ppid != sctpadapt.PPIDControl {
		return c, false, nil
	}
	c, err = sctpadapt.ParseControl(d.Raw)
	cut := len(d.Raw) - d.Captured
	if cut > len(c.PrivateData) {
		return c, false, nil
	}
	c.PrivateData = c.PrivateData[:len(c.PrivateData)-cut]
	return c, true, err
}

func (a *association) takeData(from int, chunk capture.Chunk, packetSize int) {
	h, value, header := &a.halves[from], chunk.Value, dataHeaderSize
	if chunk.Type == chunkIData {
		header = idataHeaderSize
	}
	// A chunk that was cut before the end of its DDP-SSN counts as missing.
	if len(value) < header || len(value) < header+sctpadapt.SSNSize && chunk.Missing > 0 || !h.tsns.add(binary.BigEndian.Uint32(value)) {
		return
	}
	raw := value[header:]
	d := &dataChunk{
		Origin: Origin{Frame: a.last.frame, Time: a.last.time, Raw: raw, Captured: len(raw)},
		tsn:    binary.BigEndian.Uint32(value), stream: binary.BigEndian.Uint16(value[4:]),
		ppid: binary.BigEndian.Uint32(value[header-4:]), flags: chunk.Flags,
	}
	if chunk.Missing > 0 {
		d.Raw = append(bytes.Clone(raw), make([]byte, chunk.Missing)...)
	}
	d.Pieces = []Piece{{d.Frame, d.Time, capture.SCTPHeaderSize + chunk.Offset + header, len(d.Raw), packetSize}}
	if d.flags&(flagBeginning|flagEnding) != flagBeginning|flagEnding {
		d = a.join(h, keyOf(chunk, d), d)
	}
	if d != nil && (d.ppid == sctpadapt.PPIDSegment || d.ppid == sctpadapt.PPIDControl || a.indicated()) {
		d.early = !h.complete()
		a.sessionOf(from, d).take(from, d)
	}
}

// fragmentKey places a fragment. Those of DATA chunks have consecutive TSNs; those of I-DATA
// chunks may lie between other messages', and are numbered within their own (RFC 8260 2.1).
type fragmentKey struct {
	stream         uint16
	unordered      bool
	message, index uint32
}

func keyOf(chunk capture.Chunk, d *dataChunk) fragmentKey {
	key := fragmentKey{stream: d.stream, unordered: d.flags&flagUnordered != 0}
	if chunk.Type == chunkData {
		key.index = d.tsn
		return key
	}
	if key.message = binary.BigEndian.Uint32(chunk.Value[8:]); d.flags&flagBeginning == 0 {
		key.index = d.ppid // only the first fragment has a PPID in that field
	}
	return key
}

// join takes a fragment, and gives the user message once all are there.
func (a *association) join(h *sctpHalf, key fragmentKey, d *dataChunk) *dataChunk {
	if h.fragments == nil || len(h.fragments) >= maxFragments {
		for _, stale := range h.fragments {
			a.account(-stale.cost())
			h.tsns.lossy = true
		}
		h.fragments = map[fragmentKey]*dataChunk{}
	}
	h.fragments[key] = d.own()
	a.account(d.cost())
	first, last := key, key
	for h.fragments[last].flags&flagEnding == 0 {
		if last.index++; h.fragments[last] == nil {
			return nil
		}
	}
	for h.fragments[first].flags&flagBeginning == 0 {
		if first.index--; h.fragments[first] == nil {
			return nil
		}
	}
	whole := *h.fragments[first]
	whole.Origin = Origin{Frame: d.Frame, Time: d.Time}
	for key = first; key.index != last.index+1; key.index++ {
		fragment := h.fragments[key]
		if whole.Whole() {
			whole.Captured += fragment.Captured
		}
		whole.Raw, whole.Pieces = append(whole.Raw, fragment.Raw...), append(whole.Pieces, fragment.Pieces...)
		a.account(-fragment.cost())
		delete(h.fragments, key)
	}
	return &whole
}

// complete reports whether the capture has all that an end is known to have sent.
func (h *sctpHalf) complete() bool { return h.tsns.complete() && len(h.fragments) == 0 }
