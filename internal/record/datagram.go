package record

import (
	"bytes"
	"net/netip"
)

const (
	protocolUDP   = 17
	udpHeaderSize = 8
)

// Datagram records a UDP datagram between two IPv4 addresses, where its checksum is optional.
func (r *Recorder) Datagram(from, to netip.AddrPort, payload []byte) {
	size := udpHeaderSize + len(payload)
	r.do(func() {
		r.packet(&route{from, to}, Initiator, protocolUDP, size, func(b []byte) []byte {
			return append(big.AppendUint16(big.AppendUint16(b, uint16(size)), 0), payload...)
		})
	})
}

// Append adds the packets of a capture that another recorder has written.
func (r *Recorder) Append(capture []byte) {
	r.do(func() { r.blocks = append(r.blocks, bytes.TrimPrefix(capture, fileHeader)...) })
}
