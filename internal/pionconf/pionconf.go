// Package pionconf has the settings with which package udpsctp runs github.com/pion/sctp. The
// benchmark of that library alone uses the same.
package pionconf

import (
	"io"
	"net"
	"time"

	"github.com/pion/logging"
	"github.com/pion/sctp"
)

// The sizes and times of an association.
const (
	// SendWindow is the most that is on its way at once. It stays well below SocketBuffer and the
	// receive window, since filling either ends in a retransmission timeout.
	SendWindow    = 1 << 20
	SocketBuffer  = 4 << 20
	receiveWindow = 4 << 20

	// The bounds of the retransmission timeout, in milliseconds. The greatest also cuts the
	// library's first timeout, of a second.
	minRTO, maxRTO, maxLoopbackRTO = 100.0, 2000.0, 200.0
	// MinLoopbackWindow is the least congestion window on loopback, where a timeout tells
	// of a busy host, not of a full link.
	MinLoopbackWindow = 4380
)

// Options configure either end of an association on conn.
func Options(conn net.Conn, mtu int, loopback bool) (client []sctp.ClientOption, server []sctp.ServerOption) {
	longest, minWindow := maxRTO, uint32(0)
	if loopback {
		longest, minWindow = maxLoopbackRTO, MinLoopbackWindow
	}
	for _, option := range []sctp.AssociationOption{
		sctp.WithNetConn(conn),
		sctp.WithMTU(uint32(mtu)),
		sctp.WithLoggerFactory(&logging.DefaultLoggerFactory{Writer: io.Discard}),
		sctp.WithEnableInterleaving(false),
		sctp.WithMaxReceiveBufferSize(receiveWindow),
		sctp.WithMaxMessageSize(SendWindow),
		sctp.WithRTOMin(minRTO),
		sctp.WithRTOMax(longest),
		sctp.WithMinCwnd(minWindow),
		sctp.WithRACKOptions(sctp.WithRackWCDelAck(10 * time.Millisecond)),
	} {
		client, server = append(client, option), append(server, option)
	}
	return client, server
}
