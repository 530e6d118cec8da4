package judge

import (
	"fmt"
	"slices"
	"strings"

	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/prose"
)

// maxFrames is how many of its frames a folded finding lists.
const maxFrames = 10

// Severity is how much a finding matters.
type Severity uint8

// A broken MUST is a violation. A broken SHOULD is a warning, as is a MUST that the capture
// suggests but cannot prove, and whatever is legal but known to break a peer.
const (
	Note Severity = iota
	Warning
	Violation
)

// String gives the severity in lower case.
func (s Severity) String() string { return [...]string{"note", "warning", "violation"}[s] }

// Finding is one thing that the checker has to say.
type Finding struct {
	// Rule is the ID, and Section the rule's source if that is an RFC.
	Rule, Section string
	Severity      Severity
	// Conn is nil for a finding about the file. Side is the one at fault or, in a note, concerned.
	Conn *follow.Connection
	Side follow.Side
	// Frame is where it first shows, and Message the number of the message concerned, or 0.
	Frame, Message int
	// Observed says what the capture shows there.
	Observed string
	// Count is how often it was found, and Frames the first few places.
	Count  int
	Frames []int
}

// Expected says what the rule asks.
func (f *Finding) Expected() string { return prose.Of(f.Rule) }

// Where gives the frames, such as "frames 4, 9 and 2 more".
func (f *Finding) Where() string {
	frames := strings.ReplaceAll(strings.Trim(fmt.Sprint(f.Frames), "[]"), " ", ", ")
	switch {
	case f.Count == 1:
		return "frame " + frames
	case len(f.Frames) == 1:
		return fmt.Sprintf("frame %s, %d times", frames, f.Count)
	case len(f.Frames) == maxFrames && f.Count > maxFrames:
		return fmt.Sprintf("frames %s, ..., %d times", frames, f.Count)
	case len(f.Frames) < f.Count:
		return fmt.Sprintf("frames %s, %d times", frames, f.Count)
	}
	return "frames " + frames
}

func (f *Finding) repeat(frame int) {
	if f.Count++; len(f.Frames) < maxFrames && !slices.Contains(f.Frames, frame) {
		f.Frames = append(f.Frames, frame)
	}
}
