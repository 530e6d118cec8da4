package verbstest_test

import (
	"bytes"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
	"github.com/iwarp/iwarp/verbs/verbstest"
)

const anyAccess = verbs.AccessLocalWrite | verbs.AccessRemoteRead | verbs.AccessRemoteWrite

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func list(sges ...verbs.SGE) []verbs.SGE { return sges }

// exchange moves more than any transport buffers, in both directions.
func exchange(t *testing.T, client, server *verbstest.End) {
	content := bytes.Repeat([]byte("0123456789abcdefg"), 1<<15)
	source, echo := client.Register(content, 0), client.Register(make([]byte, len(content)), anyAccess)
	sink := server.Register(make([]byte, len(content)), anyAccess)
	server.PostRecv(verbs.RecvWR{SGL: list(sink.SGE())})
	client.PostSend(
		verbs.SendWR{SGL: list(source.SGE())},
		verbs.SendWR{Op: verbs.OpRead, Flags: verbs.Signaled, SGL: list(echo.SGE()), Remote: sink.Remote()},
	)
	if received, read := server.Wait(), client.Wait(); received.Len != len(content) || !bytes.Equal(echo.Bytes(), content) {
		t.Errorf("the receive has %d bytes, and the Read of %d brought others back", received.Len, read.Len)
	}
}

func TestPairIsConnectedOverEveryTransport(t *testing.T) {
	for _, transport := range verbstest.Transports() {
		t.Run(transport.String(), func(t *testing.T) {
			client, server := verbstest.Pair(t, verbstest.Options{Transport: transport})
			exchange(t, client, server)
			client.QP.Abort()
			<-server.QP.Done()
			if err := server.QP.Err(); !errors.Is(err, rule.ConnectionLost) {
				t.Errorf("an abort reached the peer as %v", err)
			}
		})
	}
}

func TestOptionsReachBothEnds(t *testing.T) {
	var inbox *verbs.MR
	client, server := verbstest.Pair(t, verbstest.Options{
		Client: verbstest.EndOptions{
			Conn:      cm.Options{PrivateData: []byte("question"), Depths: &cm.Depths{IRD: 1, ORD: 2}},
			Configure: func(_ *verbstest.End, config *verbs.QPConfig) { config.MaxSendWR = 1000 },
		},
		Server: verbstest.EndOptions{
			Conn: cm.Options{PrivateData: []byte("answer")},
			Prepare: func(end *verbstest.End) {
				inbox = end.Register(make([]byte, 2), anyAccess)
				end.PostRecv(verbs.RecvWR{SGL: list(inbox.SGE())})
			},
		},
	})
	client.PostSend(verbs.SendWR{Flags: verbs.Inline, SGL: list(verbs.SGE{Buf: []byte("hi")})})
	server.Wait()
	if got := string(server.Conn.PrivateData) + string(client.Conn.PrivateData) + string(inbox.Bytes()); got != "questionanswerhi" {
		t.Errorf("the ends got %q", got)
	}
	if ord, size := client.QP.Params().ORD, client.CQ.Size(); ord != 2 || size != 1000+verbstest.DefaultDepth {
		t.Errorf("ORD is %d, and the CQ's size %d", ord, size)
	}
}

// Several bubbles run, because what one leaves in a package's pools reaches the next.
func TestPairInMemoryRunsOnVirtualTime(t *testing.T) {
	for range 3 {
		synctest.Test(t, func(t *testing.T) {
			client, server := verbstest.Pair(t, verbstest.Options{
				Server: verbstest.EndOptions{Device: verbs.DeviceOptions{ReceiveWait: time.Hour}},
			})
			exchange(t, client, server)
			start := time.Now()
			client.PostSend(verbs.SendWR{})
			<-client.QP.Done()
			if waited, err := time.Since(start), client.QP.Err(); waited != time.Hour || !errors.Is(err, rule.NoBuffer) {
				t.Errorf("the Send failed after %v with %v", waited, err)
			}
		})
	}
}

func TestAnEndThatStopsDuringAWaitForAReceiveClosesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := verbstest.Pair(t, verbstest.Options{
			Server: verbstest.EndOptions{Device: verbs.DeviceOptions{ReceiveWait: time.Hour}},
		})
		client.PostSend(verbs.SendWR{}, verbs.SendWR{SGL: list(client.Register(make([]byte, 100<<10), 0).SGE())})
		synctest.Wait()
		start := time.Now()
		err := errors.Join(server.QP.Close(), server.CQ.Close(), server.PD.Close(), server.Device.Close())
		if took := time.Since(start); took != 0 || err != nil {
			t.Errorf("the close took %v, with error %v", took, err)
		}
	})
}
