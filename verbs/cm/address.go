package cm

import (
	"net"
	"strings"
)

// parseAddress gives the HOST:PORT of "HOST:PORT" or "tcp://HOST:PORT". An empty host is
// loopback, so that a listener is never open to the network by accident.
func parseAddress(address string) (string, error) {
	rest := strings.TrimSpace(address)
	if scheme, after, found := strings.Cut(rest, "://"); found {
		if !strings.EqualFold(scheme, "tcp") {
			return "", invalid("address %q has an unknown transport; write HOST:PORT or tcp://HOST:PORT", address)
		}
		rest = strings.TrimSuffix(after, "/")
	}
	host, port, err := net.SplitHostPort(rest)
	if err != nil || port == "" {
		return "", invalid("address %q is not HOST:PORT; an IPv6 host goes in brackets, as in [::1]:7174", address)
	}
	if host == "" {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, port), nil
}
