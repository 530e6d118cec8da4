package verbstest_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/iwarp/iwarp/fault"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
	"github.com/iwarp/iwarp/verbs/verbstest"
)

// overEach runs a test over each transport that the faults suit, and in memory also with markers,
// with a Read as the ready-to-receive message, and on synctest's clock.
func overEach(t *testing.T, faults []fault.Fault, test func(t *testing.T, client, server *verbstest.End)) {
	for _, transport := range verbstest.Transports() {
		if transport < verbstest.SCTP || faults[0].Check(true) == nil {
			t.Run(transport.String(), func(t *testing.T) {
				client, server := verbstest.Pair(t, verbstest.Options{Transport: transport, Faults: faults})
				test(t, client, server)
			})
		}
	}
	t.Run("markers", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			end := verbstest.EndOptions{Conn: cm.Options{Markers: true, RTR: llp.RTRRead}}
			client, server := verbstest.Pair(t, verbstest.Options{Faults: faults, Client: end, Server: end})
			test(t, client, server)
		})
	})
}

// read returns a function that reads from the server, and gives the completion.
func read(client, server *verbstest.End) func() verbs.WC {
	source, sink := server.Register(make([]byte, 5000), anyAccess), client.Register(make([]byte, 5000), anyAccess)
	return func() verbs.WC {
		client.PostSend(verbs.SendWR{Op: verbs.OpRead, Flags: verbs.Signaled, SGL: list(sink.SGE()), Remote: source.Remote()})
		return client.Next()
	}
}

func codeOf(end *verbstest.End) string {
	<-end.QP.Done()
	broken, ok := errors.AsType[*rule.Error](end.QP.Err())
	switch {
	case !ok:
		return fmt.Sprint(end.QP.Err())
	case errors.Is(broken, rule.ConnectionLost):
		return "lost"
	case broken.Remote():
		return "received " + broken.Code.String()
	}
	return "found " + broken.Code.String()
}

func TestAFaultEndsTheConnectionAtItsMessage(t *testing.T) {
	for typed, want := range map[string][2]string{
		"reset,at=5":                       {"lost", "lost"},
		"terminate=0/1/2,at=3,from=client": {"received 0/1/2", "received 0/0/0"},
		"terminate=1/1/0,at=3,from=server": {"received 0/0/0", "received 1/1/0"},
		"bad-crc,at=6":                     {"found 2/0/2", "received 2/0/2"},
		"bad-stag,at=3,kind=read-request":  {"received 0/1/0", "found 0/1/0"},
		"bad-stag,at=3,kind=read-response": {"found 1/1/0", "received 1/1/0"},
		"bad-msn,at=3":                     {"received 1/2/3", "found 1/2/3"},
	} {
		t.Run(typed, func(t *testing.T) {
			overEach(t, fault.MustParse(typed), func(t *testing.T, client, server *verbstest.End) {
				next := read(client, server)
				if first, second, third := next(), next(), next(); first.Err != nil || second.Err != nil || third.Err == nil {
					t.Fatalf("the Reads ended with %v, %v and %v", first.Err, second.Err, third.Err)
				}
				if got := [2]string{codeOf(client), codeOf(server)}; got != want {
					t.Errorf("the client and the server %q, want %q", got, want)
				}
			})
		})
	}
}

func TestDataAndTheCloseSurviveHarmlessFaults(t *testing.T) {
	for _, typed := range []string{"split=999", "split,at=1", "delay=1ms", "stall=1ms,chance=50%", "delay=1ms,kind=startup"} {
		t.Run(typed, func(t *testing.T) {
			overEach(t, fault.MustParse(typed), func(t *testing.T, client, server *verbstest.End) {
				exchange(t, client, server)
				if err := client.QP.Disconnect(t.Context()); err != nil {
					t.Error(err)
				}
			})
		})
	}
}

func TestDelaysAndStallsTakeTheirTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		faults := fault.MustParse("delay=2s,at=2,from=server", "stall=7s,at=3,from=client", "stall,at=4,from=server")
		client, server := verbstest.Pair(t, verbstest.Options{Faults: faults})
		next := read(client, server)
		for _, want := range []time.Duration{0, 2 * time.Second, 7 * time.Second} {
			start := time.Now()
			if wc := next(); wc.Err != nil || time.Since(start) != want {
				t.Errorf("a Read took %v, want %v; error %v", time.Since(start), want, wc.Err)
			}
		}
		start := time.Now()
		time.AfterFunc(50*time.Second, client.QP.Abort)
		if wc := next(); wc.Err == nil || time.Since(start) != 50*time.Second {
			t.Errorf("the stalled Read ended after %v with %v", time.Since(start), wc.Err)
		}
		<-server.QP.Done()
	})
}
