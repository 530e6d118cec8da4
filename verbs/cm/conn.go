// Package cm is connection management: it connects a [verbs.QP] to a peer, as librdmacm does.
//
// An initiator calls [Dial]. A responder calls [Listen] and [Listener.Next], posts its receives,
// and answers with [Request.Accept] or [Request.Reject]. [Client] and [Server] do the same on a
// connection that the application has made itself, and may have used as a plain socket.
//
// The connection then belongs to the QP: [verbs.QP.Disconnect] closes it gracefully,
// [verbs.QP.Abort] abruptly, and [verbs.QP.Done] tells when it has ended.
package cm

import (
	"fmt"
	"net"
	"strings"

	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/verbs"
)

// Peer is what the other end said during the start-up.
type Peer struct {
	LocalAddr, RemoteAddr net.Addr
	// PrivateData is the peer application's.
	PrivateData []byte
	// Terms has the Read depths that the peer gave; nil if it did not use RFC 6581.
	Terms *llp.Terms
}

// Conn describes an established connection.
type Conn struct {
	Peer
	// Params has the Read depths in force, and the ready-to-receive message.
	llp.Params
	// Revision is the MPA revision.
	Revision int
	// CRC tells whether FPDUs carry CRCs.
	CRC bool
	// SendMarkers and ReceiveMarkers tell which directions have markers.
	SendMarkers, ReceiveMarkers bool
}

// String sums up what was negotiated.
func (c *Conn) String() string {
	parts := []string{fmt.Sprintf("MPA revision %d", c.Revision), "no CRC"}
	if c.CRC {
		parts[1] = "CRC"
	}
	if c.SendMarkers {
		parts = append(parts, "markers out")
	}
	if c.ReceiveMarkers {
		parts = append(parts, "markers in")
	}
	parts = append(parts, fmt.Sprintf("IRD %d, ORD %d", c.IRD, c.ORD), "client-server")
	if c.RTR != 0 {
		parts[len(parts)-1] = fmt.Sprintf("peer-to-peer (ready-to-receive by %v)", c.RTR)
	}
	return strings.Join(parts, ", ")
}

func peerOf(conn net.Conn, frame *mpa.Frame) Peer {
	return Peer{LocalAddr: conn.LocalAddr(), RemoteAddr: conn.RemoteAddr(), PrivateData: frame.PrivateData, Terms: frame.Terms}
}

// startMPA hands conn to the QP, or closes it.
func startMPA(conn net.Conn, qp *verbs.QP, peer Peer, session mpa.Session, options *Options) (*Conn, error) {
	stream, err := mpa.NewStream(conn, session)
	if err != nil {
		return nil, err
	}
	if err := qp.Start(stream, session.Params, options.ReadyTimeout); err != nil {
		stream.Close(true)
		return nil, err
	}
	return &Conn{
		Peer: peer, Params: session.Params, Revision: int(session.Revision), CRC: session.Send.CRC,
		SendMarkers: session.Send.Markers, ReceiveMarkers: session.Receive.Markers,
	}, nil
}
