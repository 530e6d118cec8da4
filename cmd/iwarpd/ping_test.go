package main

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/iwarp/iwarp/internal/rping"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// No script can test this: a short --timeout may run out during the start-up already.
func TestPingGivesUpOnAMuteServer(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			mocks["mute"](t.Context(), conn)
		}
	}()
	device, err := verbs.Open(verbs.DeviceOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer device.Close()
	client, err := rping.Dial(t.Context(), device, listener.Addr().String(), cm.Options{}, rping.DefaultSize)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()

	err = (&pingCommand{count: 1, timeout: time.Millisecond}).exchange(t.Context(), client, io.Discard)
	if exitStatus(err) != exitFault || err.Error() != "ping 0: no answer within the --timeout of 1ms" {
		t.Errorf("got status %d and %v", exitStatus(err), err)
	}
}
