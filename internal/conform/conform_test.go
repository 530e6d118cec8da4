package conform

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// patient never gives up on an overloaded machine.
var patient = Config{Timeout: time.Minute, Wait: time.Minute, Strict: true}

// own starts a run against our own stack, and learns all its features.
func own(t *testing.T, scheme string, asInitiator bool, config Config) *Runner {
	device := must(verbs.Open(verbs.DeviceOptions{}))
	options := cm.Options{ReplyTimeout: time.Minute, RequestTimeout: time.Minute, ReadyTimeout: time.Minute}
	target := OwnInitiator(t.Context(), scheme, device, options)
	if !asInitiator {
		target.Close()
		target = must(OwnResponder(t.Context(), scheme, device, options))
	}
	r := must(Start(t.Context(), target, config))
	t.Cleanup(func() {
		r.Close()
		target.Close()
		if err := device.Close(); err != nil {
			t.Error(err)
		}
	})
	for _, f := range features() {
		if !target.SCTP || f.need < sendsMarkers {
			must(r.missing(t.Context(), f.need))
		}
	}
	return r
}

// against runs a case on the runner's stack with a fault.
func (r *Runner) against(t *testing.T, m mutant, c *Case) Result {
	t.Helper()
	broken := &Runner{Config: r.Config, target: m.inFrontOf(r.target), has: r.has &^ notSiw, lacks: r.lacks}
	broken.Risky = true
	defer broken.Close()
	return must(broken.Run(t.Context(), c))
}

func named(name string) *Case { return must(matching(name))[0] }

func TestOwnStackPassesEveryCase(t *testing.T) {
	for _, scheme := range []string{cm.TCP, cm.SCTPUDP} {
		for role, asInitiator := range map[string]bool{"responder": false, "initiator": true} {
			t.Run(scheme+","+role, func(t *testing.T) {
				t.Parallel()
				r, ran := own(t, scheme, asInitiator, patient), 0
				for _, c := range All() {
					if c.Applies(r.target.SCTP, asInitiator) {
						ran++
						if result := must(r.Run(t.Context(), c)); result.Verdict != Pass {
							t.Errorf("%s: %s: %s", c.ID, result.Verdict, result.Observed)
						}
					}
				}
				if ran < 150 {
					t.Errorf("only %d cases apply", ran)
				}
			})
		}
	}
}

// mutantKey finds the entry for a case: by its name, or else by its rule's.
func mutantKey(c *Case, entries table) (found string, ok bool) {
	for _, id := range []string{c.ID, c.Rule.ID} {
		_, name, _ := strings.Cut(id, "/")
		for key := range entries {
			pattern := strings.NewReplacer(`\*`, ".*", " ", "|").Replace(regexp.QuoteMeta(key))
			if regexp.MustCompile("^(" + pattern + ")$").MatchString(name) {
				if ok {
					return found + " and " + key, false
				}
				found, ok = key, true
			}
		}
		if ok {
			break
		}
	}
	return found, ok
}

func TestEveryCaseFailsAgainstItsFault(t *testing.T) {
	t.Parallel()
	runners := []*Runner{own(t, cm.TCP, false, patient), own(t, cm.TCP, true, patient), own(t, cm.SCTPUDP, false, patient)}
	plain := does(rule.SendDelivered, "plain", anyPeer, "", func(*session) {})
	tables := mutants()
	for _, c := range All() {
		t.Run(c.ID, func(t *testing.T) {
			rfc, _, _ := strings.Cut(c.ID, "/")
			key, ok := mutantKey(c, tables[rfc])
			if !ok {
				t.Fatalf("it needs one entry in the table of faults, and has %q", key)
			}
			r := runners[slices.IndexFunc(runners, func(r *Runner) bool { return c.Applies(r.target.SCTP, r.target.Initiator) })]
			// So the failure comes from the case's own steps, and the middle is otherwise transparent.
			if m := mutants()[rfc][key]; !m.basic {
				if result := r.against(t, m, plain); result.Verdict != Pass {
					t.Fatalf("the fault spoils a plain connection: %s", result.Observed)
				}
			}
			result := r.against(t, mutants()[rfc][key], c)
			if t.Log(result.Observed); result.Verdict != Fail || result.Outcome == Silence || len(result.Capture) == 0 {
				t.Errorf("the verdict is %q, with %d bytes of capture", result.Verdict, len(result.Capture))
			}
		})
	}
}

