package replay

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/rdmap"
)

const (
	stagSize, offsetSize = 4, 8
	// scanned is how far into a payload advertisements are looked for.
	scanned = 64 << 10
	// reach is how many bytes may lie between an advertised STag and its offset.
	reach = 24
	// remembered is how many buffers of one STag are known at once.
	remembered = 1024
)

var byteOrders = []binary.ByteOrder{binary.BigEndian, binary.LittleEndian}

// place is a byte of tagged memory.
type place struct {
	stag   ddp.STag
	offset uint64
}

// target gives the place in its receiver's memory that a message names, if it names one. A Read
// Response is left out: its request has said where it goes.
func target(s peer.Segment) (at place, ok bool) {
	var read rdmap.ReadRequest
	var atomic rdmap.AtomicRequest
	switch op := s.Op(); {
	case op == rdmap.OpWrite:
		return place{s.STag, s.Offset}, len(s.Payload) > 0
	case op == rdmap.OpReadRequest && read.Parse(s.Payload):
		return place{read.SourceSTag, read.SourceOffset}, read.Size > 0
	case op == rdmap.OpAtomicRequest && atomic.Parse(s.Payload):
		return place{atomic.STag, atomic.Offset}, true
	case op.Invalidates():
		return place{stag: ddp.STag(s.ULPWord)}, true
	}
	return at, false
}

// retarget makes a message that has a [target] name another.
func retarget(s *peer.Segment, to place) {
	switch s.Op() {
	case rdmap.OpWrite:
		s.STag, s.Offset = to.stag, to.offset
	case rdmap.OpReadRequest:
		editRead(s, func(r *rdmap.ReadRequest) { r.SourceSTag, r.SourceOffset = to.stag, to.offset })
	case rdmap.OpAtomicRequest:
		editAtomic(s, func(r *rdmap.AtomicRequest) { r.STag, r.Offset = to.stag, to.offset })
	default:
		s.ULPWord = uint32(to.stag)
	}
}

// editRead and editAtomic change a copy of the payload, if that holds a request.
func editRead(s *peer.Segment, edit func(*rdmap.ReadRequest)) {
	if r := new(rdmap.ReadRequest); r.Parse(s.Payload) {
		edit(r)
		s.Payload = append(r.Append(nil), s.Payload[rdmap.ReadRequestSize:]...)
	}
}

func editAtomic(s *peer.Segment, edit func(*rdmap.AtomicRequest)) {
	if r := new(rdmap.AtomicRequest); r.Parse(s.Payload) {
		edit(r)
		s.Payload = append(r.Append(nil), s.Payload[rdmap.AtomicRequestSize:]...)
	}
}

// buffer is the start of one of the live side's buffers, in the capture and now.
type buffer struct {
	captured, live place
	// order is how it was advertised, and offsetAt where the offset stood from the STag, or 0.
	order    binary.ByteOrder
	offsetAt int
}

// memory learns where the live side now has the buffers that it had in the capture.
type memory struct {
	// used has the sorted offsets at which the capture uses each of the live side's STags.
	used map[ddp.STag][]uint64
	// own has the played side's STags, which may have the same values.
	own map[ddp.STag]bool
	// advertised and sinks are by captured STag, the latest last.
	advertised, sinks map[ddp.STag][]buffer
}

func newMemory(s *Script, played follow.Side) *memory {
	mem := &memory{
		used: map[ddp.STag][]uint64{}, own: map[ddp.STag]bool{}, advertised: map[ddp.STag][]buffer{}, sinks: map[ddp.STag][]buffer{},
	}
	note := func(at place, owner follow.Side) {
		if owner == played {
			mem.own[at.stag] = true
		} else {
			mem.used[at.stag] = append(mem.used[at.stag], at.offset)
		}
	}
	for _, m := range s.messages {
		if at, ok := target(m.Segment); ok {
			note(at, m.From.Peer())
		}
		if r := new(rdmap.ReadRequest); m.Ref.Op == rdmap.OpReadRequest && r.Parse(m.Payload) && r.Size > 0 {
			note(place{r.SinkSTag, r.SinkOffset}, m.From)
		}
	}
	for _, offsets := range mem.used {
		slices.Sort(offsets)
	}
	return mem
}

