package capture

import (
	"bytes"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/ip4defrag"
	"github.com/gopacket/gopacket/ip6defrag"
	"github.com/gopacket/gopacket/layers"
)

const (
	// MaxFragments limits the bytes of IP fragments that wait for the rest of their packets.
	// Past it they are dropped, which leaves gaps.
	MaxFragments = 16 << 20

	// fragmentLife is how many frames an IPv4 fragment waits: far fewer than its 16-bit
	// identification takes to come round and join it to another packet.
	fragmentLife = 8192
	// fragmentCost stands for the bookkeeping of one fragment.
	fragmentCost = 512
)

// fragments puts IP packets together again. gopacket keeps what it is given, so it gets copies.
type fragments struct {
	v4 *ip4defrag.IPv4Defragmenter
	v6 *ip6defrag.IPv6Defragmenter
	// waiting errs on the high side: dropping all of them now and then costs one packet at most
	// for each sender.
	waiting, swept int
}

func (f *fragments) admit(size int) {
	if f.waiting += size + fragmentCost; f.v4 == nil || f.waiting > MaxFragments {
		f.v4, f.v6, f.waiting = ip4defrag.NewIPv4Defragmenter(), ip6defrag.NewIPv6Defragmenter(), 0
	}
}

// release credits a whole packet, as if it had come in the smallest fragments that links need.
func (f *fragments) release(size int) {
	const smallestMTU = 576
	f.waiting = max(0, f.waiting-size-fragmentCost*(2+size/smallestMTU))
}

// addIPv4 takes a packet that is a fragment, and gives the whole once it is complete.
func (f *fragments) addIPv4(packet []byte, frame int) *layers.IPv4 {
	f.admit(len(packet))
	// Frames serve as the clock, since a file's timestamps may be anything.
	if frame-f.swept > fragmentLife {
		f.v4.DiscardOlderThan(time.Unix(int64(frame-fragmentLife), 0))
		f.swept = frame
	}
	var ip layers.IPv4
	if ip.DecodeFromBytes(bytes.Clone(packet), noFeedback) != nil {
		return nil
	}
	whole, _ := f.v4.DefragIPv4WithTimestamp(&ip, time.Unix(int64(frame), 0))
	if whole != nil {
		f.release(len(whole.Payload))
	}
	return whole
}

// addIPv6 takes a packet's bytes from its fragment header on.
func (f *fragments) addIPv6(ip *layers.IPv6, b []byte) *layers.IPv6 {
	f.admit(len(b))
	header, ok := gopacket.NewPacket(b, layers.LayerTypeIPv6Fragment, gopacket.Lazy).
		Layer(layers.LayerTypeIPv6Fragment).(*layers.IPv6Fragment)
	if !ok {
		return nil
	}
	whole := f.v6.DefragIPv6(&layers.IPv6{SrcIP: bytes.Clone(ip.SrcIP), DstIP: bytes.Clone(ip.DstIP)}, header)
	if whole != nil {
		f.release(len(whole.Payload))
	}
	return whole
}
