package demo

import "github.com/iwarp/iwarp/verbs"

const introduction = `Two software RNICs (RDMA network cards) in this process talk over a TCP socket on
loopback. Below is what their applications do, and the bytes that crossed the socket.
Each field is shown in hexadecimal, beside the layer of iWARP that it belongs to:

  RDMAP  says what to do: Send, Write or Read          RFC 5040
  DDP    says where each piece of data belongs         RFC 5041
  MPA    cuts TCP's byte stream into checked frames    RFC 5044
`

// Tour is the scene for a first run.
var Tour = &Scene{"tour", "a Send, a Write and a Read, from connecting to closing", introduction,
	[]step{connect, send, write, read, longWrite, disconnect}}

// Scenes lists the scenes, in the order of the tutorial.
var Scenes = []*Scene{
	Tour,
	{"handshake", "a rejection, an accepted request, and the close", "", []step{
		{"Reject", "The server's application sees each request, with its private data, before it commits any memory " +
			"to it. It can refuse, and say why in private data of its own.", (*stage).reject},
		connect, disconnect,
	}},
	{"send-write", "Send against Write: who chooses the memory, and who is told", "", []step{
		unseen(connect), send, write,
		{"Write, then Send", "A Send is delivered only when the Writes before it have been placed. So the usual pattern " +
			"moves the data with Writes, and then says so with one small Send.", (*stage).announce},
		unseen(disconnect),
	}},
	{"read", "fetching from a peer whose application does nothing", "", []step{
		unseen(connect), {read.title, read.lesson, (*stage).readOwn}, unseen(disconnect),
	}},
	{"segments", "a long message in segments, and markers", "", []step{
		{play: (*stage).connectWithMarkers}, longWrite,
		{"Markers", "Both ends of this connection asked for markers. Every 512th byte of the stream starts one, wherever " +
			"that falls, and it points back to the start of its FPDU. With them an RNIC can find the FPDUs in a TCP " +
			"segment that arrives early, and place them at once.", (*stage).writeMarked},
		unseen(disconnect),
	}},
	{"invalidate", "giving an STag back, and using it afterwards", "", []step{
		connectGranting(verbs.AccessRemoteInvalidate), write,
		{"Send with Invalidate", "An STag is a right to touch memory, so it should not outlive its use. The client says " +
			"that it has finished, and with the same message has the server's RNIC revoke the STag.", (*stage).invalidate},
		{"A Write after that", "The server can now trust its memory not to change: a Write to the STag is refused, and " +
			"ends the connection.", (*stage).writeAgain},
	}},
	{"atomics", "FetchAdd and CmpSwap on the peer's memory", "", []step{
		connectGranting(verbs.AccessRemoteAtomic),
		{"FetchAdd", "RFC 7306 adds two operations on an aligned 64-bit word. The peer's RNIC reads and changes the word " +
			"in one step, and answers with its former value. FetchAdd makes a shared counter.", (*stage).fetchAdd},
		{"CmpSwap", "CmpSwap changes the word only if it has the expected value, which the answer reveals. That makes " +
			"a lock. Nothing negotiates atomics: a peer without them, such as Linux's siw, terminates.", (*stage).cmpSwap},
		unseen(disconnect),
	}},
	{"no-receive", "a Send that finds no receive", "", []step{
		unseen(connect),
		{"A missing receive", "A socket would buffer these bytes. An RNIC has only the buffers that its application has " +
			"posted, and iWARP does not retry. The server answers with a Terminate, which gives the cause as layer, type " +
			"and code, and encloses the header at fault.", (*stage).sendUnexpected},
	}},
	{"bad-stag", "a Read from an STag that the peer never gave out", "", []step{
		unseen(connect),
		{"A bad STag", "The peer's RNIC checks every STag, with its bounds and rights, before it touches a byte. One " +
			"wrong STag ends the connection, which also makes guessing slow.", (*stage).readUnknown},
	}},
	{"out-of-order", "placement behind a lost packet, on SCTP", "", []step{
		{"Connect over SCTP", "SCTP keeps message boundaries and has a CRC of its own, so it needs no MPA. Each chunk " +
			"carries one DDP segment behind a sequence number (RFC 5043).", (*stage).connectOverSCTP},
		{"Out of order", "The chunks are sent unordered, so SCTP hands each over as it comes. A segment says where it " +
			"belongs, so it is placed without waiting for a lost one. Only the last is held back, because applications " +
			"watch the last byte. The segments are listed as they arrived.", (*stage).writeOutOfOrder},
		unseen(disconnect),
	}},
}

func unseen(s step) step { return step{play: s.play} }

// The steps that several scenes have.
var (
	connect = step{"Connect", "iWARP starts as a plain TCP connection. The two ends swap one MPA frame each to agree on the " +
		"options, and their applications may add private data. From then on, every byte travels in a frame " +
		"called an FPDU.", (*stage).connect}
	send = step{"Send", "A Send says nothing about where its data belongs: it is untagged. It lands in the next receive " +
		"that the peer has posted, and a completion tells the peer so. With no receive posted, the connection fails.", (*stage).send}
	write = step{"RDMA Write", "A Write is tagged: it names a region of the peer's memory by its STag, and an offset in it. " +
		"The peer's RNIC checks the rights and bounds and places the data. Its application is not told.", (*stage).write}
	read = step{"RDMA Read", "A Read is two messages. The request names a source in the peer's memory and a sink in ours. " +
		"The peer's RNIC answers by itself, with a message that is tagged for that sink.", (*stage).read}
	longWrite = step{"A long message", "DDP cuts a long message into segments, so that each FPDU fits a TCP segment, here one of " +
		"Ethernet's size. Each says where its own bytes belong, so no message needs reassembling.", (*stage).writeLong}
	disconnect = step{"Close", "iWARP has no goodbye of its own. Each end finishes its work, and closes its half of the TCP " +
		"connection.", (*stage).disconnect}
)
