package demo

import (
	"bytes"
	"context"
	"errors"
	"net/netip"
	"sync/atomic"

	"github.com/iwarp/iwarp/internal/lossy"
	"github.com/iwarp/iwarp/internal/record"
	"github.com/iwarp/iwarp/sctpadapt"
	"github.com/iwarp/iwarp/sctpadapt/udpsctp"
	"github.com/iwarp/iwarp/verbs/cm"
)

// The Write has four segments. The second has the word lost, the third the byte at earlyAt, and
// the fourth the word end. With their headers they fit pionconf.MinLoopbackWindow, so the later
// ones leave however often the lost one times out.
const (
	reorderedSize   = 4000
	lostAt, earlyAt = 1500, 3000
	lost, end       = "lost on the way", "the very end"
)

// detour is a network that loses one segment, and each repeat of it, until it is mended. It
// records the datagrams that get through.
type detour struct {
	listener       *cm.Listener
	link           *lossy.Link
	recorder       *record.Recorder
	client, server netip.AddrPort

	mended, endPassed atomic.Bool
}

func (d *detour) drop(datagram []byte, toServer bool) bool {
	switch {
	case !toServer:
		d.recorder.Datagram(d.server, d.client, datagram)
	case !d.mended.Load() && bytes.Contains(datagram, []byte(lost)):
		return true
	default:
		d.recorder.Datagram(d.client, d.server, datagram)
		if bytes.Contains(datagram, []byte(end)) {
			d.endPassed.Store(true)
		}
	}
	return false
}

func (d *detour) close() {
	if _ = d.listener.Close(); d.link != nil {
		d.link.CloseWithServer() // the association has yet to shut down
	}
}

func (s *stage) connectOverSCTP(ctx context.Context) error {
	const scheme = cm.SCTPUDP + "://"
	s.options.SCTP.MTU = udpsctp.DefaultMTU
	listener, err := cm.Listen(ctx, scheme+"127.0.0.1:0", s.options)
	if err != nil {
		return err
	}
	server := netip.MustParseAddrPort(listener.Addr().(sctpadapt.Addr).HostPort)
	// The link does not tell its client's port, so the capture has one that cannot be the server's.
	d := &detour{listener: listener, recorder: s.recorder, server: server, client: netip.AddrPortFrom(server.Addr(), server.Port()^1)}
	s.detour = d
	if d.link, err = lossy.New(server.String(), lossy.Faults{Drop: d.drop}); err != nil {
		return err
	}
	answered := make(chan error, 1)
	go func() {
		request, err := listener.Next(ctx)
		if err == nil {
			err = s.accept(ctx, request)
		}
		answered <- err
	}()
	s.note(&s.client, "dials over SCTP, which here runs inside UDP")
	conn, err := cm.Dial(ctx, scheme+d.link.Addr(), s.client.QP, s.options)
	if err != nil {
		_ = listener.Close()
	}
	if err = errors.Join(err, <-answered); err == nil {
		s.connected(conn)
	}
	return err
}

func (s *stage) writeOutOfOrder(ctx context.Context) error {
	server, data := &s.server, digits(reorderedSize)
	copy(data[lostAt:], lost)
	copy(data[reorderedSize-len(end):], end)
	s.note(&s.client, "posts one Write of %d bytes to offset 0, and the network loses its second segment", reorderedSize)
	defer s.detour.mended.Store(true)
	if err := s.postWrite(ctx, 0, data); err != nil {
		return err
	}
	s.show(&s.client)
	memory := server.region.Bytes()
	d := s.detour
	if err := server.await(ctx, func() bool { return d.endPassed.Load() && filled(memory, earlyAt) }); err != nil {
		return err
	}
	state := func(offset int) string {
		return map[bool]string{true: "in place", false: "missing"}[filled(memory, offset)]
	}
	s.note(server, "looks at its memory before segment 2 comes again: byte %d is %s, byte %d is %s, and the last byte is %s",
		lostAt, state(lostAt), earlyAt, state(earlyAt), state(reorderedSize-1))
	d.mended.Store(true)
	if err := server.awaitWrite(ctx, 0, data); err != nil {
		return err
	}
	s.note(server, "sees the last byte once segment 2 has come, and finds all %d bytes in place", reorderedSize)
	return nil
}

// filled looks into the middle of a Write that is being placed. That is a race, and no
// application may act on the answer; showing it is the point of the scene.
//
//go:norace
//go:noinline
func filled(memory []byte, offset int) bool { return memory[offset] != 0 }
