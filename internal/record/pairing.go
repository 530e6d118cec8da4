package record

// remembered is how many flows of each generation wait for their other end. It may come late,
// from a listener's backlog, and mostly it is in another process and never comes.
const remembered = 4096

// pairing finds the flow that the other end of a connection has begun.
type pairing[Flow any] struct {
	recent, older map[pairKey]Flow
}

type pairKey struct {
	route   route
	awaited Role
}

// join gives the flow that waits for this end, or else begins one.
func (p *pairing[Flow]) join(route route, role Role, begin func() Flow) (flow Flow, joined bool) {
	key := pairKey{route, role}
	if flow, joined = p.recent[key]; !joined {
		flow, joined = p.older[key]
	}
	if joined {
		delete(p.recent, key)
		delete(p.older, key)
		return flow, true
	}
	if p.recent == nil || len(p.recent) >= remembered {
		p.recent, p.older = map[pairKey]Flow{}, p.recent
	}
	flow = begin()
	p.recent[pairKey{route, role.other()}] = flow
	return flow, false
}
