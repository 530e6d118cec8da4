package cm_test

import (
	"errors"
	"log/slog"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/internal/testenv"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// deafen makes a socket drop every packet, so that to its peer the link is silent.
func deafen(t *testing.T, socket uintptr) {
	t.Helper()
	drop := unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}}
	err := unix.SetsockoptSockFprog(int(socket), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &drop)
	if errors.Is(err, unix.EPERM) {
		t.Skip("this system lets only root filter a TCP socket")
	}
	check(t, err)
}

func deafenConn(t *testing.T, conn net.Conn) {
	check(t, must(conn.(syscall.Conn).SyscallConn()).Control(func(fd uintptr) { deafen(t, fd) }))
}

func awaitEnd(t *testing.T, qp *verbs.QP) {
	t.Helper()
	select {
	case <-qp.Done():
	case <-time.After(patience):
		t.Fatal("the connection is still up")
	}
}

// wrapped shows its connection as TLS does, and opaque hides it.
type (
	wrapped struct{ net.Conn }
	opaque  struct{ net.Conn }
)

func (w wrapped) NetConn() net.Conn { return w.Conn }

// connectBy connects e to a scripted peer in one of the ways that there are, and gives the peer's socket.
func connectBy(t *testing.T, way string, e end, options cm.Options) net.Conn {
	if way == "accepted" {
		listener := listen(t, options)
		link := scripted(t, must(net.Dial("tcp", listener.Addr().String())))
		replied := background(func() (mpa.Frame, error) { return link.Initiate(mpa.Frame{Revision: 1}) })
		must(next(t, listener).Accept(t.Context(), e.qp, cm.Answer{}))
		must(replied())
		check(t, link.WriteSegments(peer.Write(1, 0, nil).Bytes()))
		return link.Conn
	}
	listener := plainListener(t)
	connected := background(func() (*cm.Conn, error) {
		if way == "dialled" {
			return cm.Dial(t.Context(), listener.Addr().String(), e.qp, patient(options))
		}
		conn := must((&net.Dialer{KeepAlive: -1}).Dial("tcp", listener.Addr().String()))
		conn = map[string]net.Conn{"adopted": conn, "wrapped": wrapped{conn}, "opaque": opaque{conn}}[way]
		return cm.Client(t.Context(), conn, e.qp, patient(options))
	})
	link := scripted(t, must(listener.Accept()))
	must(link.Respond(func(mpa.Frame) mpa.Frame { return mpa.Frame{Kind: mpa.Reply, Revision: 1} }))
	must(connected())
	check(t, link.WriteSegments(peer.Write(1, 0, nil).Bytes())) // which ends the nudges
	return link.Conn
}

func TestSilentLinkAndPeerThatNeverReadsEndInAFlush(t *testing.T) {
	t.Parallel()
	options := cm.Options{PeerTimeout: 2 * time.Second}
	client, server, listener := testQP(t), testQP(t), listen(t, options)
	dialled := dial(t, listener.Addr(), client, options)
	must(next(t, listener).Accept(t.Context(), server.qp, cm.Answer{}))
	must(dialled())

	large := make([]byte, 64<<20)
	ends := map[string]end{}
	for _, way := range []string{"dialled", "accepted", "adopted", "wrapped", "opaque"} {
		for _, load := range []string{"idle", "sending", "unread"} {
			if way == "opaque" && load == "idle" {
				continue // nothing can probe what it cannot see
			}
			e := newEnd()
			source := must(e.qp.PD().RegisterMR(large, 0))
			t.Cleanup(func() { e.qp.Abort(); _ = source.Close(); e.close() })
			must(e.qp.PostRecv(verbs.RecvWR{}))
			far := connectBy(t, way, e, options)
			if ends[way+", "+load] = e; load != "unread" {
				deafenConn(t, far)
			}
			if load != "idle" {
				must(e.qp.PostSend(verbs.SendWR{SGL: []verbs.SGE{source.SGE()}, Flags: verbs.Signaled}))
			}
		}
	}
	for name, e := range ends {
		t.Run(name, func(t *testing.T) {
			awaitEnd(t, e.qp)
			wcs := make([]verbs.WC, 2)
			for _, wc := range wcs[:max(1, must(e.cq.Poll(wcs)))] {
				wantError(t, wc.Err, rule.ConnectionLost, "PeerTimeout of 2s")
				wantError(t, wc.Err, os.ErrDeadlineExceeded)
			}
		})
	}
	// This pair has been idle for longer than any of those.
	exchange(t, client, server)
}

func TestSilentLinkIsNoticedWhileASendWaitsForAReceive(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"dialled", "wrapped"} {
		e := testQP(t)
		qp := must(e.qp.PD().CreateQP(verbs.QPConfig{SendCQ: e.cq, RecvCQ: e.cq, ReceiveWait: time.Hour}))
		defer qp.Close()
		far := connectBy(t, way, end{e.cq, qp}, cm.Options{PeerTimeout: time.Second})
		link := &peer.MPA{Conn: far, Encoder: mpa.Encoder{Format: mpa.Format{CRC: true}}}
		check(t, link.WriteSegments(peer.New(nil, 0).Send(nil).Bytes()))
		deafenConn(t, far)
		awaitEnd(t, qp)
		wantError(t, qp.Err(), rule.ConnectionLost, "PeerTimeout of 1s")
	}
}

func TestConnectTimeoutEndsADialThatNobodyAnswers(t *testing.T) {
	var socket uintptr
	listener, e := listen(t, cm.Options{Control: func(fd uintptr) { socket = fd }}), testQP(t)
	deafen(t, socket) // which a Multipath TCP listener would refuse
	_, err := dial(t, listener.Addr(), e, cm.Options{ConnectTimeout: 20 * time.Millisecond})()
	wantError(t, err, os.ErrDeadlineExceeded, "ConnectTimeout of 20ms")
	establish(t, listen(t, cm.Options{}), e, cm.Options{})
}

// signal is a log that only tells that it has been written to.
type signal chan struct{}

func (s signal) Write(p []byte) (int, error) {
	s <- struct{}{}
	return len(p), nil
}

func TestListenerOutlastsALackOfDescriptors(t *testing.T) {
	logged := make(signal, 1)
	listener, server := listen(t, cm.Options{Logger: slog.New(slog.NewTextHandler(logged, nil))}), testQP(t)
	var restore func()
	dialer := net.Dialer{Control: func(string, string, syscall.RawConn) error {
		restore = testenv.ExhaustDescriptors(t)
		return nil
	}}
	link := scripted(t, must(dialer.Dial("tcp", listener.Addr().String())))
	replied := background(func() (mpa.Frame, error) { return link.Initiate(mpa.Frame{Revision: 1}) })
	<-logged
	restore()
	request := next(t, listener)

	// A connection that has its socket needs no other descriptor.
	testenv.ExhaustDescriptors(t)
	must(server.qp.PostRecv(verbs.RecvWR{}))
	must(request.Accept(t.Context(), server.qp, cm.Answer{}))
	must(replied())
	p := peer.New(link, patience)
	check(t, p.Post(p.Send(nil)))
	wcs := make([]verbs.WC, 1)
	must(server.cq.Wait(t.Context(), wcs))
	check(t, wcs[0].Err)
}
