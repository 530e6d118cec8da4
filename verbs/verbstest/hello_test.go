package verbstest_test

import (
	"testing"

	"github.com/iwarp/iwarp/profile"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/verbstest"
)

// This is the test that docs/verbs.md and the package's comment show.
func TestHello(t *testing.T) {
	client, server := verbstest.Pair(t, verbstest.Options{})
	inbox := server.Register(make([]byte, 64), verbs.AccessLocalWrite)
	server.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{inbox.SGE()}})

	client.PostSend(verbs.SendWR{SGL: []verbs.SGE{client.Register([]byte("hello"), 0).SGE()}})
	if got := inbox.Bytes()[:server.Wait().Len]; string(got) != "hello" {
		t.Errorf("got %q", got)
	}
}

func TestDefaultsSuitEveryProfile(t *testing.T) {
	for _, p := range profile.All() {
		t.Run(p.Name, func(t *testing.T) {
			end := verbstest.EndOptions{Device: verbs.DeviceOptions{Profile: p}}
			client, server := verbstest.Pair(t, verbstest.Options{Client: end, Server: end})
			exchange(t, client, server)
		})
	}
}
