package main

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

const (
	// defaultPort is rping's.
	defaultPort    = "7174"
	loopbackHost   = "127.0.0.1"
	defaultAddress = loopbackHost + ":" + defaultPort
)

var (
	barePort = regexp.MustCompile(`^\d+$`)
	// portLikeEnd matches an IPv6 address whose last group may have been meant as a port.
	portLikeEnd = regexp.MustCompile(`^(.*[^:]|.*::):(\d{4,5})$`)
)

// completeAddress turns an address as people type it into one for package cm: HOST:PORT for
// TCP, and SCHEME://HOST:PORT for the rest. The host defaults to loopback, and the port to 7174.
func completeAddress(typed string) (string, error) {
	scheme, rest := cutScheme(strings.TrimSpace(typed))
	hostPort, query, hasQuery := strings.Cut(rest, "?")
	hostPort, err := completeHostPort(strings.TrimSuffix(hostPort, "/"), defaultPort)
	switch {
	case strings.TrimSpace(typed) == "":
		return "", fmt.Errorf("the address is empty; write HOST:PORT, as in %s", defaultAddress)
	case typed == "true" || typed == "false":
		return "", fmt.Errorf("%q stands where an address belongs; a switch takes its value after '=', as in --crc=%[1]s", typed)
	case err != nil && scheme != "":
		return scheme + rest, nil // cm knows what else that transport takes
	case err != nil:
		return "", fmt.Errorf("address %q: %w", typed, err)
	case hasQuery:
		hostPort += "?" + query
	}
	return scheme + hostPort, nil
}

// cutScheme gives an address's "SCHEME://", which is empty for TCP, and the rest.
func cutScheme(address string) (scheme, rest string) {
	scheme, rest, found := strings.Cut(address, "://")
	switch {
	case !found:
		return "", address
	case strings.EqualFold(scheme, "tcp"):
		return "", rest
	}
	return strings.ToLower(scheme) + "://", rest
}

func completeHostPort(typed, usualPort string) (string, error) {
	if parts := portLikeEnd.FindStringSubmatch(typed); parts != nil && isIPv6(parts[1]) {
		return "", fmt.Errorf("an IPv6 host needs brackets to tell it from the port, as in [%s]:%s", parts[1], parts[2])
	}
	switch {
	case barePort.MatchString(typed):
		typed = ":" + typed
	case isIPv6(typed):
		typed = "[" + typed + "]:"
	case !strings.Contains(typed, ":"), strings.HasSuffix(typed, "]"):
		typed += ":"
	}
	host, port, err := net.SplitHostPort(typed)
	if err != nil || strings.ContainsAny(host, " /") {
		return "", fmt.Errorf("write HOST:PORT, as in %s:%s or [::1]:%[2]s", loopbackHost, usualPort)
	}
	port = cmp.Or(port, usualPort)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return "", fmt.Errorf("the port is %q, but must be a number up to 65535", port)
	}
	return net.JoinHostPort(cmp.Or(host, loopbackHost), port), nil
}

func isIPv6(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.Is6()
}

// dialable gives the address at which this machine reaches a listener that was asked for
// address and is bound to bound. It also tells whether the listener is on every interface.
func dialable(address string, bound net.Addr) (_ string, everywhere bool) {
	scheme, asked := cutScheme(address)
	_, hostPort := cutScheme(bound.String())
	if at, err := netip.ParseAddrPort(hostPort); err == nil && at.Addr().IsUnspecified() {
		loopback := loopbackHost
		if strings.HasPrefix(asked, "[") {
			loopback = "::1"
		}
		return scheme + net.JoinHostPort(loopback, strconv.Itoa(int(at.Port()))), true
	}
	return scheme + hostPort, false
}
