package mpa_test

import (
	"fmt"
	"log"

	"github.com/iwarp/iwarp/mpa"
)

// An FPDU is a length, the segment, padding and a CRC.
func ExampleEncoder_Append() {
	encoder := mpa.Encoder{Format: mpa.Format{CRC: true}}
	fpdu := encoder.Append(nil, []byte("hello"))
	fmt.Printf("% x, then %d bytes of CRC\n", fpdu[:8], len(fpdu)-8)
	// Output: 00 05 68 65 6c 6c 6f 00, then 4 bytes of CRC
}

// The decoder takes nothing until a whole FPDU is there.
func ExampleDecoder_Next() {
	format := mpa.Format{CRC: true, Markers: true}
	encoder, decoder := mpa.Encoder{Format: format}, mpa.Decoder{Format: format}
	stream := encoder.Append(nil, []byte("hello"))

	for _, arrived := range [][]byte{stream[:10], stream} {
		segment, size, err := decoder.Next(arrived)
		fmt.Printf("%q %d %v\n", segment, size, err)
	}
	// Output:
	// "" 0 <nil>
	// "hello" 16 <nil>
}

// Either end can switch CRCs on. Each asks for the markers that it wants to receive.
func ExampleConfig() {
	initiator, responder := mpa.Config{Revision: 1, Markers: true}, mpa.Config{Revision: 2, CRC: true}

	request := initiator.Request([]byte("private data"))
	if err := responder.Check(&request); err != nil {
		log.Fatal(err)
	}
	_, session := responder.Reply(&request, nil)
	fmt.Printf("revision %d: sends %+v, receives %+v\n", session.Revision, session.Send, session.Receive)
	// Output: revision 1: sends {CRC:true Markers:true}, receives {CRC:true Markers:false}
}
