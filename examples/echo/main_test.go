package main

import (
	"errors"
	"testing"

	"github.com/iwarp/iwarp/examples/internal/rnic"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/verbstest"
)

func Example() {
	main()
	// Output: 1000 messages came back, with at most 8 under way
}

// pair gives two ends, of which the server has some receives posted.
func pair(t *testing.T, transport verbstest.Transport, receives uint64) (client, server *rnic.End) {
	adapt := func(e *verbstest.End) *rnic.End {
		return &rnic.End{CQ: e.CQ, QP: e.QP, MR: e.Register(make([]byte, window*slotSize), verbs.AccessLocalWrite)}
	}
	c, s := verbstest.Pair(t, verbstest.Options{Transport: transport})
	client, server = adapt(c), adapt(s)
	for id := range receives {
		s.PostRecv(verbs.RecvWR{ID: id, SGL: []verbs.SGE{slot(server, id)}})
	}
	return client, server
}

func TestTwoCreditsAreEnoughOverEveryTransport(t *testing.T) {
	for _, transport := range verbstest.Transports() {
		t.Run(transport.String(), func(t *testing.T) {
			client, server := pair(t, transport, 2)
			served := make(chan error)
			go func() { served <- echo(t.Context(), server) }()
			err := errors.Join(converse(t.Context(), client, 2, 200), client.QP.Disconnect(t.Context()))
			if end := <-served; err != nil || !errors.Is(end, verbs.ErrDisconnected) {
				t.Errorf("the client ended with %v, and the server with %v", err, end)
			}
		})
	}
}

func TestOneCreditTooManyEndsTheConnection(t *testing.T) {
	client, _ := pair(t, verbstest.Memory, 2)
	if err := converse(t.Context(), client, 3, 3); !errors.Is(err, rule.NoBuffer) {
		t.Errorf("the client ended with %v", err)
	}
}