func remember(known map[ddp.STag][]buffer, b buffer) {
	list := slices.DeleteFunc(known[b.captured.stag], func(old buffer) bool { return old.captured == b.captured })
	known[b.captured.stag] = append(list[max(0, len(list)+1-remembered):], b)
}

// resolve gives the live place for a captured one, by the nearest buffer that starts before it.
func (mem *memory) resolve(at place) (live place, known bool) {
	list := mem.advertised[at.stag]
	if len(list) == 0 {
		list = mem.sinks[at.stag]
	}
	if len(list) == 0 {
		return at, false
	}
	b := slices.MinFunc(list, func(a, b buffer) int { return cmp.Compare(at.offset-a.captured.offset, at.offset-b.captured.offset) })
	return place{b.live.stag, b.live.offset + at.offset - b.captured.offset}, true
}

// learn finds the buffers that a captured payload of the live side advertised, and reads their
// present values from the same places of the live payload. It gives the captured one with those.
func (mem *memory) learn(captured, live []byte) []byte {
	size := min(len(captured), len(live), scanned)
	if len(mem.used) == 0 || len(captured) != len(live) || bytes.Equal(captured[:size], live[:size]) {
		return captured
	}
	expected := slices.Clone(captured)
	for at := 0; at+stagSize <= size; at++ {
		for _, order := range byteOrders {
			stag := ddp.STag(order.Uint32(captured[at:]))
			if mem.used[stag] == nil || stag == 0 {
				continue
			}
			b := buffer{captured: place{stag: stag}, live: place{stag: ddp.STag(order.Uint32(live[at:]))}, order: order}
			if mem.findOffset(&b, captured, live, at); b.captured == b.live {
				continue
			}
			remember(mem.advertised, b)
			copy(expected[at:], live[at:at+stagSize])
			if b.offsetAt != 0 {
				copy(expected[at+b.offsetAt:], live[at+b.offsetAt:][:offsetSize])
			}
			break
		}
	}
	return expected
}

// findOffset looks beside an STag for eight bytes that give the start of a buffer which the capture
// uses. Several may: offsets can start at 0, and zeros are common. Then it is the place that
// explains the most changed bytes, and after that the one nearest to its use and to the STag.
func (mem *memory) findOffset(b *buffer, captured, live []byte, stagAt int) {
	used := mem.used[b.captured.stag]
	var best []uint64
	for at := max(0, stagAt-reach-offsetSize); at <= min(len(captured)-offsetSize, stagAt+stagSize+reach); at++ {
		distance := max(stagAt-at-offsetSize, at-stagAt-stagSize)
		if distance < 0 {
			continue
		}
		var same uint64
		for i := range offsetSize {
			same += count(captured[at+i] == live[at+i])
		}
		for _, order := range byteOrders {
			start := order.Uint64(captured[at:])
			next, _ := slices.BinarySearch(used, start)
			if next == len(used) || used[next]-start > math.MaxUint32 {
				continue
			}
			// A small number may be anything, but a large one so near to a use is an address.
			rank := []uint64{count(start <= math.MaxUint32), same, used[next] - start, count(order != b.order), uint64(distance)}
			if best == nil || slices.Compare(rank, best) < 0 {
				best, b.captured.offset, b.live.offset, b.offsetAt = rank, start, order.Uint64(live[at:]), at-stagAt
			}
		}
	}
}

func count(condition bool) uint64 {
	if condition {
		return 1
	}
	return 0
}

// echo rewrites a payload of the played side that repeats an advertisement of the live side's,
// as the reply to an RPC does. A small STag is left alone, since it looks like any number.
func (mem *memory) echo(payload []byte) []byte {
	if len(mem.advertised) == 0 {
		return payload
	}
	rewritten := slices.Clone(payload)
	for at := 0; at+stagSize <= min(len(payload), scanned); at++ {
		for _, order := range byteOrders {
			stag := ddp.STag(order.Uint32(payload[at:]))
			for _, b := range mem.advertised[stag] {
				if mem.own[stag] || b.order != order || bytes.Count(payload[at:at+stagSize], []byte{0}) > 2 {
					continue
				}
				order.PutUint32(rewritten[at:], uint32(b.live.stag))
				if at := at + b.offsetAt; b.offsetAt != 0 && at >= 0 && at+offsetSize <= len(payload) && order.Uint64(payload[at:]) == b.captured.offset {
					order.PutUint64(rewritten[at:], b.live.offset)
				}
			}
		}
	}
	return rewritten
}