func TestEveryCaseThatNamesACodeRefusesAnother(t *testing.T) {
	t.Parallel()
	r, tried := own(t, cm.TCP, false, patient), 0
	for _, c := range All() {
		if c.Applies(false, false) && regexp.MustCompile(`draws Terminate \d`).MatchString(c.Expected) {
			wrong := rule.QueueNumber.Code
			if c.Rule == rule.QueueNumber {
				wrong = rule.NoBuffer.Code
			}
			if result := r.against(t, recodes(wrong), c); result.Verdict != Fail || result.Outcome != WrongTerminate {
				t.Errorf("%s: %s, %s", c.ID, result.Verdict, result.Observed)
			}
			tried++
		}
	}
	if tried < 50 {
		t.Errorf("only %d cases name a code", tried)
	}
}

func TestOutcomesAreToldApart(t *testing.T) {
	t.Parallel()
	lenient := patient
	lenient.Strict = false
	r := own(t, cm.TCP, false, lenient)
	ending := func(err error) mutant { return mutant{out: when(aTerminate, drop), ended: err} }
	for outcome, m := range map[Outcome]mutant{
		RightTerminate: {}, WrongTerminate: recodes(rule.NoBuffer.Code), Closed: ending(nil), Reset: ending(syscall.ECONNRESET),
		Silence: ending(os.ErrDeadlineExceeded), Accepted: takes(anything, unprotected), Garbled: gives(aTerminate, func(u *unit) { flipped(u.fpdu, -1) }),
	} {
		// A Terminate is a MUST for RDMAP's errors, and a SHOULD for DDP's.
		for name, lapse := range map[string]bool{"rfc5040/7.2/read-strange-stag": false, "rfc5041/7.1/write-strange-stag": outcome == Closed || outcome == Reset} {
			result := r.against(t, m, named(name))
			if result.Outcome != outcome || (result.Verdict == Pass) != (outcome == RightTerminate || lapse) || result.Warning != lapse {
				t.Errorf("%s, %s: got %s, %s, warning %t", name, outcome, result.Outcome, result.Verdict, result.Warning)
			}
		}
	}
}

func TestSiwLayoutFailsOneCaseOnly(t *testing.T) {
	t.Parallel()
	r := own(t, cm.TCP, false, patient)
	// Without headers, siw's 0/2/5 is byte for byte a 2/0/5.
	bareVersion := terminates(func(t *rdmap.Terminate) {
		if t.Code == rule.Version.Code {
			*t = rdmap.Terminate{Code: t.Code}
		}
	})
	siw := gives(aTerminate, func(u *unit) { bareVersion.out(u); siwLayoutOf(u) })
	for _, c := range must(Select([]string{"rfc5040/4.8", "rfc5040/7", "rfc5041/7", "rfc5044/4.4"}, nil)) {
		if result := r.against(t, siw, c); (result.Verdict == Pass) == (c.Rule == rule.TerminateLayout) {
			t.Errorf("%s: %s, %s", c.ID, result.Verdict, result.Observed)
		}
	}
	onlyHere := gives(aTerminate.and(func(u *unit) bool { return u.Payload[1] == 5 }), siw.out)
	if result := r.against(t, onlyHere, named("rfc5040/7.2/send-version-2")); result.Outcome != WrongTerminate {
		t.Errorf("a true 2/0/5 was taken for siw's 0/2/5: %s", result.Observed)
	}
}

func TestAPeerThatSendsNoTerminateIsSparedWhatCrashesSiw(t *testing.T) {
	t.Parallel()
	r := own(t, cm.TCP, true, patient)
	for want, m := range map[Verdict]mutant{Pass: {}, Skip: {out: when(aTerminate, drop)}} {
		unknown := &Runner{Config: r.Config, target: m.inFrontOf(r.target), has: r.has &^ notSiw}
		if result := must(unknown.Run(t.Context(), named("rfc5044/7.1.1/private-data-512"))); result.Verdict != want || unknown.siwLayout {
			t.Errorf("got %s, want %s: %s", result.Verdict, want, result.Observed)
		}
	}
}

// A slow machine makes cm.Dial send empty Writes until it has heard us, so up to its first answer.
func TestAnInitiatorMayNudge(t *testing.T) {
	t.Parallel()
	r := own(t, cm.TCP, true, patient)
	nudges := gives(aSend, func(u *unit) {
		// The middle cannot move markers.
		if u.MSN <= 2 && len(u.Payload) > 0 && !u.m.outward.decoder.Markers {
			u.before = slices.Repeat([]peer.Segment{peer.Write(1, 0, nil)}, 3)
		}
	})
	for _, c := range must(Select([]string{"rfc5044/4.1", "rfc5044/6", "rfc5044/7.1.1", "rfc6581"}, nil)) {
		if c.Applies(false, true) {
			if result := r.against(t, nudges, c); result.Verdict != Pass {
				t.Errorf("%s: %s: %s", c.ID, result.Verdict, result.Observed)
			}
		}
	}
}
