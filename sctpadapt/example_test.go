package sctpadapt_test

import (
	"context"
	"fmt"

	"github.com/iwarp/iwarp/sctpadapt"
	"github.com/iwarp/iwarp/sctpadapt/udpsctp"
)

// Two ends open a session on an association in user space. Package kernelsctp has the same Dial
// and Listen. For a QP, package cm does all of this.
func ExampleMux() {
	ctx := context.Background()
	listener := must(udpsctp.Listen(ctx, "127.0.0.1:0", udpsctp.Config{}))
	defer listener.Close()
	association := must(udpsctp.Dial(ctx, listener.Addr().(sctpadapt.Addr).HostPort, udpsctp.Config{}))
	initiator := must(sctpadapt.NewMux(association, sctpadapt.Config{}))
	offered := make(chan *sctpadapt.Session, 1)
	responder := must(sctpadapt.NewMux(must(listener.Accept()), sctpadapt.Config{
		MaxPending: 1,
		Offer:      func(s *sctpadapt.Session) bool { offered <- s; return true },
	}))

	ours := must(initiator.Initiate(sctpadapt.Greeting{PrivateData: []byte("client")}))
	theirs := <-offered
	if err := theirs.Accept(sctpadapt.Greeting{PrivateData: append([]byte("hello, "), theirs.Peer().PrivateData...)}); err != nil {
		panic(err)
	}
	fmt.Printf("%s\n", must(ours.Await(ctx)).PrivateData)

	initiator.Release()
	ours.Close(false)
	theirs.Close(false)
	<-initiator.Done()
	<-responder.Done()
	// Output: hello, client
}
