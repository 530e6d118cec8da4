package server_test

import (
	"bytes"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/iwarp/iwarp/internal/agent"
	"github.com/iwarp/iwarp/internal/bench"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/internal/server"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/verbs/cm"
)

// patience ends a test that hangs. No test that passes waits for it.
const patience = time.Minute

func (d *daemon) connect(t *testing.T) *peer.MPA {
	link := &peer.MPA{Conn: must(net.Dial("tcp", d.addresses[0]))}
	t.Cleanup(func() { _ = link.Close(true) })
	_ = link.SetDeadline(time.Now().Add(patience))
	return link
}

// script gives a scripted client that the server has accepted, and the server's private data.
func (d *daemon) script(t *testing.T, privateData []byte) (*peer.MPA, *peer.Peer, []byte) {
	link := d.connect(t)
	reply := must(link.Initiate(mpa.Frame{Revision: 1, PrivateData: privateData}))
	return link, peer.New(link, patience), reply.PrivateData
}

// flood asks for count Reads of a MiB, and takes none.
func (d *daemon) flood(t *testing.T, count int) {
	_, p, reply := d.script(t, d.readRun(t, 1<<20))
	var reads []peer.Segment
	for range count {
		reads = append(reads, p.Read(rdmap.ReadRequest{SinkSTag: 1, Size: 1 << 20, SourceSTag: targetOf(reply).STag}))
	}
	must(0, p.Post(reads...))
}

func (d *daemon) wantLog(t *testing.T, words string) {
	t.Helper()
	select {
	case l := <-d.lines:
		if !strings.Contains(l.End, words) {
			t.Errorf("the log says %+v, want %q", l, words)
		}
	case <-time.After(patience):
		t.Fatalf("the log never said %q", words)
	}
}

func TestGoodClientIsAnsweredAmongUnrulyOnes(t *testing.T) {
	d := start(t, 0)
	for range 10 {
		d.connect(t)
		must(d.connect(t).Write([]byte("MPA ID")))
		d.script(t, nil)
		trickler, _, _ := d.script(t, nil)
		must(trickler.Write([]byte{0xff, 0xff, 0}))
	}
	d.flood(t, 32)
	d.dial(t, cm.Options{})

	d.flood(t, 500)
	d.wantLog(t, "inbound Read depth")
	// Half a message is no ping.
	link, p, _ := d.script(t, nil)
	must(0, errors.Join(p.Post(p.Send(make([]byte, 16)).Split(8)[0]), link.Close(false)))
	d.wantLog(t, "in the middle of a message")
	link, _, _ = d.script(t, nil)
	must(0, link.Close(true))
	d.wantLog(t, "the TCP connection was lost")
	d.dial(t, cm.Options{})
}

func TestIdleClientsOfEveryServiceAreEnded(t *testing.T) {
	d := startWith(t, server.Config{IdleTimeout: 60 * time.Millisecond})
	for _, privateData := range [][]byte{nil, d.readRun(t, 8), agent.Hello(0).Bytes()} {
		d.script(t, privateData)
		d.wantLog(t, "idle for 60ms")
	}
}

func TestBenchmarkBeyondTheMemoryLimitIsRejected(t *testing.T) {
	d := startWith(t, server.Config{MaxMemory: 1 << 20})
	config := bench.Config{Op: bench.Write, Mode: bench.Latency, Wait: bench.Event, Size: 1 << 20, Duration: 1}
	_, err := bench.Run(t.Context(), d.clients, d.addresses[0], cm.Options{}, config)
	if rejected, ok := errors.AsType[*cm.RejectedError](err); !ok || !bytes.Contains(rejected.PrivateData, []byte("--max-memory is 1 MiB")) {
		t.Errorf("got %v", err)
	}
}
