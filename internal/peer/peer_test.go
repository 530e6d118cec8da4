package peer_test

import (
	"errors"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pair gives two peers on TCP, with CRCs and markers.
func pair(t *testing.T) (near, far *peer.Peer) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	dialled, err := net.Dial("tcp", listener.Addr().String())
	check(t, err)
	accepted, err := listener.Accept()
	check(t, err)
	start := func(conn net.Conn) *peer.Peer {
		t.Cleanup(func() { _ = conn.Close() })
		link, frame := &peer.MPA{Conn: conn}, mpa.Frame{CRC: true, Markers: true}
		link.Agree(frame, frame)
		return peer.New(link, time.Minute)
	}
	return start(dialled), start(accepted)
}

func TestOutcomesAreToldApart(t *testing.T) {
	send := peer.Untagged(rdmap.OpSend, 1, []byte("abc"))
	for name, c := range map[string]struct {
		act  func(*peer.Peer, *peer.MPA) error
		want peer.Outcome
	}{
		"message":   {func(p *peer.Peer, _ *peer.MPA) error { return p.Post(send) }, peer.Delivered},
		"Terminate": {func(p *peer.Peer, _ *peer.MPA) error { return p.Post(p.Terminate(rule.CRC.Code)) }, peer.Terminated},
		"close":     {func(_ *peer.Peer, m *peer.MPA) error { return m.CloseWrite() }, peer.Closed},
		"reset":     {func(_ *peer.Peer, m *peer.MPA) error { return m.Close(true) }, peer.Reset},
		"no header": {func(p *peer.Peer, _ *peer.MPA) error { return p.PostBytes([]byte{0x41}) }, peer.Garbled},
		"hole":      {func(p *peer.Peer, _ *peer.MPA) error { return p.Post(slices.Delete(send.Split(1), 1, 2)...) }, peer.Garbled},
		"wrong CRC": {func(p *peer.Peer, m *peer.MPA) error { m.Encoder.CRC = false; return p.Post(send) }, peer.Garbled},
		"half an FPDU": {func(_ *peer.Peer, m *peer.MPA) error {
			return errors.Join(m.WriteCut(m.Frame(send.Bytes())[:9]), m.CloseWrite())
		}, peer.Garbled},
	} {
		near, far := pair(t)
		check(t, c.act(far, far.Link.(*peer.MPA)))
		if event := near.Next(); event.Outcome != c.want {
			t.Errorf("%s: got %v, want %v", name, event, c.want)
		}
	}
}

func TestSilenceLosesNothingOfAnInterleavedMessage(t *testing.T) {
	near, far := pair(t)
	write := peer.Write(7, 100, []byte("abcdef")).Split(2)
	check(t, far.Post(write[1], far.Send([]byte("x")), write[0]))
	send, silence := near.Next(), near.NextBefore(time.Now().Add(time.Millisecond))
	check(t, far.Post(write[2]))
	m := near.Next().Message
	if send.String() != "a 1-byte Send" || silence.Outcome != peer.Silent || string(m.Payload) != "abcdef" || m.Offset != 100 || len(m.Segments) != 3 {
		t.Fatalf("got %v, %v and %+v", send, silence, m)
	}
}

func TestWireCodeMakesNoAllowanceForSiw(t *testing.T) {
	near, far := pair(t)
	check(t, far.Post(far.Send(nil), far.Terminate(rule.InsufficientIRD.Code)))
	if got := near.End().WireCode(); got != rule.InsufficientIRD.Code {
		t.Fatalf("got %v", got)
	}
}
