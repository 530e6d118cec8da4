package judge

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/iwarp/iwarp/internal/prose"
	"github.com/iwarp/iwarp/rule"
)

// Rule is something that the checker can report.
type Rule struct {
	ID string
	// Section is empty for a rule of the checker's own.
	Section string
	// Severity is the greatest that its findings have.
	Severity Severity
}

// Text says what the rule asks.
func (r Rule) Text() string { return prose.Of(r.ID) }

var own []Rule

func define(id string, severity Severity) Rule {
	own = append(own, Rule{ID: id, Severity: severity})
	return own[len(own)-1]
}

var (
	cutShort     = define("capture/cut-short", Warning)
	checksum     = define("capture/checksum", Note)
	gap          = define("capture/gap", Note)
	midStream    = define("capture/mid-stream", Note)
	oneDirection = define("capture/one-direction", Note)
	reframed     = define("capture/reframed", Note)
	snapLength   = define("capture/snap-length", Note)

	rejected   = define("connection/rejected", Note)
	terminated = define("connection/terminated", Note)

	chelsioRTRChoice  = define("peer/chelsio-rtr-choice", Warning)
	chelsioSTagZero   = define("peer/chelsio-stag-zero", Warning)
	intelClientServer = define("peer/intel-client-server", Note)
	intelSplitFrame   = define("peer/intel-split-frame", Warning)
	longPrivateData   = define("peer/long-private-data", Warning)
	siwEmptyResponse  = define("peer/siw-empty-response", Warning)
	siwMarkers        = define("peer/siw-markers", Note)
)

// invisible are the rules that turn on what only a receiver knows: its regions, its buffers and
// its own failures. The wire shows them as the Terminate that they draw.
var invisible = []*rule.Rule{
	rule.ConnectionLost, rule.StartupFailure, rule.InsufficientIRD, rule.SegmentOrder, rule.LocalFailure,
	rule.STagValid, rule.STagWritable, rule.STagBounds, rule.STagStream,
	rule.NoBuffer, rule.MSNRange, rule.MessageOffset, rule.MessageTooLong,
	rule.SourceValid, rule.SourceBounds, rule.SourceRights, rule.SourceStream, rule.CannotInvalidate,

	// These take a live peer to try, or show on the wire as the breach of another rule.
	rule.ULPDUSize, rule.MarkerPlacement, rule.CRCByDefault, rule.FPDUBoundaries, rule.CRCAsAsked,
	rule.PrivateData, rule.WholeFrame, rule.Rejection, rule.NothingAfterMPA, rule.RTRAgreed,
	rule.InitiatorDepth, rule.Placement, rule.Delivery, rule.GracefulClose, rule.NothingAfterDDP,
	rule.SinkCopied, rule.WritePlaced, rule.ResponseOrder, rule.ResponseTaken, rule.SendDelivered,
	rule.TerminateQueue, rule.TerminateTaken, rule.Ordering, rule.FirstError, rule.STagRandom,
	rule.OtherDomain, rule.BufferOverrun, rule.AfterRevoking, rule.AccessRights, rule.StreamsApart,
	rule.SessionsApart, rule.OtherIndication, rule.ExtensionHeader, rule.FetchAddResult, rule.CmpSwapResult,
	rule.Atomicity, rule.AtomicOrder, rule.ImmediateDelivery, rule.AtomicTarget,
}

// unprovable are the MUSTs for which a capture always leaves an innocent explanation.
var unprovable = []*rule.Rule{
	rule.ReadAnswered, rule.AtomicAlignment, rule.ChunkFragmentation, rule.ControlOrder, rule.InitiateFirst, rule.StreamReuse,
	rule.SessionEnd,
}

var catalogue = map[*rule.Rule]Rule{}

func init() {
	for r := range rule.All() {
		severity := Violation
		if r.Level == rule.Should || slices.Contains(unprovable, r) {
			severity = Warning
		}
		catalogue[r] = Rule{r.ID, r.Section(), severity}
	}
}

// Rules lists all that the checker can report, sorted by ID.
func Rules() []Rule {
	rules := slices.Clone(own)
	for r, judged := range catalogue {
		if !slices.Contains(invisible, r) {
			rules = append(rules, judged)
		}
	}
	slices.SortFunc(rules, func(a, b Rule) int { return cmp.Compare(a.ID, b.ID) })
	return rules
}

// Select gives the IDs of the rules that patterns name. A pattern is an ID, or its first or last
// parts: "rfc5044", "rfc5044/4.1" and "padding" all take in "rfc5044/4.1/padding".
func Select(patterns []string) (map[string]bool, error) {
	selected := map[string]bool{}
	for _, typed := range patterns {
		pattern, found := strings.Trim(strings.ToLower(strings.TrimSpace(typed)), "/*"), false
		for _, id := range prose.IDs() {
			if strings.HasPrefix(id+"/", pattern+"/") || strings.HasSuffix(id, "/"+pattern) {
				selected[id], found = true, true
			}
		}
		if !found && pattern != "" {
			return nil, fmt.Errorf("no rule is called %q", typed)
		}
	}
	return selected, nil
}
