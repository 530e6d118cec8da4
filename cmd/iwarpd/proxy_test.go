package main

import (
	"net"
	"net/netip"
	"testing"
)

func TestAProxyToItselfIsNoticed(t *testing.T) {
	for _, c := range []struct {
		bound, to string
		want      bool
	}{
		{"127.0.0.1:7174", "127.0.0.1:7174", true}, {"0.0.0.0:7174", "127.0.0.2:7174", true}, {"[::]:7174", "[::1]:7174", true},
		{"127.0.0.1:7174", "127.0.0.1:7175", false}, {"127.0.0.1:7174", "127.0.0.2:7174", false}, {"0.0.0.0:7174", "203.0.113.9:7174", false},
	} {
		if got := loops(t.Context(), c.to, c.bound, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(c.bound))); got != c.want {
			t.Errorf("from %s to %s: %t", c.bound, c.to, got)
		}
	}
}
