package fault_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/iwarp/iwarp/fault"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func socketPair() (near, far *net.TCPConn) {
	listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer listener.Close()
	return must(net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))), must(listener.AcceptTCP())
}

// relayed gives the two ends of a relay. done closes them, and waits for it to end by itself.
func relayed(t testing.TB, relay fault.Relay) (client, server *net.TCPConn, done func()) {
	client, front := socketPair()
	back, server := socketPair()
	var running sync.WaitGroup
	running.Go(func() { relay.Streams(t.Context(), front, back) })
	return client, server, func() {
		_, _ = client.Close(), server.Close()
		running.Wait()
	}
}

// started carries out a start-up through a relay.
func started(client, server net.Conn, format mpa.Format) (initiator, responder *peer.MPA) {
	initiator, responder = &peer.MPA{Conn: client}, &peer.MPA{Conn: server}
	var responding sync.WaitGroup
	responding.Go(func() {
		must(responder.Respond(func(mpa.Frame) mpa.Frame {
			return mpa.Frame{Kind: mpa.Reply, Revision: 1, CRC: format.CRC, Markers: format.Markers}
		}))
	})
	must(initiator.Initiate(mpa.Frame{Revision: 1, Markers: format.Markers}))
	responding.Wait()
	return initiator, responder
}

// Faults that never strike, or only split, make the relay parse, but must change no byte.
var harmless = [][]fault.Fault{nil, fault.MustParse("reset,at=1000000"), fault.MustParse("split", "split=700,every=2")}

func TestAnyBytesAndHalfClosesPassUnchanged(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		client, server, done := relayed(t, fault.Relay{Faults: rapid.SampledFrom(harmless).Draw(r, "faults")})
		defer done()
		var sent []byte
		if rapid.Bool().Draw(r, "iWARP") {
			initiator, _ := started(client, server, mpa.Format{CRC: rapid.Bool().Draw(r, "CRC"), Markers: rapid.Bool().Draw(r, "markers")})
			for _, size := range rapid.SliceOfN(rapid.IntRange(0, 3000), 0, 4).Draw(r, "sizes") {
				sent = append(sent, initiator.Frame(peer.Write(1, 0, bytes.Repeat([]byte{7}, size)).Bytes())...)
			}
		}
		if sent = append(sent, rapid.SliceOf(rapid.Byte()).Draw(r, "rest")...); len(sent) > 0 {
			sent[rapid.IntRange(0, len(sent)-1).Draw(r, "spoilt")] ^= 1
		}
		// The second direction starts only when the first has been closed.
		for _, ends := range [][2]*net.TCPConn{{client, server}, {server, client}} {
			must(ends[0].Write(sent))
			_ = ends[0].CloseWrite()
			if got, err := io.ReadAll(ends[1]); err != nil || !bytes.Equal(got, sent) {
				r.Fatalf("%d of %d bytes came, or others; error %v", len(got), len(sent), err)
			}
		}
	})
}

func TestAResetPassesEitherWay(t *testing.T) {
	for i := range 2 * len(harmless) {
		client, server, done := relayed(t, fault.Relay{Faults: harmless[i/2]})
		initiator, responder := started(client, server, mpa.Format{})
		ends := []*peer.MPA{initiator, responder}
		_ = ends[i%2].Close(true)
		if _, err := ends[1-i%2].ReadSegment(); peer.OutcomeOf(err) != peer.Reset {
			t.Errorf("case %d: the reset came as %v", i, err)
		}
		done()
	}
}

// through sends messages through a relay, and gives the segments that arrive.
func through(t *testing.T, relay fault.Relay, format mpa.Format, segments ...peer.Segment) (got []peer.Segment, errs []error) {
	client, server, done := relayed(t, relay)
	defer done()
	initiator, responder := started(client, server, format)
	if err := peer.New(initiator, time.Minute).Post(segments...); err != nil {
		t.Fatal(err)
	}
	for range segments {
		raw, err := responder.ReadSegment()
		s, _ := peer.ParseSegment(raw)
		got, errs = append(got, s), append(errs, err)
	}
	return got, errs
}

