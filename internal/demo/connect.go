package demo

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"

	"github.com/iwarp/iwarp/internal/record"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

func (s *stage) connect(ctx context.Context) error {
	client, server := &s.client, &s.server
	s.note(server, "registers %d bytes of memory that its peer may read and write; the RNIC gives this region a name, "+
		"the steering tag (STag) %v", regionSize, server.region.STag())
	s.note(client, "registers %d bytes for its own use, gets STag %v, and dials", regionSize, client.region.STag())
	conn, err := s.startUp(ctx, s.accept)
	if err != nil {
		return err
	}
	s.connected(conn)
	return nil
}

func (s *stage) accept(ctx context.Context, request *cm.Request) error {
	stag := binary.BigEndian.AppendUint32(nil, uint32(s.server.region.STag()))
	_, err := request.Accept(ctx, s.server.QP, cm.Answer{PrivateData: stag})
	return err
}

func (s *stage) connected(conn *cm.Conn) {
	client, server := &s.client, &s.server
	s.show(client)
	s.note(server, "accepts, and puts its STag in the private data")
	s.show(server)
	s.remote = verbs.RemoteBuffer{STag: verbs.STag(binary.BigEndian.Uint32(conn.PrivateData))}
	s.note(client, "is connected, with %v", conn)
	if conn.RTR == 0 {
		s.note(server, "may send nothing until the client's first message has arrived")
		return
	}
	s.note(server, "may not send first, so the client's RNIC frees it with an empty %v that no application sees", conn.RTR)
	if s.show(client); conn.RTR == llp.RTRRead {
		// A Terminate may overtake the answer.
		s.events = append(s.events, Event{Side: Server, perhaps: rdmap.OpReadResponse.String()})
	}
}

func (s *stage) connectWithMarkers(ctx context.Context) error {
	s.options.Markers = true
	return s.connect(ctx)
}

// connectGranting is an unseen step that connects to a region with one more right.
func connectGranting(right verbs.Access) step {
	return step{play: func(s *stage, ctx context.Context) (err error) {
		if s.server.region, err = s.server.Register(regionSize, serverAccess|right); err != nil {
			return err
		}
		return s.connect(ctx)
	}}
}

func (s *stage) reject(ctx context.Context) error {
	const wish, reason = "version 9", "too new"
	client, server := &s.client, &s.server
	s.note(client, "dials, with the private data %q", wish)
	s.options.PrivateData = []byte(wish)
	_, err := s.startUp(ctx, func(ctx context.Context, request *cm.Request) error {
		return request.Reject(ctx, cm.Answer{PrivateData: []byte(reason)})
	})
	if s.options.PrivateData = nil; !errors.As(err, new(*cm.RejectedError)) {
		return unexpected(err, "a rejection")
	}
	s.show(client)
	s.note(server, "rejects, with the private data %q", reason)
	s.show(server)
	s.note(client, "gets the error: %v", err)
	return nil
}

func unexpected(err error, expected string) error {
	if err == nil {
		return fmt.Errorf("it went well, in place of %s", expected)
	}
	return err
}

// startUp runs the start-up on a new TCP connection, which is closed unless the QPs have it.
func (s *stage) startUp(ctx context.Context, answer func(context.Context, *cm.Request) error) (*cm.Conn, error) {
	dialled, accepted, err := socketPair(ctx)
	if err != nil {
		return nil, err
	}
	client, server := s.recorder.Conn(ethernet{dialled}, record.Initiator), s.recorder.Conn(ethernet{accepted}, record.Responder)
	answered := make(chan error, 1)
	go func() {
		request, err := cm.Server(ctx, server, s.options)
		if err == nil {
			err = answer(ctx, request)
		}
		if err != nil {
			_ = server.Close()
		}
		answered <- err
	}()
	conn, err := cm.Client(ctx, client, s.client.QP, s.options)
	if err != nil {
		_ = client.Close()
		defer server.Close()
	}
	return conn, errors.Join(err, <-answered)
}

// ethernet hides a socket's segment size, so that the stack cuts messages as it would for
// Ethernet, and not as for loopback.
type ethernet struct{ *net.TCPConn }

// socketPair makes a TCP connection over loopback.
func socketPair(ctx context.Context) (client, server *net.TCPConn, err error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	dialled, err := new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String())
	if err != nil {
		return nil, nil, err
	}
	for {
		if server, err = listener.AcceptTCP(); err != nil {
			_ = dialled.Close()
			return nil, nil, err
		}
		if server.RemoteAddr().String() == dialled.LocalAddr().String() {
			return dialled.(*net.TCPConn), server, nil
		}
		_ = server.Close() // another program found the port
	}
}

func (s *stage) disconnect(ctx context.Context) error {
	s.note(&s.client, "disconnects")
	if err := s.client.QP.Disconnect(ctx); err != nil {
		return err
	}
	s.note(&s.server, "sees the end of the stream, and closes its half too")
	return s.server.QP.Disconnect(ctx)
}
