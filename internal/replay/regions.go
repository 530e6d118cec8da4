package replay

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/verbs"
)

// maxHole is the most unused bytes in a row that a region spans.
const maxHole = 1 << 20

// span is a range of tagged offsets. The zero value is empty.
type span struct{ from, to uint64 }

func (s span) overlaps(o span) bool { return s.from < o.to && o.from < s.to }

func (s span) join(o span) span {
	if s == (span{}) {
		return o
	}
	return span{min(s.from, o.from), max(s.to, o.to)}
}

// use is what a played message does to the understudy's tagged memory.
type use struct {
	*message
	span
	access verbs.Access
	// before is what its bytes must hold for the captured response, and after what it leaves in them.
	before, after []byte
	region        *region
	// waits tells that it may disturb earlier uses of its region, or be disturbed by them.
	waits bool
}

// region stands for an STag between invalidations, or for a part of it that is far from the rest.
type region struct {
	span
	access verbs.Access
	mr     *verbs.MR
	// uses are in the order of the capture. The first few have been checked.
	uses    []*use
	checked int
}

func newUse(m *message, offset uint64) *use {
	var (
		read   rdmap.ReadRequest
		atomic rdmap.AtomicRequest
		size   uint64
	)
	x := &use{message: m, access: verbs.AccessRemoteInvalidate, before: result(m)}
	switch op := m.Ref.Op; {
	case op == rdmap.OpWrite:
		size, x.access, x.after = uint64(len(m.Payload)), writable, m.Payload
	case op == rdmap.OpReadRequest && read.Parse(m.Payload):
		size, x.access = uint64(read.Size), verbs.AccessRemoteRead
	case op == rdmap.OpAtomicRequest && atomic.Parse(m.Payload):
		if size, x.access = rdmap.AtomicSize, verbs.AccessLocalWrite|verbs.AccessRemoteAtomic; len(x.before) == rdmap.AtomicSize {
			x.after = binary.NativeEndian.AppendUint64(nil, atomic.Apply(binary.NativeEndian.Uint64(x.before)))
		}
	}
	x.span = span{offset, offset + size}
	return x
}

// in gives its part of the bytes of its region, or of a copy of them.
func (x *use) in(memory []byte) []byte {
	return memory[x.from-x.region.from : min(x.to-x.region.from, uint64(len(memory)))]
}

// rebuild registers the regions that the played messages name.
func (u *understudy) rebuild(played []*message) error {
	var stretches [][]*use
	open, invalidation, stale := map[ddp.STag]int{}, map[ddp.STag]*message{}, map[*message]*message{}
	spare := MaxBytes - u.size
	for _, m := range played {
		at, ok := target(m.Segment)
		if !ok {
			continue
		}
		if u.flawOf(m) == missing {
			u.targets[m] = place{0, at.offset} // no region has STag 0
			if !m.Ref.Op.Invalidates() {
				stale[m] = invalidation[at.stag]
			}
			continue
		}
		x := newUse(m, at.offset)
		u.uses[m], spare = x, spare-int64(x.to-x.from)-segmentCost
		switch i, known := open[at.stag]; {
		case u.uncertain(m) || x.to < x.from:
			stretches = append(stretches, []*use{x})
		case known:
			if last := stretches[i][len(stretches[i])-1]; m.Ref.Op.Invalidates() {
				x.span = span{last.from, last.from}
			}
			stretches[i] = append(stretches[i], x)
		default:
			open[at.stag], stretches = len(stretches), append(stretches, []*use{x})
		}
		if m.Ref.Op.Invalidates() {
			invalidation[at.stag] = m
			delete(open, at.stag)
		}
	}
	for _, stretch := range stretches {
		for _, r := range divide(stretch, &spare) {
			if err := u.build(r); err != nil {
				return err
			}
		}
	}
	for m, by := range stale {
		u.targets[m] = place{u.targets[by].stag, u.targets[m].offset}
	}
	return nil
}

// divide gives one region for the uses, or more if a hole is too large or there is no memory to spare for it.
func divide(uses []*use, spare *int64) (regions []*region) {
	var r *region
	for _, x := range slices.SortedStableFunc(slices.Values(uses), func(a, b *use) int { return cmp.Compare(a.from, b.from) }) {
		if r != nil && x.from-min(x.from, r.to) <= uint64(max(0, min(*spare, maxHole))) {
			*spare -= int64(x.from - min(x.from, r.to))
			r.to = max(r.to, x.to)
		} else {
			r = &region{span: x.span}
			regions = append(regions, r)
		}
		x.region, r.access = r, r.access|x.access
	}
	for _, x := range uses {
		x.region.uses = append(x.region.uses, x)
	}
	return regions
}

// build registers a region, and finds which of its uses must wait for those before.
func (u *understudy) build(r *region) (err error) {
	first := r.uses[0].message
	d, _ := u.newDuty(first)
	if r.mr, err = u.register(d, int64(r.to-r.from), r.from, r.access, u.flawOf(first)); err != nil {
		return err
	}
	u.regions = append(u.regions, r)
	var ever, lately span
	for i, x := range r.uses {
		u.targets[x.message] = place{r.mr.STag(), x.from}
		switch {
		case i > 0 && x.repeats(r.uses[i-1]):
		case i > 0 && x.Ref.Op.Invalidates(), x.overlaps(lately), x.before != nil && x.overlaps(ever):
			x.waits, lately = true, span{}
		default:
			copy(x.in(r.mr.Bytes()), x.before)
		}
		ever, lately = ever.join(x.span), lately.join(x.span)
	}
	return nil
}

// repeats reports whether it is the same Read or Write again.
func (x *use) repeats(last *use) bool {
	return x.span == last.span && (x.before == nil || x.after == nil) && bytes.Equal(x.before, last.before) && bytes.Equal(x.after, last.after)
}

// admit checks what the uses before x have left, and then changes the memory as the captured
// application must have. Our stack must have finished with them.
func (u *understudy) admit(x *use, result *Result) {
	r := x.region
	// Registering anew hands the memory over from the stack's goroutines, and then back.
	handOver := func() { u.failure = cmp.Or(u.failure, r.mr.Reregister(u.pd, r.mr.Bytes(), r.from, r.access)) }
	handOver()
	for ; r.uses[r.checked] != x; r.checked++ {
		if done := r.uses[r.checked]; done.after != nil {
			done.compare(done.after, done.in(r.mr.Bytes()), result)
		}
	}
	copy(x.in(r.mr.Bytes()), x.before)
	handOver()
}

// confirm holds the whole region against what its uses leave, in their order.
func (r *region) confirm(result *Result) {
	want := bytes.Repeat([]byte{guardByte}, len(r.mr.Bytes()))
	for _, x := range r.uses {
		copy(x.in(want), x.before)
		result.Placed += int64(copy(x.in(want), x.after))
	}
	r.uses[len(r.uses)-1].compare(want, r.mr.Bytes(), result)
}

func (x *use) compare(want, got []byte, result *Result) {
	if !bytes.Equal(want, got) {
		result.differ(x.Frame, firstChange(want, got), "on our stack, the %v's %v left other bytes in its buffer", x.From, x.Ref.Op)
	}
}
