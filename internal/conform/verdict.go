package conform

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/internal/text"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

const (
	// quietTime is how long the peer must send nothing where no probe can show that it waits. A
	// slow peer can only pass by it.
	quietTime = 150 * time.Millisecond
	// firstNudge is the wait before the first of the empty Writes that wake a silent responder.
	firstNudge = 200 * time.Millisecond

	terminateControlSize = 4
)

// Outcome is what the peer did where it had to refuse, or instead of what it had to do.
type Outcome string

// The outcomes. Accepted is going on as if nothing were wrong.
const (
	RightTerminate Outcome = "right-terminate"
	WrongTerminate Outcome = "wrong-terminate"
	Closed         Outcome = "close"
	Reset          Outcome = "reset"
	Silence        Outcome = "silence"
	Accepted       Outcome = "accepted"
	Garbled        Outcome = "garbled"
)

var outcomes = map[peer.Outcome]Outcome{
	peer.Terminated: WrongTerminate, peer.Closed: Closed, peer.Reset: Reset, peer.Silent: Silence, peer.Garbled: Garbled,
}

// conclude ends the script.
func (s *session) conclude(verdict Verdict, format string, args ...any) {
	s.result.Verdict, s.result.Observed = verdict, text.Safe(fmt.Sprintf(format, args...))
	runtime.Goexit()
}

func (s *session) skip(format string, args ...any) { s.conclude(Skip, format, args...) }

// fail reports a breach of the case's rule.
func (s *session) fail(format string, args ...any) {
	if s.result.Rule.Level == rule.Should && s.accepted {
		s.warn(format, args...)
	}
	s.conclude(Fail, format, args...)
}

// warn reports a breach of a SHOULD.
func (s *session) warn(format string, args ...any) {
	if s.Strict {
		s.conclude(Fail, format, args...)
	}
	s.result.Warning = true
	s.conclude(Pass, format, args...)
}

func (s *session) require(holds bool, otherwise string, args ...any) {
	if !holds {
		s.fail(otherwise, args...)
	}
}

// describe notes the outcome, and puts it into words.
func (s *session) describe(e peer.Event) string {
	// A write that met the reset has left nothing for the read to find.
	if e.Outcome == peer.Closed && s.tcp != nil && errors.Is(s.writeErr, syscall.ECONNRESET) {
		e.Outcome = peer.Reset
	}
	switch s.result.Outcome = outcomes[e.Outcome]; {
	case e.Outcome == peer.Silent:
		return fmt.Sprintf("silence for %v", s.Config.Timeout)
	case e.Outcome == peer.Terminated && e.Terminate.SiwLayout:
		return e.String() + " (in siw's layout)"
	}
	return e.String()
}

func (s *session) failOn(e peer.Event, context string) { s.fail("%s %s", s.describe(e), context) }

// event waits for what the peer does next. Linux's siw starts to watch its socket only after its
// Reply, and overlooks what came between until more follows: so a silent responder is nudged.
func (s *session) event() peer.Event {
	deadline := time.Now().Add(s.Config.Timeout)
	for wait := firstNudge; s.silent && s.tcp != nil && !s.target.Initiator && wait < time.Until(deadline); wait *= 2 {
		if e := s.eventBefore(time.Now().Add(wait)); e.Outcome != peer.Silent {
			s.silent = false
			return e
		}
		s.send(peer.Write(1, 0, nil))
	}
	s.silent = false
	return s.eventBefore(deadline)
}

func (s *session) eventBefore(deadline time.Time) peer.Event {
	for {
		switch e := s.NextBefore(deadline); {
		case e.Outcome == peer.Terminated && len(e.Message.Payload) < terminateControlSize:
			return peer.Event{Outcome: peer.Garbled, Err: e.Err}
		case !s.nudging || e.Outcome != peer.Delivered || e.Message.Op() != rdmap.OpWrite || len(e.Message.Payload) > 0:
			return e
		}
	}
}

// next requires a message of one kind.
func (s *session) next(op rdmap.Opcode) peer.Message { return s.anyOf(op) }

func (s *session) anyOf(ops ...rdmap.Opcode) peer.Message {
	e := s.event()
	if e.Outcome != peer.Delivered || !slices.Contains(ops, e.Message.Op()) {
		s.failOn(e, fmt.Sprintf("in place of the %v", ops[0]))
	}
	return e.Message
}

func (s *session) briefly() peer.Event { return s.eventBefore(time.Now().Add(quietTime)) }

// quiet requires that nothing comes for a moment.
func (s *session) quiet(context string) {
	if e := s.briefly(); e.Outcome != peer.Silent {
		s.failOn(e, context)
	}
}

// ends requires a close or a reset, which a Terminate may precede.
func (s *session) ends() {
	e := s.event()
	if e.Outcome == peer.Terminated {
		e = s.event()
	}
	if e.Outcome != peer.Closed && e.Outcome != peer.Reset {
		s.failOn(e, "in place of the end of the connection")
	}
	s.result.Observed = s.describe(e)
}

