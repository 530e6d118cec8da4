package report

import (
	"cmp"
	"slices"

	"github.com/iwarp/iwarp/internal/judge"
)

// limits is what a page has room for.
type limits struct {
	connections, rows int
	// neighbours is the number of rows kept on each side of a finding, a Terminate or its cause.
	neighbours int
	// detail is the [cost] of the bytes and fields of ordinary rows. Those of findings,
	// Terminates and causes get as much again.
	detail          int
	regions, strips int
}

// With these a page stays near 10 MB at worst, which a browser opens at once.
var defaultLimits = limits{connections: 200, rows: 3000, neighbours: 8, detail: 5 << 20, regions: 2000, strips: 20_000}

// plan says what to keep of a connection.
type plan struct {
	*outline
	findings []*judge.Finding
	// head and tail count the rows kept at its start and its end.
	head, tail int
	// near has further rows to keep. vital has the messages of findings, Terminates and causes.
	near, vital map[int]bool
}

func (p *plan) keeps(row, message int) bool {
	return row <= p.head || row > p.rows-p.tail || p.near[row] || p.vital[message]
}

// trouble ranks a connection: the higher, the sooner it is shown.
func (p *plan) trouble() (rank int) {
	for _, f := range p.findings {
		rank = max(rank, int(f.Severity))
	}
	if failed(p.Connection) {
		rank += int(judge.Violation) + 1
	}
	return rank
}

// makePlans picks the connections to show, the troubled ones first, and shares out the rows.
func makePlans(s *survey, limits limits) []*plan {
	plans := make([]*plan, len(s.outlines))
	for i, o := range s.outlines {
		plans[i] = &plan{outline: o}
	}
	for _, f := range s.verdict.Findings {
		if f.Conn != nil {
			p := plans[f.Conn.Number-1]
			p.findings = append(p.findings, f)
		}
	}
	slices.SortStableFunc(plans, func(a, b *plan) int { return cmp.Compare(b.trouble(), a.trouble()) })
	plans = slices.Clone(plans[:min(len(plans), limits.connections)])

	total := 0
	for _, p := range plans {
		total += p.rows
	}
	room := limits.rows
	if spent := keepTrouble(plans, limits.rows/2, limits.neighbours); total > room {
		room -= spent
	}
	// Short connections are kept whole, and leave their share to the longer ones.
	byLength := slices.SortedStableFunc(slices.Values(plans), func(a, b *plan) int { return cmp.Compare(a.rows, b.rows) })
	for i, p := range byLength {
		share := min(p.rows, room/(len(plans)-i))
		p.head, p.tail, room = share-share/2, share/2, room-share
	}
	return plans
}

// keepTrouble keeps the Terminates and their causes, then the findings, and then ever wider
// circles of their neighbours, while there is room.
func keepTrouble(plans []*plan, room, neighbours int) (spent int) {
	type anchor struct {
		*plan
		place
	}
	var terminates, findings []anchor
	for _, p := range plans {
		p.near, p.vital = map[int]bool{}, map[int]bool{}
		for _, at := range p.terminate {
			terminates = append(terminates, anchor{p, at})
		}
		for _, f := range p.findings {
			findings = append(findings, anchor{p, p.outline.findings[keyOf(f)]})
		}
	}
	anchors := slices.Concat(terminates, findings)
	for distance := range neighbours + 1 {
		for _, a := range anchors {
			if spent >= room {
				return spent
			}
			if a.message != 0 && !a.vital[a.message] {
				if a.vital[a.message] = true; a.row == 0 {
					spent++
				}
			}
			for _, row := range []int{a.row - distance, a.row + distance} {
				if a.row > 0 && row > 0 && row <= a.rows && !a.near[row] {
					a.near[row], spent = true, spent+1
				}
			}
		}
	}
	return spent
}
