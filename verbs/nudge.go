package verbs

import "time"

// nudgePauses are the waits before each nudge. The first is TCP's least time to retransmit.
var nudgePauses = []time.Duration{200 * time.Millisecond, time.Second, 5 * time.Second}

// Nudge makes a newly connected initiator send up to three zero-length Writes in the next few
// seconds, for as long as it has heard nothing. The peer's application does not see them.
//
// Package cm calls it for TCP, because Linux's siw sends its MPA Reply before it starts to watch
// its socket. What arrives in between stays unread until more follows.
func (qp *QP) Nudge() { qp.nudge(nudgePauses) }

func (qp *QP) nudge(pauses []time.Duration) {
	qp.after(pauses[0], func() {
		if qp.stream.Nudge() && len(pauses) > 1 {
			qp.nudge(pauses[1:])
		}
	})
}
