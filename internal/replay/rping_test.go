package replay_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/replay"
	"github.com/iwarp/iwarp/internal/rping"
	"github.com/iwarp/iwarp/internal/server"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/verbs/cm"
)

type rpingCapture struct {
	name        string
	size, count int
}

// eachRping runs a test for each capture of rping on siw, and each way that our stack connects.
func eachRping(t *testing.T, test func(t *testing.T, c rpingCapture, scheme string, options cm.Options)) {
	for _, c := range []rpingCapture{
		{"rping.pcap", 64, 3}, {"rping-p2p.pcap", 64, 2}, {"rping-crc-large.pcap", 20001, 2},
		{"rping-ipv6-any.pcap", 3000, 2}, {"rping-loss-reorder.pcap", 30000, 3},
	} {
		for name, options := range map[string]cm.Options{
			"defaults": {}, "markers": {Markers: true}, "no CRC": {NoCRC: true, ClientServer: true},
			"revision 1": {Revision: 1}, "Read RTR": {RTR: llp.RTRRead}, "Send RTR": {RTR: llp.RTRSend},
		} {
			t.Run(fmt.Sprint(c.name, ",", name), func(t *testing.T) { test(t, c, cm.TCP, options) })
		}
		t.Run(c.name+",SCTP", func(t *testing.T) { test(t, c, cm.SCTPUDP, cm.Options{}) })
	}
}

func TestRpingClientReplaysAgainstOurServer(t *testing.T) {
	eachRping(t, func(t *testing.T, c rpingCapture, scheme string, options cm.Options) {
		if options.RTR == llp.RTRSend {
			options.RTR = 0 // siw does not offer it
		}
		device, listener := openDevice(t), must(cm.Listen(t.Context(), scheme+"://127.0.0.1:0", options))
		ctx, stop := context.WithCancel(t.Context())
		var serving sync.WaitGroup
		serving.Go(func() { server.Serve(ctx, device, server.Config{}, listener) })
		defer serving.Wait()
		defer stop()
		play := replay.Options{Timeout: patience, Revision: uint8(options.Revision)}
		clean(t, must(replay.Play(t.Context(), fromSiw(t, c.name), dial(t, listener.Addr().String()), play)), 3*c.count, 4*c.count)
	})
}

// ping runs our client against the captured server, and gives the replay's result and the client's.
func ping(t *testing.T, name, scheme string, options cm.Options, size, count int) (result *replay.Result, err error) {
	device, listener, script := openDevice(t), listen(t, scheme), fromSiw(t, name)
	var playing sync.WaitGroup
	playing.Go(func() {
		wire := must(listener.Accept(t.Context())).Wire()
		result = must(replay.Play(t.Context(), script, wire, replay.Options{Side: follow.Responder, Timeout: patience}))
	})
	client := must(rping.Dial(t.Context(), device, listener.Addr().String(), options, size))
	defer client.Close()
	for i := 0; i < count && err == nil; i++ {
		_, err = client.Ping(t.Context())
	}
	_ = client.Disconnect(t.Context()) // the replay judges the close
	playing.Wait()
	return result, err
}

func TestRpingServerReplaysAgainstOurClient(t *testing.T) {
	eachRping(t, func(t *testing.T, c rpingCapture, scheme string, options cm.Options) {
		result, err := ping(t, c.name, scheme, options, c.size, c.count)
		if clean(t, result, 4*c.count, 3*c.count); err != nil || result.Learned != 2 {
			t.Errorf("%d STags were learned; the client's error is %v", result.Learned, err)
		}
	})
}

func TestAnotherClientIsCaught(t *testing.T) {
	result, _ := ping(t, "rping.pcap", cm.TCP, cm.Options{}, 64, 2)
	differs(t, result, "the captured initiator sent its Send, but the live one's connection ended in a close", "Opcode")
	result, _ = ping(t, "rping.pcap", cm.TCP, cm.Options{}, 64, 4)
	differs(t, result, "sent no further message, but the live one sent a 16-byte Send", "Opcode")
	result, _ = ping(t, "rping.pcap", cm.TCP, cm.Options{}, 65, 3)
	differs(t, result, "another payload", "From byte 15")
}
