// Package capture reads pcap and pcapng files, and unwraps each frame down to the TCP segment or
// SCTP packet in it. It knows nothing of iWARP; package follow takes over from there.
package capture

import (
	"net/netip"
	"time"
)

// Transport is a protocol that can carry iWARP.
type Transport uint8

// The transports. SCTPInUDP is RFC 6951.
const (
	TCP Transport = iota
	SCTP
	SCTPInUDP
)

// String gives the scheme of the transport's addresses.
func (t Transport) String() string { return [...]string{"tcp", "sctp", "sctp+udp"}[t] }

// Packet is one TCP segment or SCTP packet.
type Packet struct {
	// Frame counts from 1, as Wireshark does. A fragmented packet has the frame that completed it.
	Frame     int
	Time      time.Time
	Transport Transport
	// Source and Destination have the UDP ports if SCTP is in UDP.
	Source, Destination netip.AddrPort

	// Payload is TCP's data, or the whole SCTP packet. Missing counts the bytes behind it that
	// the snap length cut off.
	Payload []byte
	Missing int
	// Checksum covers the IPv4 header as well.
	Checksum Checksum

	// The rest is for TCP.
	Seq, Ack           uint32
	SYN, ACK, FIN, RST bool
	// MSS is the option of a SYN, or 0.
	MSS int
}

// Census counts what a file held.
type Census struct {
	// Frames counts packets, as capinfos does. Frame numbers take in some other records too.
	Frames int
	// TCP, SCTP and RoCE count the packets of each; RoCE includes InfiniBand.
	TCP, SCTP, RoCE int
	// Snapped counts the frames that were recorded in part.
	Snapped int
	// Foreign counts the frames of link types that are not read, and ForeignLink is one such type.
	Foreign     int
	ForeignLink int
}
