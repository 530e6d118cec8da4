package capture

import (
	"encoding/binary"

	"github.com/iwarp/iwarp/internal/crc32c"
	"github.com/iwarp/iwarp/internal/inet"
)

// Checksum is what a packet's checksums say of it.
type Checksum uint8

// Wrong does not prove damage: some offloads, and tools that change addresses, leave any value.
const (
	// Unchecked: the packet is cut short.
	Unchecked Checksum = iota
	// Sound: the checksum is right, or has a value that says that offload left it unfinished.
	Sound
	Wrong
)

var noChecksum [4]byte

// checkIPv4 notes a damaged header, whose length would misplace the data.
func (u *unwrapper) checkIPv4(header []byte) {
	if u.ip4.Checksum != 0 && inet.Checksum(inet.Sum(header)) != 0 {
		u.packet.Checksum = Wrong
	}
}

// checkTCP knows a checksum that is left to the NIC by its value: 0, or the sum of the
// pseudo-header, with or without the length.
func (u *unwrapper) checkTCP(a addresses, segment []byte) {
	const protocol = 6
	if u.packet.Checksum == Wrong || u.packet.Missing > 0 {
		return
	}
	bare := inet.Sum(a.source) + inet.Sum(a.destination) + protocol
	pseudo := bare + uint64(len(segment))
	switch field := u.tcp.Checksum; {
	case field == 0, field == ^inet.Checksum(pseudo), field == ^inet.Checksum(bare), inet.Checksum(pseudo+inet.Sum(segment)) == 0:
		u.packet.Checksum = Sound
	default:
		u.packet.Checksum = Wrong
	}
}

// checkSCTP verifies the CRC (RFC 9260 6.8), which offload and loopback leave 0.
func (u *unwrapper) checkSCTP(packet []byte) {
	const at = SCTPHeaderSize - len(noChecksum)
	field := binary.LittleEndian.Uint32(packet[at:])
	if u.packet.Checksum == Wrong || u.packet.Missing > 0 {
		return
	}
	crc := crc32c.Update(crc32c.Update(0, packet[:at]), noChecksum[:])
	if u.packet.Checksum = Wrong; field == 0 || crc32c.Update(crc, packet[SCTPHeaderSize:]) == field {
		u.packet.Checksum = Sound
	}
}
