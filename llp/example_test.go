package llp_test

import (
	"fmt"
	"log"

	"github.com/iwarp/iwarp/llp"
)

// The initiator offers, the responder answers, and the initiator concludes.
func ExamplePolicy() {
	initiator := llp.Policy{IRD: 32, ORD: 32, PeerToPeer: true, RTR: llp.RTRWrite | llp.RTRRead}
	responder := llp.Policy{IRD: 4, ORD: 64, RTR: llp.RTRRead}

	offer := initiator.Offer()
	answer, theirs := responder.Answer(&offer)
	ours, err := initiator.Conclude(answer)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%+v\n%+v\n", ours, theirs)
	// Output:
	// {Initiator:true IRD:32 ORD:4 RTR:Read}
	// {Initiator:false IRD:4 ORD:32 RTR:Read}
}
