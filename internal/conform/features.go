package conform

import (
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/rdmap"
)

// feature is something without which cases are skipped. A peer has it if the probe passes.
type feature struct {
	need   need
	absent string
	probe  func(*session)
}

func features() []feature {
	return []feature{
		{need: withAgent, absent: "needs the agent, and the peer's application is rping"},
		{need: enhanced, absent: "needs RFC 6581, which the start-up did not use"},
		{atomics, "the peer lacks the atomics of RFC 7306", func(s *session) {
			s.start()
			s.send(s.atomic(rdmap.AtomicRequest{}))
			s.next(rdmap.OpAtomicResponse)
		}},
		{immediates, "the peer lacks the immediate data of RFC 7306", func(s *session) {
			s.start()
			s.send(s.immediate(rdmap.OpImmediate, 1))
			s.next(rdmap.OpSend)
		}},
		{sendsMarkers, "the peer sends no markers: see rfc5044/7.1.1/markers-on-request", startWithMarkers},
		{wantsMarkers, "the peer does not ask for markers", func(s *session) {
			s.start()
			s.require(s.theirs.Markers, "no")
		}},
		{wantsNoCRC, "the peer always asks for CRCs", func(s *session) {
			s.ours.CRC = false
			s.start()
			s.require(!s.theirs.CRC, "no")
		}},
		{notSiw, "the peer may be Linux's siw, which this case can crash or hang; --risky runs it", func(s *session) {
			s.start()
			s.offend(straySend(s))
			// siw at times closes without its Terminate, so only one in the RFC's layout clears a peer.
			e := s.event()
			s.siwLayout = e.Terminate.SiwLayout
			s.require(e.Outcome == peer.Terminated && !s.siwLayout, "no")
		}},
	}
}
