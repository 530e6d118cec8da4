package replay_test

import (
	"bytes"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/internal/replay"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/verbs"
)

const patience = time.Minute

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func load(t *testing.T, file []byte) *replay.Script {
	t.Helper()
	script := must(replay.Load(bytes.NewReader(file), 1))[0]
	if script.Err != nil {
		t.Fatal(script.Err)
	}
	return script
}

func fromSiw(t *testing.T, name string) *replay.Script {
	return load(t, must(os.ReadFile("../../pcap-tests/siw/"+name)))
}

func openDevice(t *testing.T) *verbs.Device {
	device := must(verbs.Open(verbs.DeviceOptions{}))
	t.Cleanup(func() {
		if err := device.Close(); err != nil {
			t.Error(err)
		}
	})
	return device
}

func dial(t *testing.T, address string) peer.Wire {
	return must(must(peer.ParseAddress(address)).Dial(t.Context())).Wire()
}

func listen(t *testing.T, scheme string) *peer.Listener {
	listener := must(must(peer.ParseAddress(scheme + "://127.0.0.1:0")).Listen(t.Context()))
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// against plays the initiator against a scripted responder, which closes when the player has.
func against(t *testing.T, script *replay.Script, options replay.Options, reply mpa.Frame, respond func(*peer.Peer)) *replay.Result {
	listener := listen(t, "tcp")
	var responder sync.WaitGroup
	defer responder.Wait()
	responder.Go(func() {
		wire := must(listener.Accept(t.Context())).Wire()
		defer wire.Close(false)
		if _, err := wire.Respond(func(mpa.Frame) mpa.Frame { return reply }); err != nil {
			return // the player reports it
		}
		p := peer.New(wire, patience)
		respond(p)
		p.End()
	})
	if options.Timeout == 0 {
		options.Timeout = patience
	}
	return must(replay.Play(t.Context(), script, dial(t, listener.Addr().String()), options))
}

// next skips the empty Writes that the player sends to a silent responder.
func next(p *peer.Peer) peer.Message {
	for {
		if e := p.Next(); e.Outcome != peer.Delivered || !e.Message.Tagged || len(e.Message.Payload) > 0 {
			return e.Message
		}
	}
}

func clean(t *testing.T, r *replay.Result, sent, matched int) {
	t.Helper()
	if len(r.Differences) > 0 || r.Sent != sent || r.Matched != matched {
		t.Errorf("want %d sent and %d matched, got %+v", sent, matched, r)
	}
}

// differs wants a first difference with those words, in which that field differs.
func differs(t *testing.T, r *replay.Result, words, field string) {
	t.Helper()
	if len(r.Differences) == 0 || !strings.Contains(r.Differences[0].Message, words) {
		t.Fatalf("want a difference with %q, got %+v", words, r)
	}
	for _, f := range r.Differences[0].Fields {
		if f.Name == field && f.Captured != f.Live {
			return
		}
	}
	if field != "" {
		t.Errorf("%s should differ in %+v", field, r.Differences[0].Fields)
	}
}
