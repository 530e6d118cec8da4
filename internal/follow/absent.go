package follow

import (
	"errors"
	"fmt"

	"github.com/iwarp/iwarp/internal/capture"
	"github.com/iwarp/iwarp/internal/text"
)

// noIWARP says what a capture holds instead. end is the error that ended it.
func noIWARP(census capture.Census, end error) error {
	frames := text.Count(census.Frames, "frame")
	var why string
	switch {
	case census.Frames == 0:
		why = "it has no frames"
	case census.RoCE > 0:
		why = fmt.Sprintf("this is RoCE or InfiniBand (%d of %s), which share iWARP's verbs but not its protocols", census.RoCE, frames)
	case census.Foreign == census.Frames:
		why = fmt.Sprintf("its %s are of link type %d, which is not supported", frames, census.ForeignLink)
	case census.TCP+census.SCTP == 0:
		why = fmt.Sprintf("no TCP or SCTP is in its %s", frames)
	default:
		why = fmt.Sprintf("no MPA or DDP is in its %s (%d TCP, %d SCTP)", frames, census.TCP, census.SCTP)
		if census.Snapped > 0 {
			why += fmt.Sprintf("; the snap length cut %d of them, so record again with tcpdump -s 0", census.Snapped)
		}
	}
	if cut, ok := errors.AsType[*capture.CutError](end); ok {
		why += "; " + cut.Error()
	}
	return fmt.Errorf("%w: %s", ErrNoIWARP, why)
}