func TestAFaultSpoilsOnlyItsField(t *testing.T) {
	data := bytes.Repeat([]byte{7}, 2000)
	write, send := peer.Write(5, 0, data).Split(1000), peer.Untagged(rdmap.OpSendInvalidate, 1, data).Split(1000)
	read := peer.Untagged(rdmap.OpReadRequest, 1, (&rdmap.ReadRequest{Size: 1}).Append(nil))
	atomic := peer.Untagged(rdmap.OpAtomicRequest, 2, (&rdmap.AtomicRequest{}).Append(nil))
	sent := slices.Concat([]peer.Segment{peer.Write(1, 0, nil)}, write, send, []peer.Segment{read, atomic}, write)
	for typed, c := range map[string]struct {
		segments []int
		at       int
	}{
		"bad-stag,at=1": {[]int{1, 2}, 2}, "bad-stag,at=2,kind=write": {[]int{7, 8}, 2}, "bad-stag,kind=send-inv": {[]int{3, 4}, 2},
		"bad-stag,at=3": {[]int{5}, 34}, "bad-stag,kind=atomic": {[]int{6}, 26}, "bad-msn,at=1": {[]int{3, 4}, 10},
		"bad-msn,at=1,every=2": {[]int{3, 4, 6}, 10}, "bad-msn,from=server": {},
	} {
		for _, markers := range []bool{false, true} {
			got, errs := through(t, fault.Relay{Faults: fault.MustParse(typed)}, mpa.Format{CRC: true, Markers: markers}, sent...)
			for i := range sent {
				have, want := got[i].Bytes(), sent[i].Bytes()
				changed := !bytes.Equal(have, want)
				if changed {
					copy(have[c.at:], want[c.at:c.at+4])
				}
				if errs[i] != nil || changed != slices.Contains(c.segments, i) || !bytes.Equal(have, want) {
					t.Errorf("%s, markers %t: segment %d came as %+v, error %v", typed, markers, i, got[i].Header, errs[i])
				}
			}
		}
	}
}

func TestTheSeedDecides(t *testing.T) {
	sent := slices.Repeat([]peer.Segment{peer.Write(1, 0, make([]byte, 600))}, 200)
	spoilt := func(seed uint64) (places []int) {
		relay := fault.Relay{Faults: fault.MustParse("bad-crc,chance=25%"), Seed: seed}
		_, errs := through(t, relay, mpa.Format{CRC: true, Markers: true}, sent...)
		for i, err := range errs {
			if errors.Is(err, rule.CRC) {
				places = append(places, i)
			}
		}
		return places
	}
	if first := spoilt(1); len(first) < 30 || len(first) > 70 || !slices.Equal(first, spoilt(1)) || slices.Equal(first, spoilt(2)) {
		t.Errorf("seed 1 spoils %v, and seed 2 %v", first, spoilt(2))
	}
}

func TestSplitWritesPieces(t *testing.T) {
	var sizes []int
	relay := fault.Relay{Faults: fault.MustParse("split=10", "split=15,kind=startup,from=client")}
	relay.Bytes = func(from fault.Side, b []byte) {
		if from == fault.Client {
			sizes = append(sizes, len(b))
		}
	}
	through(t, relay, mpa.Format{}, peer.Write(1, 0, []byte("data")))
	if !slices.Equal(sizes, []int{15, 5, 10, 10, 4}) {
		t.Errorf("the writes had %v bytes", sizes)
	}
}

func TestFaultsWithoutEffectAreReported(t *testing.T) {
	var why string
	relay := fault.Relay{Faults: fault.MustParse("bad-crc"), Observer: fault.Observer{Unfit: func(s string) { why = s }}}
	if through(t, relay, mpa.Format{}); why != "neither end asked for CRCs, so a bad one goes unnoticed" {
		t.Errorf("got %q", why)
	}
}

func BenchmarkStreams(b *testing.B) {
	for name, faults := range map[string][]fault.Fault{"transparent": nil, "armed": fault.MustParse("reset,kind=send")} {
		b.Run(name, func(b *testing.B) {
			client, server, done := relayed(b, fault.Relay{Faults: faults})
			defer done()
			initiator, _ := started(client, server, mpa.Format{CRC: true})
			go io.Copy(io.Discard, server) //nolint:errcheck // it ends with the relay
			fpdus := bytes.Repeat(initiator.Frame(peer.Write(1, 0, make([]byte, 1400)).Bytes()), 100)
			b.SetBytes(int64(len(fpdus)))
			for b.Loop() {
				must(client.Write(fpdus))
			}
		})
	}
}
