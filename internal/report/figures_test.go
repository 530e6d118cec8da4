package report

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/synth"
	"github.com/iwarp/iwarp/rdmap"
)

func describe(r *region) (strips []string) {
	for _, s := range r.Strips {
		strips = append(strips, fmt.Sprintf("%v late=%t refused=%t", s.Runs, s.Late, s.Refused))
	}
	return strips
}

// The second of four segments is overtaken by the third. SCTP lets that land first; TCP does not.
func TestPlacementOrder(t *testing.T) {
	const first, second, third, fourth = "[[0 64]] late=false refused=false", "[[64 128]] late=true refused=false",
		"[[128 192]] late=false refused=false", "[[192 256]] late=false refused=false"
	for transport, want := range map[string][]string{"tcp": {first, second, third, fourth}, "sctp": {first, third, second, fourth}} {
		var (
			c      synth.Capture
			stream *synth.Stream
		)
		if transport == "tcp" {
			stream = &c.Connect(withCRC).Stream
		} else {
			s := c.SCTP()
			s.Handshake()
			s.Start()
			s.Silent, stream = true, &s.Stream
		}
		stream.MaxPayload = 100
		stream.Message(initiator, rdmap.OpWrite, synth.Pattern(400))
		slices.Reverse(c.Frames[len(c.Frames)-3:][:2])
		r := explained(t, c.Bytes(), defaultLimits).data.Connections[0].Regions[0]
		if got := describe(r); !slices.Equal(got, want) || r.Owner != int(responder) || r.STag != synth.STag.String() {
			t.Errorf("over %s, STag %s of side %d has %q, want %q", transport, r.STag, r.Owner, got, want)
		}
	}
}

func TestRefusedBytesAreNotShownAsPlaced(t *testing.T) {
	var c synth.Capture
	conn := c.Connect(withCRC)
	sends(&conn.Stream, 3)
	refuse(&conn.Stream, 2)
	var refused []bool
	for _, s := range explained(t, c.Bytes(), defaultLimits).data.Connections[0].Regions[0].Strips {
		refused = append(refused, s.Refused)
	}
	if !slices.Equal(refused, []bool{false, true, true}) {
		t.Errorf("refused: %v", refused)
	}
}

func TestSummarisedPictureKeepsItsHoles(t *testing.T) {
	var c synth.Capture
	conn := c.Connect(withCRC)
	for i := range 2 * maxStrips {
		conn.Message(initiator, rdmap.OpWrite, synth.Pattern(8), func(_ int, h *ddp.Header) { h.Offset = 1<<63 + uint64(i%2*24) })
	}
	r := explained(t, c.Bytes(), defaultLimits).data.Connections[0].Regions[0]
	if runs := r.Strips[0].Runs; r.PerStrip != 2 || r.Base != "0x8000000000000000" || !slices.Equal(runs, [][2]int{{0, 64}, {192, 256}}) {
		t.Errorf("a strip of %d segments from %s has %v", r.PerStrip, r.Base, runs)
	}
}

func TestRegionsBeyondTheLimitAreCounted(t *testing.T) {
	var c synth.Capture
	conn := c.Connect(withCRC)
	for i := range small.regions + 3 {
		conn.Message(initiator, rdmap.OpWrite, []byte("data"), func(_ int, h *ddp.Header) { h.STag += ddp.STag(i) })
	}
	p := explained(t, c.Bytes(), small)
	if got := p.data.Connections[0]; len(got.Regions) != small.regions || got.Unpictured != 3 || len(p.LeftOut) != 1 {
		t.Errorf("%d regions are drawn, %d segments are not, and the page says %q", len(got.Regions), got.Unpictured, p.LeftOut)
	}
}

// Frames are 10 µs apart, so three requests and then three responses take 30 µs each.
func TestPlots(t *testing.T) {
	var c synth.Capture
	conn := c.Connect(withCRC)
	for range 3 {
		conn.Ask(initiator, 100)
	}
	for range 3 {
		conn.Message(responder, rdmap.OpReadResponse, synth.Pattern(100))
	}
	p := explained(t, c.Bytes(), defaultLimits).data.Connections[0].Plots
	var (
		payload [2]uint64
		reads   int
	)
	for bin := range bins {
		payload[0], payload[1] = payload[0]+p.Bytes[0][bin], payload[1]+p.Bytes[1][bin]
		if l := p.Latency[initiator][bin]; l.Count > 0 {
			if reads += l.Count; math.Abs(l.Max-30e-6) > 1e-9 {
				t.Errorf("a Read took %g s", l.Max)
			}
		}
	}
	depths := slices.Compact(p.InFlight[initiator][:])
	if payload != [2]uint64{0, 300} || reads != 3 || !slices.Equal(depths, []int{1, 2, 3, 2, 1, 0}) {
		t.Errorf("payload %v, %d Reads timed, in flight %v", payload, reads, depths)
	}
}

func TestReadLastsUntilItsLostPacketComes(t *testing.T) {
	var c synth.Capture
	c.Connect(withCRC).Read(initiator, synth.Pattern(2000))
	slices.Reverse(c.Frames[len(c.Frames)-2:])
	if r := explained(t, c.Bytes(), defaultLimits).data.Connections[0].row(4); math.Abs(r.Latency-20e-6) > 1e-9 || r.Follows != 3 {
		t.Errorf("the Read of row %d took %g s", r.Follows, r.Latency)
	}
}
