package portmap_test

import (
	"context"
	"encoding/hex"
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/iwarp/iwarp/portmap"
)

var address = netip.MustParseAddrPort

// The layout of iwpm_wire_msg in rdma-core's iwpmd/iwarp_pm.h.
var vectors = map[string]portmap.Message{
	"04 00 c001 1c06 c000 0102030405060708 c0000201000000000000000000000000 c0000202000000000000000000000000 c0000203000000000000000000000000": {
		Type: portmap.Request, Handle: 0x0102030405060708,
		Accepting: address("192.0.2.2:7174"), Connecting: address("192.0.2.1:49152"), Mapped: address("192.0.2.3:49153"),
	},
	"56 09 0000 9c40 0001 00000000000000ff 20010db8000000000000000000000001 20010db8000000000000000000000002": {
		Type: portmap.Accept, Version: 1, Time: 9, Handle: 255, Accepting: address("[2001:db8::2]:40000"), Connecting: address("[2001:db8::1]:1"),
	},
	"34 00 0000 0002 0001 0000000000000000 c0000201000000000000000000000000 c0000202000000000000000000000000": {
		Type: portmap.Reject, Accepting: address("192.0.2.2:2"), Connecting: address("192.0.2.1:1"),
	},
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func bytesOf(text string) []byte { return must(hex.DecodeString(strings.ReplaceAll(text, " ", ""))) }

func TestVectors(t *testing.T) {
	for text, want := range vectors {
		if got, err := portmap.Parse(bytesOf(text)); err != nil || got != want {
			t.Errorf("%s reads as %+v, %v", text, got, err)
		}
		if got := want.Append(nil); string(got) != string(bytesOf(text)) {
			t.Errorf("%+v is written as %x", want, got)
		}
	}
}

func TestMalformed(t *testing.T) {
	for _, b := range [][]byte{nil, append([]byte{4}, make([]byte, 46)...), append([]byte{4}, make([]byte, 64)...), make([]byte, 48)} {
		if m, err := portmap.Parse(b); err == nil {
			t.Errorf("%x reads as %+v", b, m)
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range vectors {
		f.Add(bytesOf(text))
		f.Add(bytesOf(text)[:48])
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		m, err := portmap.Parse(b)
		if err != nil {
			return
		}
		encoded := m.Append(nil)
		if again, err := portmap.Parse(encoded); err != nil || again != m || len(encoded) > len(b) {
			t.Fatalf("%+v comes back from %x as %+v, %v", m, encoded, again, err)
		}
	})
}

func listen(t *testing.T) (conn *net.UDPConn, port uint16) {
	conn = must(net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	t.Cleanup(func() { _ = conn.Close() })
	return conn, conn.LocalAddr().(*net.UDPAddr).AddrPort().Port()
}

func TestServerAnswersOnlyRequests(t *testing.T) {
	server, _ := listen(t)
	served := make(chan error)
	go func() { served <- portmap.Serve(server, portmap.Unmapped(address("192.0.2.2:1"), address("[::]:2"))) }()
	client, _ := listen(t)
	for asked, want := range map[string]portmap.Type{
		"192.0.2.2:1": portmap.Accept, "192.0.2.3:1": portmap.Reject, "192.0.2.3:2": portmap.Accept, "192.0.2.2:3": portmap.Reject,
	} {
		m := portmap.Message{Type: portmap.Accept, Handle: 7, Accepting: address(asked), Connecting: address("192.0.2.1:9")}
		must(client.WriteTo(m.Append(nil), server.LocalAddr()))
		must(client.WriteTo(make([]byte, 2000), server.LocalAddr()))
		m.Type, m.Handle = portmap.Request, 8
		must(client.WriteTo(m.Append(nil), server.LocalAddr()))
		b := make([]byte, 100)
		if m.Type = want; must(portmap.Parse(b[:must(client.Read(b))])) != m {
			t.Errorf("the answer about %s is %x, want %+v", asked, b, m)
		}
	}
	if err := errors.Join(server.Close(), <-served); err != nil {
		t.Error(err)
	}
}

func TestLookupOutlastsLossAndStrays(t *testing.T) {
	mapper, port := listen(t)
	ack := make(chan portmap.Message)
	go func() {
		b := make([]byte, 100)
		must(mapper.Read(b)) // the first request is lost
		for {
			n, from, _ := mapper.ReadFrom(b)
			m := must(portmap.Parse(b[:n]))
			if m.Type == portmap.Ack {
				ack <- m
				return
			}
			stray := portmap.Message{Type: portmap.Reject, Handle: m.Handle + 1, Accepting: m.Accepting}
			m.Type, m.Accepting = portmap.Accept, address("127.0.0.1:40000")
			for _, datagram := range [][]byte{[]byte("noise"), stray.Append(nil), m.Append(nil)} {
				must(mapper.WriteTo(datagram, from))
			}
		}
	}()
	if got, err := portmap.Lookup(t.Context(), address("127.0.0.1:7174"), port); got != 40000 || err != nil {
		t.Fatalf("got port %d, %v", got, err)
	}
	if m := <-ack; m.Accepting.Port() != 40000 {
		t.Errorf("the Ack is %+v", m)
	}
}

func TestLookupFailures(t *testing.T) {
	t.Parallel()
	listener := address("127.0.0.1:7174")
	rejecting, rejectingPort := listen(t)
	go func() { _ = portmap.Serve(rejecting, portmap.Unmapped()) }()
	if _, err := portmap.Lookup(t.Context(), listener, rejectingPort); !errors.Is(err, portmap.ErrNotMapped) {
		t.Errorf("a Reject gave %v", err)
	}
	silent, silentPort := listen(t)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		must(silent.Read(make([]byte, 100)))
		cancel()
	}()
	if _, err := portmap.Lookup(ctx, listener, silentPort); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelling gave %v", err)
	}
	if _, err := portmap.Lookup(t.Context(), listener, silentPort); !errors.Is(err, portmap.ErrNoAnswer) {
		t.Errorf("silence gave %v", err)
	}
}
