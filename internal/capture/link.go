package capture

import (
	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
)

// Numbers that gopacket has no name for.
const (
	linkRawBSD     layers.LinkType = 12
	linkRawOpenBSD layers.LinkType = 14
	linkInfiniBand layers.LinkType = 247

	etherOldQinQ   layers.EthernetType = 0x9100
	etherRoCE      layers.EthernetType = 0x8915
	etherERSPANIII layers.EthernetType = 0x22eb
)

// maxNesting bounds the tags and tunnels of one frame.
const maxNesting = 16

var noFeedback = gopacket.NilDecodeFeedback

// unwrapper takes frames apart with gopacket's layers, reusing them so as not to allocate.
// Each step reports whether it has filled in packet.
type unwrapper struct {
	packet    Packet
	census    Census
	depth     int
	fragments fragments

	ethernet  layers.Ethernet
	vlan      layers.Dot1Q
	cooked    layers.LinuxSLL
	cooked2   layers.LinuxSLL2
	loopback  layers.Loopback
	gre       layers.GRE
	erspan    layers.ERSPANII
	vxlan     layers.VXLAN
	ip4       layers.IPv4
	ip6       layers.IPv6
	extension layers.IPv6ExtensionSkipper
	tcp       layers.TCP
	udp       layers.UDP
}

// frame gives the packet in a frame of which missing bytes were not recorded, or nil.
func (u *unwrapper) frame(number int, link layers.LinkType, b []byte, missing int) *Packet {
	u.census.Frames++
	if missing > 0 {
		u.census.Snapped++
	}
	u.depth, u.packet.Frame, u.packet.Missing = 0, number, missing
	if !u.fromLink(link, b) {
		return nil
	}
	return &u.packet
}

func (u *unwrapper) fromLink(link layers.LinkType, b []byte) bool {
	switch link {
	case layers.LinkTypeEthernet:
		return u.fromEthernet(b)
	case layers.LinkTypeLinuxSLL:
		return u.cooked.DecodeFromBytes(b, noFeedback) == nil && u.fromEtherType(u.cooked.EthernetType, u.cooked.Payload)
	case layers.LinkTypeLinuxSLL2:
		return u.cooked2.DecodeFromBytes(b, noFeedback) == nil && u.fromEtherType(u.cooked2.ProtocolType, u.cooked2.Payload)
	case layers.LinkTypeNull, layers.LinkTypeLoop:
		return u.loopback.DecodeFromBytes(b, noFeedback) == nil && u.fromIP(u.loopback.Payload)
	case layers.LinkTypeRaw, layers.LinkTypeIPv4, layers.LinkTypeIPv6, linkRawBSD, linkRawOpenBSD:
		return u.fromIP(b)
	case linkInfiniBand:
		u.census.RoCE++
	default:
		u.census.Foreign++
		u.census.ForeignLink = int(link)
	}
	return false
}

func (u *unwrapper) fromEthernet(b []byte) bool {
	return u.ethernet.DecodeFromBytes(b, noFeedback) == nil && u.fromEtherType(u.ethernet.EthernetType, u.ethernet.Payload)
}

func (u *unwrapper) fromEtherType(kind layers.EthernetType, b []byte) bool {
	if u.depth++; u.depth > maxNesting {
		return false
	}
	switch kind {
	case layers.EthernetTypeIPv4, layers.EthernetTypeIPv6:
		return u.fromIP(b)
	case layers.EthernetTypeDot1Q, layers.EthernetTypeQinQ, etherOldQinQ:
		return u.vlan.DecodeFromBytes(b, noFeedback) == nil && u.fromEtherType(u.vlan.Type, u.vlan.Payload)
	case layers.EthernetTypeTransparentEthernetBridging:
		return u.fromEthernet(b)
	case layers.EthernetTypeERSPAN:
		return u.erspan.DecodeFromBytes(b, noFeedback) == nil && u.fromEthernet(u.erspan.Payload)
	case etherERSPANIII:
		return u.fromERSPANIII(b)
	case etherRoCE:
		u.census.RoCE++
	}
	return false
}

func (u *unwrapper) fromGRE(b []byte) bool {
	switch {
	case u.gre.DecodeFromBytes(b, noFeedback) != nil:
		return false
	case u.gre.Protocol == layers.EthernetTypeERSPAN && !u.gre.SeqPresent: // type I has no header
		return u.fromEthernet(u.gre.Payload)
	default:
		return u.fromEtherType(u.gre.Protocol, u.gre.Payload)
	}
}

// fromERSPANIII skips a header whose last bit announces a subheader.
func (u *unwrapper) fromERSPANIII(b []byte) bool {
	const header, subheader = 12, 8
	if len(b) < header+subheader {
		return false
	}
	return u.fromEthernet(b[header+subheader*int(b[header-1]&1):])
}
