package cm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/iwarp/iwarp/portmap"
)

// askPortMapper gives the address to dial, and what to add to the error if that is refused. As on
// Linux, the address stays as it is unless a mapper knows better.
func askPortMapper(ctx context.Context, to address, options *Options) (hostPort, remark string) {
	if options.PortMapper == 0 {
		return to.hostPort(), "if the host runs iwpmd, the port mapper has moved its RNIC's listeners and must be asked"
	}
	ctx, cancel := context.WithTimeout(ctx, options.ConnectTimeout)
	defer cancel()
	// The dial reports a host or port that cannot be resolved.
	port, portErr := net.DefaultResolver.LookupPort(ctx, "tcp", to.port)
	hosts, hostErr := net.DefaultResolver.LookupIPAddr(ctx, to.host)
	if errors.Join(portErr, hostErr) != nil {
		return to.hostPort(), "the port mapper could not be asked"
	}
	for _, host := range hosts {
		ip, _ := netip.AddrFromSlice(host.IP)
		ip = ip.Unmap().WithZone(host.Zone)
		mapped, err := portmap.Lookup(ctx, netip.AddrPortFrom(ip, uint16(port)), options.PortMapper)
		if err == nil {
			return netip.AddrPortFrom(ip, mapped).String(), fmt.Sprintf("the port mapper gave port %d", mapped)
		}
		remark = err.Error()
	}
	return to.hostPort(), remark
}
