package cm_test

import (
	"net"
	"os"
	"testing"
	"time"

	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

func TestSilentClientsGiveWayInAFullBacklog(t *testing.T) {
	t.Parallel()
	const backlog = 3
	dropped := make(chan error, backlog)
	listener := listen(t, cm.Options{Backlog: backlog, RequestTimeout: 20 * time.Second, Dropped: func(err error) { dropped <- err }})
	for range backlog {
		must(scripted(t, must(net.Dial("tcp", listener.Addr().String()))).Write([]byte("MPA")))
	}
	establish(t, listener, testQP(t), cm.Options{})
	if wantError(t, <-dropped, os.ErrDeadlineExceeded, "other clients are waiting"); len(dropped) > 0 {
		t.Errorf("%d more were dropped than the one client needed", len(dropped))
	}
}

// sabotaged closes a QP behind the back of its start-up.
type sabotaged struct {
	net.Conn
	qp *verbs.QP
}

func (s sabotaged) Write(p []byte) (int, error) {
	_ = s.qp.Close()
	return s.Conn.Write(p)
}

// RFC 6581 9.3.
func TestLocalFailureDuringTheStartupIsSentAsATerminate(t *testing.T) {
	frame := mpa.Frame{Revision: 2, Terms: &llp.Terms{IRD: 1, ORD: 1, PeerToPeer: true, RTR: llp.RTRWrite}}
	for _, initiator := range []bool{true, false} {
		listener, e := plainListener(t), testQP(t)
		near := sabotaged{must(net.Dial("tcp", listener.Addr().String())), e.qp}
		link := scripted(t, must(listener.Accept()))
		p := peer.New(link, patience)
		started := background(func() (*cm.Conn, error) {
			if initiator {
				return cm.Client(t.Context(), near, e.qp, patient(cm.Options{}))
			}
			return must(cm.Server(t.Context(), near, patient(cm.Options{}))).Accept(t.Context(), e.qp, cm.Answer{})
		})
		if initiator {
			must(link.Respond(func(mpa.Frame) mpa.Frame { return mpa.Frame{Kind: mpa.Reply, Revision: 2, Terms: frame.Terms} }))
		} else {
			must(link.Initiate(frame))
			check(t, p.Post(p.RTR(llp.RTRWrite)))
		}
		if event := p.Next(); event.Outcome != peer.Terminated || event.WireCode() != rule.StartupFailure.Code {
			t.Errorf("as initiator: %v; the peer got %v", initiator, event)
		}
		_ = link.Close(false)
		_, err := started()
		wantError(t, err, verbs.ErrClosed)
	}
}
