package rdmap_test

import (
	"fmt"
	"log"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/llptest"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rdmap"
)

type printer struct{}

func (printer) SendDone(w *rdmap.Work, _ rdmap.Outcome) { fmt.Println(w.Op, "done") }
func (printer) ReceiveDone(r *rdmap.Received)           { fmt.Println(r.Op, "received") }

// A stream does nothing by itself: its owner posts work and calls Transmit.
func ExampleStream() {
	lower := &llptest.Stream{MULPDU: 128, Room: -1} // or an mpa.Stream
	stream := rdmap.NewStream(&ddp.Domain{Table: new(ddp.Table)}, printer{})
	stream.Start(lower, llp.Params{Initiator: true})

	w := stream.PostSend()
	w.Op, w.Signaled = rdmap.OpSend, true
	w.AppendInline([]byte("hi"))
	stream.Transmit()
	fmt.Printf("% x\n", lower.Sent[0])
	// Output:
	// Send done
	// 41 43 00 00 00 00 00 00 00 00 00 00 00 01 00 00 00 00 68 69
}

// Linux's siw exchanges layer and type. The parser gives what it meant.
func ExampleParseTerminate() {
	terminate, err := rdmap.ParseTerminate([]byte{0x02, 0x02, 0, 0}, false)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(terminate.Code, terminate.SiwLayout, terminate.Code.Meaning())
	// Output: 2/0/2 true one of our FPDUs had a wrong CRC
}
