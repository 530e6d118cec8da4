package server

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/verbstest"
)

// seat gives the server's QP of a client that has taken a seat, and Writes at the given interval, if any.
func seat(t *testing.T, s *seats, interval time.Duration) *verbs.QP {
	client, server := verbstest.Pair(t, verbstest.Options{})
	if synctest.Wait(); !s.take(t.Context()) {
		t.Fatal("there is no seat")
	}
	stop := s.watch(server.QP)
	target := server.Register(make([]byte, 1), verbs.AccessLocalWrite|verbs.AccessRemoteWrite)
	go func() {
		defer s.leave()
		defer stop()
		for ticks := time.Tick(interval); ; {
			select {
			case <-ticks:
				_, _ = client.QP.PostSend(verbs.SendWR{Op: verbs.OpWrite, Flags: verbs.Inline, SGL: []verbs.SGE{{Buf: []byte{1}}}, Remote: target.Remote()})
			case <-server.QP.Done():
				return
			}
		}
	}()
	return server.QP
}

func wantEnd(t *testing.T, qp *verbs.QP, words string) {
	t.Helper()
	if err := qp.Err(); (err == nil) != (words == "") || err != nil && !strings.Contains(err.Error(), words) {
		t.Fatalf("the connection's error is %v, want %q", err, words)
	}
}

func TestIdleClientIsEndedAndOneThatOnlyWritesIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSeats(2, time.Minute)
		go s.patrol(t.Context())
		idle, writing := seat(t, s, 0), seat(t, s, 50*time.Second)
		time.Sleep(59 * time.Second)
		wantEnd(t, idle, "")
		time.Sleep(7 * time.Second)
		wantEnd(t, idle, "idle for 1m0s")
		time.Sleep(10 * time.Minute)
		wantEnd(t, writing, "")
	})
}

func TestNewClientTakesTheSeatOfTheIdlest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSeats(3, time.Minute)
		go s.patrol(t.Context())
		busy, oldest := seat(t, s, time.Second), seat(t, s, 0)
		time.Sleep(6 * time.Second)
		younger := seat(t, s, 0)
		if s.take(t.Context()) {
			t.Fatal("a client lost its seat after a short pause")
		}
		time.Sleep(20 * time.Second)
		seat(t, s, 0)
		wantEnd(t, oldest, "while the server was full")
		wantEnd(t, younger, "")
		wantEnd(t, busy, "")
	})
}
