// Package engine decides which goroutine moves a connection's bytes, and when.
//
// The connections of a completion queue form a [Group], with an epoll set of its own. Whoever
// polls the queue makes a pass over the set. When nobody does, the group's goroutine does: it
// sleeps on a second, outer epoll descriptor that holds only the set. An application that keeps
// polling takes a lease, which unhooks the set from the outer descriptor so that packets stop
// waking a thread. The lease ends when the application waits, or has not polled for leaseTime.
package engine

import (
	"sync"
	"sync/atomic"
	"time"
)

// Activity is what one call to a connection's progress function achieved.
type Activity uint8

const (
	// Moved means that bytes were received or sent.
	Moved Activity = 1 << iota
	// Bulk means so many that more are likely to follow at once.
	Bulk
	// Completed means that the application has something new to look at.
	Completed
)

// Connection is what a group drives.
type Connection interface {
	// Progress receives and sends what it can without blocking.
	Progress() Activity
	// Flush sends what was gathered.
	Flush()
	// Fail ends a connection that can no longer be watched.
	Fail(cause error)
}

// Group is a set of connections that are polled together. Its goroutine and descriptors exist
// only while it has members.
type Group struct {
	Engine *Engine

	mu       sync.Mutex
	set      atomic.Pointer[set]
	sleepers atomic.Int32
}

// Member is a connection's place in a group. Its owner makes one call at a time.
type Member struct {
	connection  Connection
	set         *set
	fd          int
	read, write bool
	gathered    atomic.Bool
	restUntil   atomic.Int64 // by [Now]
}

// Add starts to drive the connection whenever fd is readable.
func (g *Group) Add(fd int, c Connection) (*Member, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := g.set.Load()
	if s == nil {
		poller, err := newPoller()
		if err != nil {
			return nil, err
		}
		s = &set{group: g, poller: poller, members: map[int]*Member{}}
		g.set.Store(s)
		g.Engine.Running.Go(s.run)
	}
	m := &Member{connection: c, set: s, fd: fd, read: true}
	if err := s.add(m); err != nil {
		g.dropIfEmpty(s)
		return nil, err
	}
	return m, nil
}

func (g *Group) dropIfEmpty(s *set) {
	if s.empty() {
		g.set.Store(nil)
		s.stopped.Store(true)
		s.wake()
	}
}

// Remove takes the member out of its group, before its descriptor is closed. A pass that is
// under way may still call the connection once more.
func (m *Member) Remove() {
	g := m.set.group
	g.mu.Lock()
	defer g.mu.Unlock()
	m.set.remove(m)
	g.dropIfEmpty(m.set)
}

// Want says which readiness of the descriptor calls for progress.
func (m *Member) Want(read, write bool) {
	if read != m.read || write != m.write {
		m.set.want(m, read, write)
	}
}

// Gather asks for a Flush: by the next poll if the application is polling, and otherwise by the
// group's goroutine, at once.
func (m *Member) Gather() {
	if !m.gathered.Load() {
		m.gathered.Store(true)
		m.set.gather(m)
	}
}

// backlogTime after its last batch, a member is taken to wait for its peer and not for a turn.
const backlogTime = 500 * time.Microsecond

// Backlog notes that the member has just sent a batch, and has more.
func (m *Member) Backlog(now time.Duration) {
	m.set.backlogged.Store(m)
	m.set.backloggedAt.Store(int64(now))
}

// Crowded reports that other members wait for a turn to send.
func (m *Member) Crowded() bool {
	s := m.set
	if n := s.gatheredLen.Load(); n > 1 || n == 1 && !m.gathered.Load() {
		return true
	}
	other := s.backlogged.Load()
	return other != nil && other != m && Now()-time.Duration(s.backloggedAt.Load()) < backlogTime
}

// Rest puts off the next turn of a lone member until the given time, which is too near to sleep.
func (m *Member) Rest(until time.Duration) {
	if until != 0 {
		m.restUntil.Store(int64(until))
	}
}

func (m *Member) rest() {
	for until := time.Duration(m.restUntil.Swap(0)); Now() < until; { //nolint:revive // spins
	}
}

// Sleep hands the group to its goroutine until Wake: the caller is going to block.
func (g *Group) Sleep() {
	g.sleepers.Add(1)
	g.handBack()
}

func (g *Group) handBack() {
	if s := g.set.Load(); s != nil {
		s.endLease()
	}
}

// Wake ends a Sleep.
func (g *Group) Wake() { g.sleepers.Add(-1) }
