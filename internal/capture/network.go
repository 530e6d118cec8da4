package capture

import (
	"encoding/binary"
	"net"
	"net/netip"

	"github.com/gopacket/gopacket/layers"
)

const (
	portVXLAN      = 4789
	portVXLANLinux = 8472
	portRoCE       = 4791

	tcpHeaderSize  = 20
	ipv6HeaderSize = 40
)

// addresses are those of the innermost IP header so far.
type addresses struct{ source, destination net.IP }

func (u *unwrapper) fromIP(b []byte) bool {
	if u.depth++; u.depth > maxNesting || len(b) == 0 {
		return false
	}
	u.packet.Checksum = Unchecked
	switch b[0] >> 4 {
	case 4:
		return u.fromIPv4(b)
	case 6:
		return u.fromIPv6(b)
	}
	return false
}

// limit notes the length that a header gives to b. Segmentation offload leaves it 0.
func (u *unwrapper) limit(b []byte, length int) {
	if length > 0 {
		u.packet.Missing = max(0, length-len(b))
	}
}

func (u *unwrapper) fromIPv4(b []byte) bool {
	ip := &u.ip4
	if ip.DecodeFromBytes(b, noFeedback) != nil {
		return false
	}
	u.checkIPv4(ip.Contents)
	u.limit(b, int(binary.BigEndian.Uint16(b[2:])))
	if ip.Flags&layers.IPv4MoreFragments != 0 || ip.FragOffset != 0 {
		if ip = u.fragments.addIPv4(b, u.packet.Frame); ip == nil {
			return false
		}
	}
	return u.fromProtocol(ip.Protocol, addresses{ip.SrcIP, ip.DstIP}, ip.Payload)
}

func (u *unwrapper) fromIPv6(b []byte) bool {
	ip := &u.ip6
	// gopacket calls the length 0 of an offloaded packet an error, having decoded the rest.
	if err := ip.DecodeFromBytes(b, noFeedback); len(b) < ipv6HeaderSize || err != nil && ip.Length != 0 {
		return false
	}
	u.limit(b[ipv6HeaderSize:], int(ip.Length))
	next, payload := ip.NextHeader, ip.Payload
	if ip.HopByHop != nil {
		next = ip.HopByHop.NextHeader
	}
	for range maxNesting {
		switch next {
		case layers.IPProtocolIPv6Routing, layers.IPProtocolIPv6Destination:
			if u.extension.DecodeFromBytes(payload, noFeedback) != nil {
				return false
			}
			next, payload = u.extension.NextHeader, u.extension.Payload
		case layers.IPProtocolIPv6Fragment:
			if u.packet.Missing > 0 {
				return false
			}
			whole := u.fragments.addIPv6(ip, payload)
			if whole == nil {
				return false
			}
			next, payload = whole.NextHeader, whole.Payload
		default:
			return u.fromProtocol(next, addresses{ip.SrcIP, ip.DstIP}, payload)
		}
	}
	return false
}

func (u *unwrapper) fromProtocol(protocol layers.IPProtocol, a addresses, b []byte) bool {
	switch protocol {
	case layers.IPProtocolTCP:
		return u.fromTCP(a, b)
	case layers.IPProtocolSCTP:
		return len(b) >= SCTPHeaderSize && u.fromSCTP(SCTP, a, binary.BigEndian.Uint16(b), binary.BigEndian.Uint16(b[2:]), b)
	case layers.IPProtocolUDP:
		return u.fromUDP(a, b)
	case layers.IPProtocolGRE:
		return u.fromGRE(b)
	case layers.IPProtocolIPv4, layers.IPProtocolIPv6:
		return u.fromIP(b)
	}
	return false
}

// fromTCP ignores faults in the options.
func (u *unwrapper) fromTCP(a addresses, b []byte) bool {
	tcp, p := &u.tcp, &u.packet
	_ = tcp.DecodeFromBytes(b, noFeedback)
	header := int(tcp.DataOffset) * 4
	if len(b) < tcpHeaderSize || header < tcpHeaderSize || header > len(b)+p.Missing {
		return false
	}
	u.census.TCP++
	u.checkTCP(a, b)
	p.Missing -= max(0, header-len(b))
	p.Seq, p.Ack, p.SYN, p.ACK, p.FIN, p.RST = tcp.Seq, tcp.Ack, tcp.SYN, tcp.ACK, tcp.FIN, tcp.RST
	p.MSS = 0
	for i := 0; tcp.SYN && i < len(tcp.Options); i++ {
		if option := &tcp.Options[i]; option.OptionType == layers.TCPOptionKindMSS && len(option.OptionData) == 2 {
			p.MSS = int(binary.BigEndian.Uint16(option.OptionData))
		}
	}
	u.fill(TCP, a, uint16(tcp.SrcPort), uint16(tcp.DstPort), tcp.Payload)
	return true
}

func (u *unwrapper) fromUDP(a addresses, b []byte) bool {
	udp := &u.udp
	switch {
	case udp.DecodeFromBytes(b, noFeedback) != nil:
	case udp.DstPort == portVXLAN || udp.DstPort == portVXLANLinux:
		return u.vxlan.DecodeFromBytes(udp.Payload, noFeedback) == nil && u.fromEthernet(u.vxlan.Payload)
	case udp.DstPort == portRoCE:
		u.census.RoCE++
	case looksLikeSCTP(udp.Payload, u.packet.Missing):
		return u.fromSCTP(SCTPInUDP, a, uint16(udp.SrcPort), uint16(udp.DstPort), udp.Payload)
	}
	return false
}

func (u *unwrapper) fromSCTP(transport Transport, a addresses, source, destination uint16, b []byte) bool {
	u.census.SCTP++
	u.checkSCTP(b)
	u.fill(transport, a, source, destination, b)
	return true
}

func (u *unwrapper) fill(transport Transport, a addresses, sourcePort, destinationPort uint16, payload []byte) {
	source, _ := netip.AddrFromSlice(a.source)
	destination, _ := netip.AddrFromSlice(a.destination)
	p := &u.packet
	p.Transport, p.Payload = transport, payload
	p.Source, p.Destination = netip.AddrPortFrom(source, sourcePort), netip.AddrPortFrom(destination, destinationPort)
}