// hangsUp requires that the start-up message which we have sent is not accepted.
func (s *session) hangsUp() { s.hangsUpUnless(func() bool { return false }) }

// hangsUpUnless lets a responder accept it with a Reply that has an excuse.
func (s *session) hangsUpUnless(excused func() bool) {
	if !s.target.Initiator {
		var err error
		if s.theirs, err = s.readGreeting(mpa.Reply); err != nil {
			e := failure(err)
			if e.Outcome != peer.Closed && e.Outcome != peer.Reset {
				s.failOn(e, "in place of the end of the connection")
			}
			s.conclude(Pass, "%s", s.describe(e))
		}
		if s.theirs.Reject {
			s.conclude(Pass, "a rejection")
		}
		s.accepted, s.unaccepted, s.result.Outcome = true, false, Accepted
		s.require(excused(), "it accepted the connection")
		return
	}
	s.ends()
}

// unspecified stands for the Terminates of an error to which no RFC gives a code.
var unspecified = new(rule.Rule)

// allowed is the Terminates that may answer an error.
type allowed struct {
	codes []rule.Code
	any   bool
}

func allow(r *rule.Rule, others ...*rule.Rule) (a allowed) {
	for _, r := range append([]*rule.Rule{r}, others...) {
		if a.any = a.any || r == unspecified; r.Terminates {
			a.codes = append(a.codes, r.Code)
		}
	}
	return a
}

func (a allowed) String() string {
	if a.any {
		return "a Terminate"
	}
	var codes []string
	for _, code := range a.codes {
		codes = append(codes, code.String())
	}
	return "Terminate " + strings.Join(codes, " or ")
}

func (a allowed) has(got rule.Code) bool {
	if a.any {
		return got.Defined()
	}
	return slices.ContainsFunc(a.codes, func(want rule.Code) bool {
		// RFC 5040 4.8: RDMAP may leave the cause unspecified, and its local error has no number.
		vague := want.Layer == rule.LayerRDMAP && (got.Number == 0xff || want.Type == 0)
		return got == want || vague && got.Layer == want.Layer && got.Type == want.Type
	})
}

// demanded reports whether a Terminate is a MUST (RFC 5040 7.1, RFC 6581 9). For an error below
// RDMAP it is a SHOULD (RFC 5040 6.2.1).
func (a allowed) demanded() bool {
	return !a.any && !slices.ContainsFunc(a.codes, func(c rule.Code) bool {
		return c.Layer == rule.LayerDDP || c.Layer == rule.LayerLLP && c.Number < rule.StartupFailure.Code.Number
	})
}

// refused requires one of the Terminates. siw's layout has a case of its own, and counts here as
// what siw meant.
func (s *session) refused(a allowed) peer.Event { return s.judge(s.event(), a) }

func (s *session) judge(e peer.Event, a allowed) peer.Event {
	switch observed := s.describe(e); e.Outcome {
	case peer.Terminated:
		if wire := e.WireCode(); !a.has(wire) && len(e.Message.Payload) == terminateControlSize {
			// With no flag set, only another Terminate can tell which layout this one has.
			exchanged := rule.Code{Layer: wire.Type, Type: wire.Layer, Number: wire.Number}
			if e.Terminate.Code, e.Terminate.SiwLayout = wire, false; a.has(exchanged) && s.hasSiwLayout() {
				e.Terminate.Code, e.Terminate.SiwLayout = exchanged, true
			}
			observed = s.describe(e)
		}
		s.require(a.has(e.Terminate.Code) || a.has(e.WireCode()), "%s, the wrong one", observed)
		s.result.Observed, s.result.Outcome = observed, RightTerminate
	case peer.Delivered:
		s.result.Outcome = Accepted
		s.fail("no refusal: it went on with %s", observed)
	case peer.Closed, peer.Reset:
		if !a.demanded() {
			s.warn("%s without a Terminate", observed)
		}
		s.fail("%s without a Terminate", observed)
	default:
		s.fail("%s", observed)
	}
	return e
}

// hasSiwLayout ends the script if that is not known yet. The runner then finds out, and repeats it.
func (s *session) hasSiwLayout() bool {
	if (s.has|s.lacks)&notSiw == 0 {
		s.unknown = notSiw
		runtime.Goexit()
	}
	return s.siwLayout
}

// mayRefuse is refused for a check that is optional.
func (s *session) mayRefuse(a allowed) {
	if e := s.event(); e.Outcome != peer.Delivered {
		s.judge(e, a)
	} else {
		s.skip("the peer does not make this optional check")
	}
}

// stops requires that the peer refuses, in any way: other cases judge how.
func (s *session) stops() {
	if e := s.event(); e.Outcome == peer.Delivered {
		s.judge(e, allowed{})
	}
}
