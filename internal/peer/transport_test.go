package peer_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/mpa"
)

func TestWiresAreAlikeOnBothTransports(t *testing.T) {
	request := mpa.Frame{Revision: 2, CRC: true, Terms: &llp.Terms{IRD: 3, ORD: 4}, PrivateData: []byte("ask")}
	reply := mpa.Frame{Kind: mpa.Reply, Revision: 1, CRC: true, PrivateData: []byte("answer")}
	for _, at := range []string{"127.0.0.1:0", "sctp+udp://127.0.0.1:0"} {
		address, err := peer.ParseAddress(at)
		check(t, err)
		listener, err := address.Listen(t.Context())
		check(t, err)
		defer listener.Close()
		address, err = peer.ParseAddress(listener.Addr().String())
		check(t, err)
		dialled, err := address.Dial(t.Context())
		check(t, err)
		near := dialled.Wire()
		defer near.Close(true)
		if session, ok := near.(peer.Session); ok {
			session.Stream = 7
		}
		done := make(chan struct{})
		go func() {
			defer close(done)
			if got, err := near.Initiate(request); err != nil || !reflect.DeepEqual(got, reply) {
				t.Errorf("%s: the reply is %+v, %v", at, got, err)
			}
			p := peer.New(near, time.Minute)
			_ = p.PostMessages(p.Send(make([]byte, 20000))) // the far end judges
			_ = near.CloseWrite()
		}()
		accepted, err := listener.Accept(t.Context())
		check(t, err)
		far := accepted.Wire()
		defer far.Close(true)
		got, err := far.Respond(func(mpa.Frame) mpa.Frame { return reply })
		check(t, err)
		p := peer.New(far, time.Minute)
		if send, end := p.Next(), p.Next(); !reflect.DeepEqual(got, request) || send.String() != "a 20000-byte Send" || end.Outcome != peer.Closed {
			t.Errorf("%s: got %+v, %v and %v", at, got, send, end)
		}
		<-done
	}
}

func TestBadAddressesAreRefused(t *testing.T) {
	for _, text := range []string{"", "host", ":1", "udp://host:1", "host:1?udp=2", "sctp://host:1?udp=x"} {
		if _, err := peer.ParseAddress(text); err == nil {
			t.Errorf("%q was taken", text)
		}
	}
}
