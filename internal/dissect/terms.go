package dissect

// Term is a word of iWARP that a newcomer will not know.
type Term struct{ Word, Meaning string }

// Terms is the glossary.
var Terms = []Term{
	{"Initiator", "The end that asked for the connection. The responder accepted or refused it."},
	{"Frame", "A packet of the capture, numbered as in Wireshark."},
	{"Violation", "A broken MUST of an RFC. A warning is a broken SHOULD, a doubt, or something known to upset a peer."},
	{"RNIC", "The network card, or the software in its place, that speaks iWARP."},
	{"RDMAP", "The top layer, whose messages are Sends, Writes, Reads and the Terminate."},
	{"DDP", "The middle layer. It cuts a message into segments, each of which says where it belongs in memory."},
	{"MPA", "The bottom layer over TCP. It starts the connection, and shows where in the byte stream each segment ends."},
	{"FPDU", "One DDP segment as MPA wraps it, with a length before and a CRC behind."},
	{"CRC", "A checksum of each FPDU, stronger than TCP's own."},
	{"markers", "Signposts at every 512th byte, by which a receiver finds FPDUs that come out of order."},
	{"STag", "The steering tag: the number by which the peer names a region of registered memory."},
	{"MSN", "The message sequence number, which pairs each Send with a posted receive buffer."},
	{"IRD", "The inbound Read depth: how many Reads an end can serve at once."},
	{"ORD", "The outbound Read depth: how many Reads an end may have in flight."},
	{"client-server", "A start-up after which the initiator must send the first message."},
	{"peer-to-peer", "A start-up that ends with an empty ready-to-receive message, after which either end may send first."},
	{"private data", "A few bytes that the applications pass to each other during the start-up."},
	{"siw", "The software RNIC in Linux."},
}
