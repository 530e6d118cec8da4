package cm_test

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/iwarp/iwarp/verbs/cm"
)

// A connection that has begun with BBR stays paced, whatever is set afterwards.
func TestLoopbackIsUnpacedFromTheStart(t *testing.T) {
	var algorithms []string
	options := cm.Options{Control: func(fd uintptr) {
		algorithms = append(algorithms, must(unix.GetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION)))
	}}
	listener := listen(t, options)
	client := testQP(t)
	dialled := background(func() (*cm.Conn, error) {
		return cm.Dial(t.Context(), listener.Addr().String(), client.qp, patient(options))
	})
	must(next(t, listener).Accept(t.Context(), testQP(t).qp, cm.Answer{}))
	must(dialled())
	if len(algorithms) != 2 || algorithms[0] != "reno" || algorithms[1] != "reno" {
		t.Fatalf("the listener and the dialler began with %q, want reno for both", algorithms)
	}
}
