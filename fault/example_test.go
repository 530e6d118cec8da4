package fault_test

import (
	"context"
	"fmt"
	"net"

	"github.com/iwarp/iwarp/fault"
	"github.com/iwarp/iwarp/mpa"
)

func ExampleParse() {
	f, err := fault.Parse("reset@3 from=server")
	fmt.Println(f, err)
	// Output: reset,at=3,from=server <nil>
}

// A relay stands between two connections. This one holds up the client's MPA Request.
func ExampleRelay_Streams() {
	client, fromClient := net.Pipe()
	toServer, server := net.Pipe()
	defer client.Close()
	defer server.Close()

	relay := fault.Relay{Faults: fault.MustParse("delay=1ms,kind=startup")}
	relay.Struck = func(s fault.Strike) { fmt.Println(s) }
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go relay.Streams(ctx, fromClient, toServer)

	if err := mpa.WriteFrame(client, &mpa.Frame{Revision: 1, PrivateData: []byte("late")}); err != nil {
		panic(err)
	}
	fmt.Printf("%s\n", must(mpa.ReadFrame(server, mpa.Request)).PrivateData)
	// Output:
	// delay=1ms,kind=startup strikes the client's start-up message, number 1 of those it counts
	// late
}
