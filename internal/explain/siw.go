package explain

import (
	"regexp"
	"strings"

	"github.com/iwarp/iwarp/rule"
)

var siwTerminate = regexp.MustCompile(`got\s+terminate\W+layer\s+(\d+)\W+type\s+(\d+)\W+code\s+(\d+)`)

// siwWarnings has the other lines in which siw tells of a broken rule (Linux 6.12, siw_qp_rx.c).
var siwWarnings = []struct {
	phrase string
	rule   *rule.Rule
}{
	{"crc error. in:", rule.CRC},
	{"received ddp version unsupported", rule.UntaggedVersion},
	{"received rdmap version unsupported", rule.Version},
	{"received unknown packet type", rule.Opcode},
	{"short mpa_len", rule.SegmentHeader},
	{"invalid ddp qn", rule.QueueNumber},
	{"send msn:", rule.MSNRange},
	{"send mo:", rule.UntaggedOffsets},
	{"write stag:", rule.STagConstant},
	{"write off:", rule.TaggedOffsets},
	{"rresp stag:", rule.ReadResponseRange},
	{"rresp off:", rule.ReadResponseRange},
	{"rresp len:", rule.ReadResponseRange},
	{"rreq with mpa len", rule.ReadRequestHeader},
	{"irq exceeded", rule.ReadDepth},
	{"orq empty", rule.Opcode},
	{"rx bogus term", rule.TerminateHeader},
}

func inSiwLine(line string) []Explanation {
	if m := siwTerminate.FindStringSubmatch(line); m != nil {
		if logged, ok := codeOf(m[1:]); ok {
			return siwReceived(logged)
		}
	}
	for _, w := range siwWarnings {
		if strings.Contains(line, w.phrase) {
			return []Explanation{explainRule(w.rule.ID).noting("siw logs this when its peer has broken the rule.")}
		}
	}
	return nil
}

// siwReceived gives each reading that makes sense. Between two siws the exchange cancels out.
func siwReceived(logged rule.Code) (found []Explanation) {
	const heard = "The host with this log received the Terminate. "
	other := swapped(logged)
	if other == logged || !logged.Defined() && !other.Defined() {
		return []Explanation{terminate(logged).noting(heard + "Its peer found the error.")}
	}
	if other.Defined() {
		found = append(found, terminate(other).noting(heard+"%s So if the peer is not siw, it sent %v.", siwSwaps, other))
	}
	switch {
	case !logged.Defined():
	case other.Defined():
		found = append(found, terminate(logged).noting("If the peer is siw too, the two exchanges cancel out, and it meant %v.", logged))
	default:
		found = append(found, terminate(logged).noting(heard+"%s From any other stack this line would stand for %v, "+
			"which no RFC defines, so the peer is siw too.", siwSwaps, other))
	}
	return found
}
