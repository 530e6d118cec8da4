package portmap_test

import (
	"context"
	"fmt"
	"net"
	"net/netip"

	"github.com/iwarp/iwarp/portmap"
)

// A mapper tells where a listener has moved to. Linux's iwpmd answers on [portmap.Port].
func ExampleLookup() {
	socket := must(net.ListenPacket("udp", "127.0.0.1:0"))
	defer socket.Close()
	go func() {
		_ = portmap.Serve(socket, func(asked netip.AddrPort) (uint16, bool) { return 40000, asked.Port() == 7174 })
	}()

	mapper := socket.LocalAddr().(*net.UDPAddr).AddrPort().Port()
	fmt.Println(portmap.Lookup(context.Background(), netip.MustParseAddrPort("127.0.0.1:7174"), mapper))
	fmt.Println(portmap.Lookup(context.Background(), netip.MustParseAddrPort("127.0.0.1:7175"), mapper))
	// Output:
	// 40000 <nil>
	// 0 the port mapper knows no listener on that port
}
