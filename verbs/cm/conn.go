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
	// QP is the one that has the connection.
	QP *verbs.QP
	// Params has the Read depths in force, and the ready-to-receive message.
	llp.Params
	// Transport is [TCP], [SCTP] or [SCTPUDP].
	Transport string
	// Revision is the MPA revision. Over SCTP it is 2 with RFC 6581, and 1 without.
	Revision int
	// CRC tells whether FPDUs carry CRCs. SCTP's packets always do.
	CRC bool
	// SendMarkers and ReceiveMarkers tell which directions have markers.
	SendMarkers, ReceiveMarkers bool
	// Stream is the SCTP stream.
	Stream uint16
}

// String sums up what was negotiated.
func (c *Conn) String() string {
	parts := []string{fmt.Sprintf("MPA revision %d", c.Revision), "no CRC"}
	if c.CRC {
		parts[1] = "CRC"
	}
	if c.Transport == SCTP || c.Transport == SCTPUDP {
		parts = []string{fmt.Sprintf("DDP over %s, stream %d", c.Transport, c.Stream)}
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

// start hands lower to the QP, or closes it, with RFC 6581 after a Terminate (9.3). A disagreement
// then ends the connection at once.
func (c *Conn) start(lower llp.Stream, qp *verbs.QP, options *Options, disagreement error) (*Conn, error) {
	if err := qp.Start(lower, c.Params, verbs.StartOptions{ReadyTimeout: options.ReadyTimeout, Nudge: options.nudge}); err != nil {
		if c.Terms == nil {
			lower.Close(true)
		} else {
			sendFailure(lower)
		}
		return nil, err
	}
	c.QP = qp
	if disagreement != nil {
		qp.Terminate(disagreement)
		return nil, disagreement
	}
	return c, nil
}
