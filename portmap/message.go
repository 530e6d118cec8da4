// Package portmap is the protocol of iwpmd, Linux's iWARP port mapper.
//
// A hardware RNIC has a TCP of its own, so iwpmd moves each of its listeners to a port that the
// host's TCP keeps free. An initiator asks for that port over UDP, and dials the original one if
// it is refused or gets no answer. No RFC defines the messages; they are those of rdma-core.
package portmap

import (
	"encoding/binary"
	"fmt"
	"net/netip"
)

// Port is the UDP port of iwpmd.
const Port = 3935

const (
	addressSize = 16
	answerSize  = 16 + 2*addressSize
	requestSize = answerSize + addressSize
)

// Type is the kind of a message.
type Type uint8

// A Request is answered with an Accept or a Reject, and an Accept with an Ack.
const (
	Request Type = iota
	Accept
	Ack
	Reject
)

// Message is one datagram. Its addresses are all of one version of IP.
type Message struct {
	Type Type
	// Version and Time are 0 from iwpmd, and come back in an answer as they were sent.
	Version, Time uint8
	// Handle ties the messages of one exchange together.
	Handle uint64
	// Accepting is the listener's address: as the application knows it, or in an Accept and its
	// Ack as it is on the wire.
	Accepting netip.AddrPort
	// Connecting is the initiator's address as its application knows it. A Request also has
	// Mapped, the one that it will dial from.
	Connecting, Mapped netip.AddrPort
}

// Parse decodes a datagram. A Request of an early iwpmd is as short as an answer, and lacks Mapped.
func Parse(b []byte) (Message, error) {
	if len(b) != answerSize && len(b) != requestSize {
		return Message{}, fmt.Errorf("a port mapper message has %d or %d bytes, not %d", answerSize, requestSize, len(b))
	}
	ipVersion := b[0] & 0x0f
	if ipVersion != 4 && ipVersion != 6 {
		return Message{}, fmt.Errorf("the port mapper message is for IP version %d", ipVersion)
	}
	address := func(port, host int) netip.AddrPort {
		ip := netip.AddrFrom16([addressSize]byte(b[host:]))
		if ipVersion == 4 {
			ip = netip.AddrFrom4([4]byte(b[host:]))
		}
		return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(b[port:]))
	}
	m := Message{
		Version: b[0] >> 6, Type: Type(b[0] >> 4 & 3), Time: b[1], Handle: binary.BigEndian.Uint64(b[8:]),
		Connecting: address(6, 16), Accepting: address(4, 16+addressSize),
	}
	if m.Type == Request && len(b) == requestSize {
		m.Mapped = address(2, answerSize)
	}
	return m, nil
}

// Append encodes the message onto b.
func (m *Message) Append(b []byte) []byte {
	var datagram [requestSize]byte
	put := func(port, host int, address netip.AddrPort) {
		binary.BigEndian.PutUint16(datagram[port:], address.Port())
		copy(datagram[host:], address.Addr().AsSlice())
	}
	ipVersion := byte(6)
	if m.Accepting.Addr().Is4() {
		ipVersion = 4
	}
	datagram[0], datagram[1] = m.Version<<6|byte(m.Type&3)<<4|ipVersion, m.Time
	binary.BigEndian.PutUint64(datagram[8:], m.Handle)
	put(6, 16, m.Connecting)
	put(4, 16+addressSize, m.Accepting)
	if m.Type != Request || !m.Mapped.IsValid() {
		return append(b, datagram[:answerSize]...)
	}
	put(2, answerSize, m.Mapped)
	return append(b, datagram[:]...)
}
