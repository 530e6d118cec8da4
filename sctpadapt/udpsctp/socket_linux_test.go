package udpsctp

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"
	"testing"
)

// Left to itself, Linux answers 127.0.0.1 from 127.0.0.1, whichever address was dialled.
func TestWildcardListenerAnswersFromTheDialledAddress(t *testing.T) {
	for _, wildcard := range []string{"0.0.0.0:0", ":0"} {
		listener := must(Listen(t.Context(), wildcard, Config{}))
		t.Cleanup(func() { listener.Close() })
		_, port, _ := net.SplitHostPort(listener.(*endpoint).socket.LocalAddr().String())
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		client := must(Dial(ctx, "127.0.0.2:"+port, Config{Source: netip.MustParseAddrPort("127.0.0.1:0")}))
		cancel()
		server := must(listener.Accept())
		if got, want := server.Info().LocalAddr, client.Info().RemoteAddr; got != want {
			t.Errorf("the listener on %s takes %v for its address, want %v", wildcard, got, want)
		}
		client.Abort("")
		server.Abort("")
	}
}

func TestPortUnreachableMustQuoteOurInit(t *testing.T) {
	// A connected socket keeps the port ours, and refuses whatever another sends to it.
	other := must(net.ListenPacket("udp", "127.0.0.1:0"))
	defer other.Close()
	closed := must(net.Dial("udp", other.LocalAddr().String()))
	defer closed.Close()
	socket := must(net.Dial("udp", closed.LocalAddr().String())).(*net.UDPConn)
	defer socket.Close()
	askForRefusals(socket)

	dial := translator{localPort: strangerPort, remotePort: listenerPort, ownTag: strangerTag}
	for i, packet := range [][]byte{
		packetOf(0, linuxInit(strangerTag+1)), packetOf(1, linuxInit(strangerTag)), packetOf(0, whole(strangerTag, "no INIT")),
		packetOf(0, linuxInit(strangerTag))[:headerSize], packetOf(0, linuxInit(strangerTag)),
	} {
		must(socket.Write(packet))
		_, err := socket.Read(make([]byte, 1))
		if got := refused(socket, err, dial.sentInit); !errors.Is(err, syscall.ECONNREFUSED) || got != (i == 4) {
			t.Errorf("the error %v for %x counts: %v", err, packet, got)
		}
	}
}
