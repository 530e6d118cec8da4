package cm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/iwarp/iwarp/internal/record"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/verbs"
)

// errHungUp is how a responder without RFC 6581 answers revision 2 (RFC 6581 10).
var errHungUp = errors.New("it hung up without an MPA Reply")

// overTCP is MPA on TCP.
type overTCP struct{}

func (overTCP) dial(ctx context.Context, to address, qp *verbs.QP, options *Options) (*Conn, error) {
	options.nudge = true
	hostPort, remark := askPortMapper(ctx, to, options)
	conn, err := dialTCP(ctx, hostPort, qp, options)
	if errors.Is(err, ErrRefused) {
		return nil, fmt.Errorf("%w; %s", err, remark)
	}
	if options.fallsBack(err) {
		options.Revision = 1
		// A server that takes one connection and leaves is better described by the first error.
		if again, againErr := dialTCP(ctx, hostPort, qp, options); !errors.Is(againErr, ErrRefused) {
			conn, err = again, againErr
		}
	}
	return conn, err
}

func dialTCP(ctx context.Context, hostPort string, qp *verbs.QP, options *Options) (*Conn, error) {
	dialer := net.Dialer{Timeout: options.ConnectTimeout, Control: options.controlTCP}
	if options.Source.IsValid() {
		dialer.LocalAddr = net.TCPAddrFromAddrPort(options.Source)
	}
	socket, err := dialer.DialContext(ctx, "tcp", hostPort)
	if err != nil {
		return nil, connectError(ctx, err, options)
	}
	socket = record.Of(deviceOf(qp)).Conn(socket, record.Initiator)
	conn, err := initiate(ctx, socket, qp, options)
	if isRejection(err) {
		_ = socket.Close()
	}
	return conn, err
}

// Client starts RDMA as the initiator on a connection that the application has made, and may
// have used (RFC 5044 7.1.3). It can be any net.Conn, TLS included. Both ends must have read
// all that came before. After a [RejectedError] or a wrong argument the connection is still
// the application's; otherwise it is the QP's, or closed.
func Client(ctx context.Context, conn net.Conn, qp *verbs.QP, options Options) (*Conn, error) {
	options, err := options.forInitiator(qp)
	if err != nil {
		return nil, err
	}
	if conn == nil {
		return nil, invalid("the connection is nil")
	}
	socket := record.Of(deviceOf(qp)).Conn(conn, record.Initiator)
	established, err := initiate(ctx, socket, qp, &options)
	if isRejection(err) {
		record.Unwrap(socket, conn)
	}
	return established, err
}

// initiate leaves socket open only for the QP, or after a rejection (RFC 5044 7.1.2).
func initiate(ctx context.Context, socket net.Conn, qp *verbs.QP, options *Options) (*Conn, error) {
	config := options.mpaConfig(true)
	request := config.Request(options.PrivateData)
	var reply mpa.Frame
	err := within(ctx, socket, "ReplyTimeout", options.ReplyTimeout, func() (err error) {
		if err = mpa.WriteFrame(socket, &request); err == nil {
			reply, err = mpa.ReadFrame(socket, mpa.Reply)
		}
		return explainSilence(err, &request)
	})
	if err == nil {
		err = config.Check(&reply)
	}
	peer := peerOf(socket, &reply)
	if err == nil && !reply.Reject {
		err = options.screen(&peer, reply.Markers, true)
	}
	switch {
	case err != nil:
		_ = socket.Close()
		return nil, err
	case reply.Reject:
		return nil, &RejectedError{PrivateData: reply.PrivateData, Terms: reply.Terms, askedForMarkers: request.Markers}
	}
	session, _ := config.Conclude(&reply) // for its framing
	var disagreement error
	session.Params, disagreement = options.conclude(reply.Terms)
	return startMPA(socket, qp, peer, session, options, disagreement)
}

// explainSilence gives the likely causes when no byte of a Reply came.
func explainSilence(err error, request *mpa.Frame) error {
	switch {
	case !errors.Is(err, mpa.ErrNoFrame):
		return err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return &explained{"no MPA Reply came: either the responder is slow to accept, or " + ErrNotIWARP.Error(), err}
	case request.Revision > 1:
		return fmt.Errorf("%w, or else it knows only MPA revision 1: %w", ErrNotIWARP, &explained{errHungUp.Error(), errors.Join(errHungUp, err)})
	default:
		return fmt.Errorf("%w: %w", ErrNotIWARP, errHungUp)
	}
}

func isRejection(err error) bool {
	_, rejected := errors.AsType[*RejectedError](err)
	return rejected
}

func peerOf(conn net.Conn, frame *mpa.Frame) Peer {
	return Peer{LocalAddr: conn.LocalAddr(), RemoteAddr: conn.RemoteAddr(), PrivateData: frame.PrivateData, Terms: frame.Terms}
}

// startMPA hands socket to the QP, or closes it.
func startMPA(socket net.Conn, qp *verbs.QP, peer Peer, session mpa.Session, options *Options, disagreement error) (*Conn, error) {
	stream := mpa.NewStream(socket, session, cmp.Or(options.PeerTimeout, DefaultPeerTimeout))
	conn := &Conn{
		Peer: peer, Params: session.Params, Transport: TCP, Revision: int(session.Revision), CRC: session.Send.CRC,
		SendMarkers: session.Send.Markers, ReceiveMarkers: session.Receive.Markers,
	}
	return conn.start(stream, qp, options, disagreement)
}
