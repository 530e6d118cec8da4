// Package ring is a first-in, first-out queue that reuses its slots.
package ring

// Ring grows to the greatest length that it has had, and then allocates no more. Each entry
// keeps its position, counted from the first entry ever pushed. The zero value is empty.
type Ring[T any] struct {
	slots      []T
	head, tail uint64
}

// Len is the number of entries.
func (r *Ring[T]) Len() int { return int(r.tail - r.head) }

// Head is the position of the oldest entry.
func (r *Ring[T]) Head() uint64 { return r.head }

// Tail is the position that the next entry will have.
func (r *Ring[T]) Tail() uint64 { return r.tail }

// At is the entry at a position. The pointer is good until the next Push.
func (r *Ring[T]) At(position uint64) *T { return &r.slots[position&uint64(len(r.slots)-1)] }

// Front is the oldest entry.
func (r *Ring[T]) Front() *T { return r.At(r.head) }

// Pop removes the oldest entry and leaves its slot as it is.
func (r *Ring[T]) Pop() { r.head++ }

// Push adds an entry. Its slot still holds an earlier value, whose storage the caller may reuse.
func (r *Ring[T]) Push() *T {
	if r.Len() == len(r.slots) {
		r.grow()
	}
	r.tail++
	return r.At(r.tail - 1)
}

func (r *Ring[T]) grow() {
	old := *r
	r.slots = make([]T, max(2, 2*len(old.slots)))
	for i := r.head; i != r.tail; i++ {
		*r.At(i) = *old.At(i)
	}
}
