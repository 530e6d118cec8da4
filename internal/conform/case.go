// Package conform is the conformance suite: cases that provoke a live iWARP stack, and judge what
// it does against the RFCs.
//
// A case is a script on a session (session.go), made of shared steps (steps.go) that end it with
// a verdict as soon as one is reached (verdict.go). The cases_*.go files hold the cases by RFC.
package conform

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/rule"
)

// need is what a case asks of the peer.
type need uint16

const (
	// A case is left out of a run on another transport, or against the other role.
	overTCP need = 1 << iota
	overSCTP
	responder
	initiator
	// A case is skipped if the peer lacks one of these.
	withAgent
	enhanced
	atomics
	immediates
	sendsMarkers
	wantsMarkers
	// wantsNoCRC is a peer that agrees to do without CRCs.
	wantsNoCRC
	// notSiw is a peer that has sent a Terminate without the layout of Linux's siw. The cases that need it
	// can crash or hang siw, and those with notSiwCalling only if siw is the initiator.
	notSiw
	notSiwCalling
	// offersAnyRTR is only a wish, for our own initiator.
	offersAnyRTR

	anyPeer need = 0
)

// Case is one test.
type Case struct {
	// ID is "rfcNNNN/section/name", in the section of its rule.
	ID   string
	Rule *rule.Rule
	// Expected says what a conforming peer does.
	Expected string

	needs need
	run   func(*session)
}

// Applies reports whether the case is for a transport and a role of the peer.
func (c *Case) Applies(sctp, toInitiator bool) bool {
	transport := map[bool]need{false: overSCTP, true: overTCP}[sctp]
	role := map[bool]need{false: initiator, true: responder}[toInitiator]
	return c.needs&(transport|role) == 0
}

// Needs names what the case is limited to: "tcp", "sctp", "responder", "initiator" and "agent".
func (c *Case) Needs() []string {
	needs := []string{}
	for i, name := range []string{"tcp", "sctp", "responder", "initiator", "agent"} {
		if c.needs&(1<<i) != 0 {
			needs = append(needs, name)
		}
	}
	return needs
}

// All lists the cases in the order of the RFCs and their sections.
var All = sync.OnceValue(func() []*Case {
	all := slices.Concat(
		startupCases(), framingCases(), markerCases(), enhancedCases(), sctpCases(), placementCases(), ddpErrorCases(),
		messageCases(), readCases(), terminateCases(), securityCases(), atomicCases(), immediateCases())
	slices.SortStableFunc(all, func(a, b *Case) int { return cmp.Compare(sortKey(a), sortKey(b)) })
	return all
})

// sortKey puts section 10 behind section 9.
func sortKey(c *Case) string {
	rfc, section, _ := strings.Cut(path.Dir(c.ID), "/")
	chapter, _, _ := strings.Cut(section, ".")
	return fmt.Sprintf("%s %2s %s", rfc, chapter, section)
}

// given adds needs to cases.
func given(needs need, cases ...*Case) []*Case {
	for _, c := range cases {
		c.needs |= needs
	}
	return cases
}

// crashingSiwCaller marks a Reply whose length siw trusts after it has refused it.
func (c *Case) crashingSiwCaller() *Case { return given(notSiwCalling, c)[0] }

// starts makes a case whose script does the start-up itself, on a session that is only open.
func starts(r *rule.Rule, name string, needs need, expected string, script func(*session)) *Case {
	return &Case{ID: path.Dir(r.ID) + "/" + name, Rule: r, Expected: expected, needs: needs, run: script}
}

// does makes a case whose script begins on a connection that has been seen to work.
func does(r *rule.Rule, name string, needs need, expected string, script func(*session)) *Case {
	return starts(r, name, needs, expected, func(s *session) {
		s.start()
		script(s)
	})
}

// refuses makes a case whose offence must draw the rule's Terminate, or that of one of the others.
// Among the others, unspecified admits any.
func refuses(r *rule.Rule, name string, needs need, what string, offence func(*session) peer.Segment, others ...*rule.Rule) *Case {
	allowed := allow(r, others...)
	return does(r, name, needs, what+" draws "+allowed.String(), func(s *session) {
		s.offend(offence(s))
		s.refused(allowed)
	})
}
