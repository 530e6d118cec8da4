package verbs

import "time"

// nudgePauses are the waits before each nudge. The first is TCP's least time to retransmit.
var nudgePauses = []time.Duration{200 * time.Millisecond, time.Second, 5 * time.Second}

// nudge does what [StartOptions].Nudge asks for.
func (qp *QP) nudge(pauses []time.Duration) {
	qp.after(pauses[0], func() {
		if qp.stream.Nudge() && len(pauses) > 1 {
			qp.nudge(pauses[1:])
		}
	})
}
