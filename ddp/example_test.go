package ddp_test

import (
	"fmt"
	"log"

	"github.com/iwarp/iwarp/ddp"
)

// printer is the least that a layer above DDP can be.
type printer struct{}

func (printer) Screen(*ddp.Header, int, bool) (*ddp.Sink, error) { return nil, nil }

func (printer) Deliver(*ddp.Header, uint32) error {
	fmt.Println("the message is whole")
	return nil
}

// Each segment says where its bytes belong, so they may arrive in any order.
func ExampleReceiver() {
	domain := &ddp.Domain{Table: new(ddp.Table)}
	region := &ddp.Region{Domain: domain, Access: ddp.RemoteWrite, Bytes: []byte("........")}
	if err := domain.Table.Add(region); err != nil {
		log.Fatal(err)
	}
	receiver := ddp.Receiver{ULP: printer{}, Scope: ddp.Scope{Domain: domain}}

	for _, seq := range []uint64{1, 0, 2} {
		h := ddp.Header{Tagged: true, Last: seq == 2, Version: ddp.Version, STag: region.STag, Offset: 2 * seq}
		if err := receiver.Segment(seq, append(h.Append(nil), "direct"[h.Offset:][:2]...)); err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s\n", region.Bytes)
	}
	// Output:
	// ..re....
	// dire....
	// the message is whole
	// direct..
}

func ExampleHeader_Parse() {
	var h ddp.Header
	segment := []byte("\x41\x43\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x07\x00\x00\x00\x00hello")
	if h.Parse(segment) {
		fmt.Printf("queue %d, MSN %d, last %t: %s\n", h.Queue, h.MSN, h.Last, segment[h.Size():])
	}
	// Output: queue 0, MSN 7, last true: hello
}
