package conform

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/internal/record"
	"github.com/iwarp/iwarp/rule"
)

// The defaults of [Config].
const (
	DefaultTimeout = 5 * time.Second
	DefaultWait    = 30 * time.Second
)

// Config tunes a run.
type Config struct {
	// Timeout is how long the peer may take over an answer, and Wait to take or make a connection.
	Timeout, Wait time.Duration
	// Strict makes a broken SHOULD a failure.
	Strict bool
	// Risky also runs the cases that are known to crash the peer.
	Risky bool
	// These are our side's start-up, in the cases that are about something else. Revision 0 is the
	// highest that the peer takes.
	NoCRC, Markers bool
	Revision       int
	// Recorder, if set, gets every connection.
	Recorder *record.Recorder
}

// Verdict is how a case came out.
type Verdict string

// The verdicts.
const (
	Pass Verdict = "pass"
	Fail Verdict = "fail"
	Skip Verdict = "skip"
)

// Result is what came of a case.
type Result struct {
	*Case
	Verdict Verdict
	// Warning marks a pass that Strict would fail.
	Warning  bool
	Observed string
	// Outcome names how the peer ended the case, if it did.
	Outcome  Outcome
	Duration time.Duration
	// Capture has the case's connections as pcapng, after a failure or a warning.
	Capture []byte
}

// Runner runs cases, one after another.
type Runner struct {
	Config
	target *Target

	// has and lacks are what is known of the peer so far.
	has, lacks need
	// siwLayout is set if the probe for notSiw has drawn a Terminate in siw's layout.
	siwLayout bool
	// lastServed is when a connection that the peer had accepted last ended.
	lastServed time.Time
	closing    sync.WaitGroup
}

// ErrUnusable is in the chain of the error about a peer on which no case can run.
var ErrUnusable = errors.New("a plain connection with one Send failed")

// Start makes a first connection, to learn what the peer is.
func Start(ctx context.Context, target *Target, config Config) (*Runner, error) {
	config.Timeout, config.Wait = cmp.Or(config.Timeout, DefaultTimeout), cmp.Or(config.Wait, DefaultWait)
	r := &Runner{Config: config, target: target}
	if config.Revision == 1 {
		r.lacks = enhanced
	}
	survey := &Case{Rule: rule.SendDelivered, run: func(s *session) {
		s.start()
		for feature, present := range map[need]bool{withAgent: s.hasAgent, enhanced: s.theirs.Terms != nil} {
			r.learn(feature, present)
		}
	}}
	t, err := r.try(ctx, survey)
	if err == nil && t.unaccepted && config.Revision == 0 && !target.Initiator {
		r.lacks = enhanced // RFC 6581 10: a responder without it hangs up
		t, err = r.try(ctx, survey)
	}
	if err == nil && t.result.Verdict != Pass {
		err = fmt.Errorf("%w: %s", ErrUnusable, t.result.Observed)
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// HasAgent reports whether the peer's application is the agent, and not rping.
func (r *Runner) HasAgent() bool { return r.has&withAgent != 0 }

// Close waits for the connections to end.
func (r *Runner) Close() { r.closing.Wait() }

func (r *Runner) learn(feature need, present bool) {
	if present {
		r.has |= feature
	} else {
		r.lacks |= feature
	}
}

// Run runs a case that applies to the target. After an error no further case can run.
func (r *Runner) Run(ctx context.Context, c *Case) (Result, error) {
	needs := c.needs
	if needs&notSiwCalling != 0 && r.target.Initiator {
		needs |= notSiw
	}
	if r.Risky || r.target.SCTP {
		needs &^= notSiw
	}
	if reason, err := r.missing(ctx, needs); reason != "" || err != nil {
		return Result{Case: c, Verdict: Skip, Observed: reason}, err
	}
	t, err := r.insist(ctx, c)
	if t.unknown != 0 && err == nil {
		if _, err = r.missing(ctx, t.unknown); err == nil {
			t, err = r.insist(ctx, c)
		}
	}
	return t.result, err
}

// missing gives the reason to skip a case, and tries each feature when it is first needed.
func (r *Runner) missing(ctx context.Context, needs need) (reason string, err error) {
	for _, f := range features() {
		if needs&f.need != 0 && (r.has|r.lacks)&f.need == 0 {
			t, err := r.insist(ctx, &Case{Rule: rule.SendDelivered, needs: f.need, run: f.probe})
			if err != nil {
				return "", err
			}
			r.learn(f.need, t.result.Verdict == Pass)
		}
		if needs&f.need&r.lacks != 0 {
			return f.absent, nil
		}
	}
	return "", nil
}

// insist repeats a case whose start-up may have reached an rping that was about to exit.
func (r *Runner) insist(ctx context.Context, c *Case) (*trial, error) {
	for served := r.lastServed; ; {
		since := time.Since(served)
		t, err := r.try(ctx, c)
		doubt := r.Timeout
		if t.result.Verdict == Pass {
			doubt = min(doubt, time.Second)
		}
		if err != nil || r.HasAgent() || r.target.Initiator || !t.unaccepted || since > doubt || !pause(ctx) {
			return t, err
		}
	}
}

// trial is one attempt at a case.
type trial struct {
	*Runner
	result Result
	// connect gives a further connection.
	connect  func(indication *uint32) (peer.Transport, error)
	sessions []*session
	// unaccepted is set while a start-up has not been accepted.
	unaccepted bool
	// unknown is a feature that the verdict depends on.
	unknown need
	err     error
}

func (r *Runner) try(ctx context.Context, c *Case) (*trial, error) {
	var capture bytes.Buffer
	recorder, began := record.New(&capture), time.Now()
	t := &trial{Runner: r, result: Result{Case: c, Verdict: Pass, Observed: "as expected"}}
	role := map[bool]record.Role{false: record.Initiator, true: record.Responder}[r.target.Initiator]
	t.connect = func(indication *uint32) (peer.Transport, error) {
		transport, err := r.target.reach(ctx, c.needs, indication, r.Wait, !r.lastServed.IsZero() && indication == nil)
		if err != nil {
			return transport, err
		}
		return transport.Recorded(r.Recorder, role).Recorded(recorder, role), nil
	}
	// A script ends its goroutine when it has its verdict, as a test does.
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer t.hangUp()
		c.run(t.open())
	}()
	<-done
	t.result.Duration = time.Since(began)
	_ = recorder.Close() // memory takes every write
	if t.result.Verdict == Fail || t.result.Warning {
		t.result.Capture = capture.Bytes()
	}
	return t, cmp.Or(context.Cause(ctx), t.err)
}

// hangUp closes the connections. An association's shutdown takes round trips, so it goes on behind.
func (t *trial) hangUp() {
	for _, s := range t.sessions {
		if s.settle(); s.accepted {
			t.lastServed = time.Now()
		}
		if s.tcp != nil {
			_ = s.Link.Close(false) // the verdict stands
		} else {
			t.closing.Go(func() { _ = s.Link.Close(false) })
		}
	}
	t.sessions = nil
}
