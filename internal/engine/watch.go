package engine

import "sync"

// watch is who looks at the set's sockets. The set is hooked to the outer descriptor unless the
// application has it leased, or the group's goroutine spins on it.
type watch struct {
	// hook guards these fields, the members' interests, and changes of membership and lease.
	hook     sync.Mutex
	spinning bool
	// unwatched is a lone member that has left the epoll set while it is read directly. Staying
	// would add a twelfth to the latency.
	unwatched *Member
}

// rehook applies a change of the members, or of who watches them.
func (s *set) rehook(change func()) {
	s.hook.Lock()
	defer s.hook.Unlock()
	before := s.leased.Load() || s.spinning
	change()
	if s.stopped.Load() {
		return
	}
	var direct *Member
	after := s.leased.Load() || s.spinning
	if after {
		direct = s.lone.Load()
	}
	if m := s.unwatched; m != nil && m != direct {
		if err := s.poller.add(m.fd, m.read, m.write); err != nil {
			go m.connection.Fail(err)
		}
	}
	if direct != nil && direct != s.unwatched {
		s.poller.remove(direct.fd)
	}
	if s.unwatched = direct; after != before {
		s.poller.hook(!after)
	}
}

func (s *set) want(m *Member, read, write bool) {
	s.hook.Lock()
	defer s.hook.Unlock()
	if m.read, m.write = read, write; m != s.unwatched {
		s.poller.modify(m.fd, read, write)
	}
}
