package interop

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

func TestTransfers(t *testing.T) {
	if !inGuest(t, siwPeer) {
		return
	}
	const large = 4<<20 + 3
	small := []int{1, 2, 3, 4, 1400, 70001} // every padding, and more than one FPDU
	for _, c := range []struct {
		name    string
		connect func(*testing.T, cm.Options) (*ourEnd, *siwEnd)
		options cm.Options
		mtu     int
		netem   string
		sizes   []int
	}{
		{"we dial", connectToSiw, cm.Options{}, 65536, "", append(small, large)},
		{"siw dials", acceptFromSiw, cm.Options{}, 1500, "", append(small, large)},
		{"we dial, no CRC", connectToSiw, cm.Options{NoCRC: true}, 1500, "", []int{large}},
		{"siw dials, no CRC", acceptFromSiw, cm.Options{NoCRC: true}, 65536, "", []int{large}},
		{"we dial, Read RTR", connectToSiw, cm.Options{RTR: llp.RTRRead}, 1500, "", small},
		{"siw dials, Read RTR", acceptFromSiw, cm.Options{RTR: llp.RTRRead}, 1500, "", small},
		{"we dial, revision 1", connectToSiw, cm.Options{Revision: 1}, 1500, "", small},
		{"loss and reordering", connectToSiw, cm.Options{}, 1500, lossy, []int{300001}},
	} {
		t.Run(c.name, func(t *testing.T) {
			setMTU(t, c.mtu)
			us, siw := c.connect(t, c.options)
			if us.conn.CRC == c.options.NoCRC || c.options.RTR != 0 && us.conn.RTR != c.options.RTR {
				t.Errorf("negotiated %v", us.conn)
			}
			if c.netem != "" {
				netem(t, c.netem)
			}
			for _, size := range c.sizes {
				transfer(t, us, siw, size)
				transfer(t, siw, us, size)
			}
			noError(t, us.qp.Disconnect(patient(t)))
			siw.expect("DISCONNECTED")
		})
	}
}

// transfer has the active end Write, Send and Read size bytes, and compares each result.
func transfer(t *testing.T, active, passive end, size int) {
	t.Helper()
	source, target := active.register(noise(size, 1), 0), passive.register(noise(size, 2), fullAccess)
	message, inbox := active.register(noise(size, 3), 0), passive.register(noise(size, 4), fullAccess)
	passive.receive(inbox)
	perform(active, work{op: verbs.OpWrite, local: source, remote: target.RemoteBuffer})
	perform(active, work{op: verbs.OpSend, local: message})
	if got := passive.complete(); got != size {
		t.Fatalf("a Send of %d bytes arrived as %d", size, got)
	}
	same(t, inbox, message)
	same(t, target, source) // the Send's arrival shows that the Write has been placed

	sink := active.register(noise(size, 5), fullAccess)
	perform(active, work{op: verbs.OpRead, local: sink, remote: inbox.RemoteBuffer})
	same(t, sink, inbox)
}

// Both ends post more Reads than the other serves at once, between Writes, all at the same time.
func TestBothWaysAtOnce(t *testing.T) {
	if !inGuest(t, siwPeer) {
		return
	}
	const rounds, size = 24, 100_003
	us, siw := connectToSiw(t, cm.Options{})
	var posts, waits, checks []func()
	for round := range byte(rounds) {
		for _, ends := range [][2]end{{us, siw}, {siw, us}} {
			active, passive := ends[0], ends[1]
			source, sink := active.register(noise(size, round), 0), active.register(make([]byte, size), fullAccess)
			target := passive.register(make([]byte, size), fullAccess)
			posts = append(posts, func() {
				active.post(work{op: verbs.OpWrite, local: source, remote: target.RemoteBuffer})
				active.post(work{op: verbs.OpRead, local: sink, remote: target.RemoteBuffer})
			})
			waits = append(waits, func() { active.complete() }, func() { active.complete() })
			checks = append(checks, func() { same(t, sink, source) })
		}
	}
	netem(t, "delay 20ms") // so that the requests pile up
	// All waits come first, because siw completes a Write ahead of earlier Reads.
	for _, step := range slices.Concat(posts, waits, checks) {
		step()
	}
}

func TestFourSends(t *testing.T) {
	if !inGuest(t, siwPeer) {
		return
	}
	for _, op := range []verbs.Opcode{verbs.OpSend, verbs.OpSendWithInvalidate} {
		for _, solicited := range []bool{false, true} {
			name, invalidates := fmt.Sprintf("%v,solicited=%t", op, solicited), op == verbs.OpSendWithInvalidate
			// send returns the region that the Send names, and one that can be read into.
			send := func(t *testing.T, from, to end) (named, sink *region) {
				message, inbox := from.register(noise(100, 1), fullAccess), to.register(make([]byte, 100), fullAccess)
				named = to.register(noise(100, 2), fullAccess)
				to.receive(inbox)
				perform(from, work{op: op, solicited: solicited, local: message, remote: named.RemoteBuffer})
				to.complete()
				same(t, inbox, message)
				return named, message
			}
			t.Run(name+",to siw", func(t *testing.T) {
				us, siw := connectToSiw(t, cm.Options{})
				named, sink := send(t, us, siw)
				us.post(work{op: verbs.OpRead, local: sink, remote: named.RemoteBuffer})
				if invalidates {
					wantTerminate(t, us.failure(), "0/1/0")
				} else {
					us.complete()
				}
			})
			t.Run(name+",from siw", func(t *testing.T) {
				us, siw := connectToSiw(t, cm.Options{})
				named, _ := send(t, siw, us)
				if wc := us.last; wc.Solicited != solicited || (wc.Invalidated == named.STag) != invalidates {
					t.Errorf("the completion is %+v, and the STag %v", wc, named.STag)
				}
			})
		}
	}
}

func perform(e end, w work) {
	e.post(w)
	e.complete()
}

func same(t *testing.T, got, want *region) {
	t.Helper()
	if !bytes.Equal(got.bytes(), want.bytes()) {
		t.Fatalf("the %d bytes at STag %v differ from those at %v", got.size, got.STag, want.STag)
	}
}
