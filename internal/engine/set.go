package engine

import (
	"sync"
	"sync/atomic"
)

// set is a group's state from its first member's arrival to its last one's departure.
type set struct {
	group   *Group
	poller  *poller
	stopped atomic.Bool

	mu          sync.Mutex
	members     map[int]*Member
	lone        atomic.Pointer[Member] // the member, if there is just one
	gathered    []*Member
	gatheredLen atomic.Int32
	burstSince  atomic.Int64 // when the first was gathered since the application's last pass, or 0
	// backlogged is the last member to send a batch and have more, and backloggedAt when.
	backlogged   atomic.Pointer[Member]
	backloggedAt atomic.Int64

	// driving is held for a pass, and guards the slices that it uses.
	driving  sync.Mutex
	flushing []*Member
	ready    []*Member

	backoff backoff // of the goroutine

	lease
	watch
}

func (s *set) add(m *Member) (err error) {
	s.rehook(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if err = s.poller.add(m.fd, m.read, m.write); err == nil {
			s.members[m.fd] = m
			s.findLone()
		}
	})
	return err
}

func (s *set) remove(m *Member) {
	s.rehook(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if m == s.unwatched {
			s.unwatched = nil
		} else {
			s.poller.remove(m.fd)
		}
		s.backlogged.CompareAndSwap(m, nil)
		delete(s.members, m.fd)
		s.findLone()
	})
}

func (s *set) empty() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.members) == 0
}

func (s *set) findLone() {
	var lone *Member
	if len(s.members) == 1 {
		for _, lone = range s.members { //nolint:revive // takes the only value
		}
	}
	s.lone.Store(lone)
}

func (s *set) gather(m *Member) {
	s.mu.Lock()
	s.gathered = append(s.gathered, m)
	if s.burstSince.Load() == 0 {
		s.burstSince.Store(int64(Now()))
	}
	first := s.gatheredLen.Add(1) == 1
	s.mu.Unlock()
	if first && !s.leased.Load() {
		s.wake()
	}
}

// flush needs s.driving.
func (s *set) flush() {
	s.mu.Lock()
	s.flushing, s.gathered = s.gathered, s.flushing[:0]
	s.gatheredLen.Store(0)
	s.mu.Unlock()
	for _, m := range s.flushing {
		m.gathered.Store(false)
		m.connection.Flush()
	}
	clear(s.flushing)
}

// pass gives each connection that is ready one turn. It needs s.driving.
func (s *set) pass() (activity Activity) {
	if s.stopped.Load() {
		return 0
	}
	if s.gatheredLen.Load() > 0 {
		s.flush()
		activity = Moved | Completed
	}
	// Reading a lone socket costs less than asking whether it can be read.
	if m := s.lone.Load(); m != nil {
		if activity == 0 && m.restUntil.Load() != 0 {
			m.rest()
		}
		return activity | m.connection.Progress()
	}
	events := s.poller.ready()
	if len(events) == 0 {
		return activity
	}
	s.mu.Lock()
	for _, fd := range events {
		if m := s.members[fd]; m != nil {
			s.ready = append(s.ready, m)
		}
	}
	s.mu.Unlock()
	for _, m := range s.ready {
		activity |= m.connection.Progress()
	}
	clear(s.ready)
	s.ready = s.ready[:0]
	return activity | Moved
}
